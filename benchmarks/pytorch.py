"""The modules of rankcaffe.torch beside the fastest plain PyTorch forms, forward and backward."""

import copy
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.harness import Case, Race, Target, check_close, check_gradient
from benchmarks.harness.case import OURS
from benchmarks.peers import pernodedrop
from benchmarks.peers.caffe_layers import RATE
from benchmarks.pooling import RANK_METHODS, Work, peer_forms
from rankcaffe.reference import dropout as reference
from rankcaffe.reference.pooling import SAMPLED_METHODS, Pooling, pool, window_draws
from rankcaffe.torch import PerNodeDrop, replace_pooling
from support.pooling_cases import KEY
from support.torch_modules import both_passes, pooling_module, with_key

TITLE = "The modules for PyTorch"
LAYOUTS = {OURS: torch.contiguous_format, "channels last": torch.channels_last}
HEADLINE = (128, 64, 32, 32)
Step = Callable[[], list[Tensor]]


def cases() -> Iterator[Case]:
    works = {Work(method, HEADLINE, 3, 2): 6 for method in RANK_METHODS} | {
        Work("RANKWEIGHTING", (64, 96, 27, 27), 3, 2): 4,
        Work("RANKWEIGHTING", (1, 3, 224, 224), 2, 2): 4,
        Work("RANKWEIGHTING", (64, 256, 7, 7), 7, 1): 4,
        Work("RANKAVE", (32, 21, 41, 41), 41, 1): 4,
    }
    for work, speedup in works.items():
        targets = [Target("PyTorch", speedup, ours) for ours in LAYOUTS]
        yield Case(f"RankPool2d {work}", partial(_pooling, work), targets)
    shapes = {(128, 1024, 512): 15, (100, 777, 333): 4, (1, 1024, 512): 4}
    for (batch, inputs, units), speedup in shapes.items():
        prepare = partial(_per_node_drop, batch, inputs, units)
        name = f"PerNodeDrop module {batch}x{inputs} -> {units}"
        yield Case(name, prepare, [Target("PyTorch", speedup)])
    for suffix, layout in (("", torch.contiguous_format), (", channels last", torch.channels_last)):
        targets = [Target("nn.MaxPool2d", 1, method.lower()) for method in RANK_METHODS]
        yield Case(f"a CIFAR net's step{suffix}", partial(_cifar_step, layout), targets)


def _step(forward: Callable[[], Tensor], leaves: list[Tensor], dy: Tensor) -> list[Tensor]:
    y = forward()
    return [y.detach(), *torch.autograd.grad(y, leaves, dy)]


def _pooling(work: Work) -> Race:
    """Each peer has the layout that suits it best, and its random numbers for nothing."""
    pooling = Pooling(work.method, (work.kernel,) * 2, (work.stride,) * 2, (work.pad,) * 2)
    module, shape = pooling_module(pooling), (*work.shape[:2], *pooling.output_size(work.shape[2:]))
    torch.manual_seed(0)
    x, dy = torch.randn(work.shape), torch.randn(shape)

    def step(form: Callable[[Tensor], Tensor], layout: torch.memory_format) -> Step:
        laid_x, laid_dy = (each.clone(memory_format=layout) for each in (x, dy))
        return partial(_step, partial(form, laid_x.requires_grad_()), [laid_x], laid_dy)

    contenders = {name: step(module, layout) for name, layout in LAYOUTS.items()}
    peers = peer_forms(work, headline=False)
    if len(peers) > 1:  # Where the pairwise form applies, this one is several times slower.
        del peers["PyTorch unfold"]
    for name, (form, layout) in peers.items():
        draws = None
        if work.method in SAMPLED_METHODS:
            draws = torch.tensor(window_draws(KEY, shape)).float().contiguous(memory_format=layout)
        contenders[name] = step(partial(form, draws=draws), layout)  # type: ignore[call-arg]

    def check() -> None:
        sample = np.s_[:1, :16]
        expected = pool(x[sample].numpy(), pooling, train=True, key=KEY)
        for name, run in contenders.items():
            with with_key(KEY):
                y, dx = run()
            check_close(f"{name} output", y[sample], expected.output)
            check_close(f"{name} gradient", dx[sample], expected.backward(dy[sample]))

    return Race(contenders, check)


def _per_node_drop(batch: int, inputs: int, units: int) -> Race:
    torch.manual_seed(0)
    module = PerNodeDrop(inputs, units, drop_rate=RATE)
    x, dy = torch.randn(batch, inputs, requires_grad=True), torch.randn(batch, units)
    leaves = [x, module.weight, module.bias]
    tuned = partial(pernodedrop.tuned, x, module.weight, module.bias, RATE)
    contenders = {
        OURS: partial(_step, partial(module.__call__, x), leaves, dy),
        "PyTorch tuned": partial(_step, tuned, leaves, dy),
    }

    def check() -> None:
        values, weights, bias = (leaf.detach() for leaf in leaves)
        with with_key(KEY):
            ours, theirs = (run() for run in contenders.values())
        mask = reference.per_node_mask(KEY, RATE, "DROP", (1, units, inputs))
        expected = reference.per_node_drop(values[:1, None], weights, bias.numpy(), mask)
        check_close("y", ours[0][0], expected[0, 0])
        # The peer's masks are not ours, but the noise that they add must be as large.
        mean = values @ weights.T + bias
        check_close("the peer's noise", (theirs[0] - mean).std(), (ours[0] - mean).std(), 0.15)
        for y, dx, dweights, dbias in (ours, theirs):  # y - bias is homogeneous in x and in W.
            products = (y - bias) * dy
            check_close("dx", (values * dx).sum(1), products.sum(1), 1e-3)
            check_close("dW", (weights * dweights).sum(1), products.sum(0), 1e-3)
            check_close("dbias", dbias, dy.sum(0))

    return Race(contenders, check)


def _cifar_step(layout: torch.memory_format) -> Race:
    """Three 5×5 convolutions of 64 maps, each pooled 3×3 by 2, and SGD on a batch of 128."""
    torch.manual_seed(0)
    layers = [
        layer
        for maps in (3, 64, 64)
        for layer in (nn.Conv2d(maps, 64, 5, padding=2), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
    ]
    stock = nn.Sequential(*layers, nn.Flatten(), nn.Linear(1024, 10)).to(memory_format=layout)
    x = torch.randn(128, 3, 32, 32).contiguous(memory_format=layout)
    labels = torch.randint(10, (128,))

    def swapped(method: str, select_num: int = 5) -> nn.Module:
        net = copy.deepcopy(stock)
        replace_pooling(net, method, select_num=select_num)
        return net

    def training(net: nn.Module) -> Callable[[], None]:
        optimizer = torch.optim.SGD(net.parameters(), lr=1e-7, momentum=0.9)

        def step() -> None:
            optimizer.zero_grad()
            nn.functional.cross_entropy(net(x), labels).backward()
            optimizer.step()

        return step

    def check() -> None:
        """The mean of the one largest cell is the maximum."""
        ours, theirs = (both_passes(net, x[:8]) for net in (swapped("rankave", 1), stock))
        check_close("scores", ours[0], theirs[0])
        for actual, expected in zip(ours[1:], theirs[1:], strict=True):
            check_gradient("gradient", actual, expected)

    nets = {method.lower(): swapped(method) for method in RANK_METHODS} | {"nn.MaxPool2d": stock}
    return Race({name: training(net) for name, net in nets.items()}, check)

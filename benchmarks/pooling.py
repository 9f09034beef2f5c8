"""The Pooling layer beside the fastest PyTorch forms."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import caffe
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.harness import Case, Race, Target, check_close
from benchmarks.peers.caffe_layers import LayerRun
from benchmarks.peers.pooling import pairwise, unfolded
from benchmarks.workloads import TUNED_MALLOC
from rankcaffe.reference.philox import keys
from rankcaffe.reference.pooling import SAMPLED_METHODS, Pooling, pool, window_draws

TITLE = "Pooling, forward and backward"

RANK_METHODS = ("RANKAVE", "RANKWEIGHTING", "RANKSTOCHASTIC")
SEED = 1
AUTOGRAD = "PyTorch compiled, autograd's backward"

# A function of the input and the draws, and the memory format that suits it.
Peer = tuple[Callable[[Tensor, Tensor | None], Tensor], torch.memory_format]


@dataclass(frozen=True)
class Work:
    method: str
    shape: tuple[int, int, int, int]
    kernel: int
    stride: int
    pad: int = 0

    def __str__(self) -> str:
        window = f"{self.kernel}x{self.kernel}/{self.stride}" + f" pad {self.pad}" * bool(self.pad)
        size = "x".join(map(str, self.shape))
        return f"{self.method} {size} {'global' if self.kernel == self.shape[2] else window}"


def cases() -> Iterator[Case]:
    headline = (128, 64, 32, 32)
    for method in RANK_METHODS:
        yield _case(Work(method, headline, 3, 2), 12, headline=True)
    for work in (
        Work("RANKWEIGHTING", headline, 2, 2),
        Work("RANKWEIGHTING", (32, 64, 32, 32), 5, 2),
        Work("RANKWEIGHTING", (32, 64, 32, 32), 3, 1, 1),
        Work("RANKWEIGHTING", (64, 96, 27, 27), 3, 2),
        Work("RANKWEIGHTING", (128, 256, 4, 4), 3, 2),
        Work("RANKWEIGHTING", (1, 64, 112, 112), 3, 2, 1),
        Work("RANKWEIGHTING", (1, 3, 224, 224), 2, 2),
        Work("RANKWEIGHTING", (64, 256, 7, 7), 7, 1),
        *(Work(method, (32, 21, 41, 41), 41, 1) for method in RANK_METHODS),
    ):
        yield _case(work, 4)
    for method in ("MAX", "AVE"):
        yield _case(Work(method, headline, 3, 2), None)
    # We have no tuned PyTorch form of these, and a ratio to a slow one would flatter them.
    for method in ("STOCHASTIC", "EXPSTOCHASTIC", "VALUEWEIGHTING"):
        work = Work(method, headline, 3, 2)
        yield Case(str(work), partial(_race, work, False))


def _case(work: Work, speedup: float | None, headline: bool = False) -> Case:
    targets = [Target("PyTorch", speedup)] + [Target(AUTOGRAD), Target("ReLU")] * headline
    prepare = partial(_race, work, headline)
    return Case(str(work), prepare, targets, environment=TUNED_MALLOC, headline=headline)


def peer_forms(work: Work, headline: bool) -> dict[str, Peer]:
    method, kernel, stride, pad = work.method, work.kernel, work.stride, work.pad
    plain, last = torch.contiguous_format, torch.channels_last
    if method in ("MAX", "AVE"):
        builtin = functional.max_pool2d if method == "MAX" else functional.avg_pool2d

        def stock(x: Tensor, _: Tensor | None) -> Tensor:
            return builtin(x, kernel, stride, pad, ceil_mode=True)

        return {"PyTorch": (stock, plain), "PyTorch channels last": (stock, last)}
    if method not in RANK_METHODS:
        return {}

    def sliced(x: Tensor, draws: Tensor | None) -> Tensor:
        return pairwise(x, method, kernel, stride, pad=pad, draws=draws)

    def by_autograd(x: Tensor, draws: Tensor | None) -> Tensor:
        return pairwise(x, method, kernel, stride, pad=pad, draws=draws, own_backward=False)

    def ordered(x: Tensor, draws: Tensor | None) -> Tensor:
        return unfolded(x, method, kernel, stride, pad=pad, draws=draws)

    peers: dict[str, Peer] = {}
    if kernel <= 5:  # The number of comparisons grows with the fourth power of the kernel.
        torch.compiler.reset()
        peers["PyTorch compiled"] = torch.compile(sliced, dynamic=False, fullgraph=True), last
    if headline:
        peers[AUTOGRAD] = torch.compile(by_autograd, dynamic=False, fullgraph=True), last
    peers["PyTorch unfold"] = ordered, plain
    return peers


def _race(work: Work, headline: bool) -> Race:
    dims = " ".join(f"dim: {n}" for n in work.shape)
    net = caffe.Net.from_string(
        f"""force_backward: true
        layer {{ name: "x" type: "Input" top: "x" input_param {{ shape {{ {dims} }} }} }}
        layer {{ name: "y" type: "Pooling" bottom: "x" top: "y" pooling_param {{
            pool: {work.method} kernel_size: {work.kernel} stride: {work.stride} pad: {work.pad}
        }} }}""",
        caffe.TRAIN,
    )
    bottom, top = net.blobs["x"], net.blobs["y"]
    rng = np.random.default_rng(0)
    bottom.data[...] = rng.standard_normal(work.shape, np.float32)
    top.diff[...] = rng.standard_normal(top.diff.shape, np.float32)
    key = keys(SEED)[0]

    def ours() -> tuple[np.ndarray, np.ndarray]:
        net.forward()
        net.backward()
        return top.data, bottom.diff

    def theirs(peer: Peer) -> Callable[[], tuple[np.ndarray, np.ndarray]]:
        form, layout = peer

        def tensor(array: np.ndarray) -> Tensor:
            return torch.tensor(array, dtype=torch.float32).contiguous(memory_format=layout)

        x, output_diff = tensor(bottom.data).requires_grad_(), tensor(top.diff)
        # PyTorch gets its random numbers for nothing; the layer's time includes making them.
        sampled = work.method in SAMPLED_METHODS
        draws = tensor(window_draws(key, top.data.shape)) if sampled else None

        def step() -> tuple[np.ndarray, np.ndarray]:
            y = form(x, draws)
            return y.detach().numpy(), torch.autograd.grad(y, x, output_diff)[0].numpy()

        return step

    contenders = {"rankcaffe": ours} | {
        name: theirs(p) for name, p in peer_forms(work, headline).items()
    }

    def check() -> None:
        sample = np.s_[:1, :16]
        pooling = Pooling(work.method, (work.kernel,) * 2, (work.stride,) * 2, (work.pad,) * 2)
        expected = pool(bottom.data[sample], pooling, train=True, key=key)
        for name, step in contenders.items():
            caffe.set_random_seed(SEED)
            y, input_diff = step()
            check_close(f"{name} output", y[sample], expected.output)
            check_close(f"{name} gradient", input_diff[sample], expected.backward(top.diff[sample]))

    # One pass over the same input shows what the memory allows.
    floor = {"ReLU": LayerRun(work.shape, 'type: "ReLU"').step} if headline else {}
    return Race(contenders | floor, check)

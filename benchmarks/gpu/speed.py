"""Times the kernels beside PyTorch and a plain copy. Every result is checked before it is timed."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from benchmarks.gpu.correctness import check_pooling
from benchmarks.gpu.library import GpuPerNodeDrop, Library, dense_arrays
from benchmarks.harness import check_close
from benchmarks.harness.timing import median_seconds, warm_up
from benchmarks.peers import pernodedrop
from benchmarks.peers import pooling as pooling_forms
from rankcaffe.reference import dropout as reference
from rankcaffe.reference.pooling import Pooling
from support.gpu.pooling import GpuPooling
from support.pooling_cases import KEY, Problem

POOLING_SHAPE = (256, 64, 64, 64)
POOLINGS = (("RANKWEIGHTING", 3), ("RANKAVE", 3), ("RANKSTOCHASTIC", 3), ("RANKWEIGHTING", 2))
DENSE_SHAPES = ((128, 1, 512, 1024), (128, 1, 1024, 2048))  # samples, steps, units, inputs
RATE = 0.3
CALLS_IN_FLIGHT = 10
Calls = Mapping[str, Callable[[], object]]


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    target: float
    detail: str

    @property
    def met(self) -> bool:
        return self.value >= self.target

    def __str__(self) -> str:
        verdict = "met" if self.met else "MISSED"
        return f"{self.name:56} {self.value:6.2f}  target {self.target:<4} {verdict:7}{self.detail}"


def _seconds(library: Library, calls: Calls) -> dict[str, float]:
    def queue_then_wait(call: Callable[[], object]) -> None:
        for _ in range(CALLS_IN_FLIGHT):
            call()
        library.wait()

    queued = {name: partial(queue_then_wait, call) for name, call in calls.items()}
    warm_up(queued)
    return {name: time / CALLS_IN_FLIGHT for name, time in median_seconds(queued, 0.2).items()}


def speedup(name: str, ours: float, peers: dict[str, float], target: float) -> Figure:
    best = min(peers, key=lambda peer: peers[peer])
    detail = f"{ours * 1e3:.3f} ms; {best} {peers[best] * 1e3:.3f} ms"
    return Figure(f"{name}, times PyTorch's speed", peers[best] / ours, target, detail)


def _both_passes(form: Callable[..., Tensor], leaves: list[Tensor], dy: Tensor) -> object:
    return torch.autograd.grad(form(*leaves), leaves, dy)


def _pooling_peers(ours: GpuPooling[Tensor], dy: Tensor, method: str, kernel: int) -> Calls:
    draws = torch.rand_like(dy) if method == "RANKSTOCHASTIC" else None
    options = {"method": method, "kernel": kernel, "stride": 2, "draws": draws}
    forms = {
        "compiled pairwise": (pooling_forms.pairwise, torch.contiguous_format),
        "compiled pairwise, channels last": (pooling_forms.pairwise, torch.channels_last),
        "compiled unfold and sort": (pooling_forms.unfolded, torch.contiguous_format),
    }
    torch.compiler.reset()  # Past eight shapes of one function, PyTorch would stop compiling.
    peers = {}
    for name, (form, layout) in forms.items():
        compiled = partial(torch.compile(form, dynamic=False), **options)
        x = ours.x.clone(memory_format=layout).requires_grad_()
        if draws is None:
            check_close(name, compiled(x)[0].detach().cpu(), ours.y[0].cpu())
        peers[name] = partial(_both_passes, compiled, [x], dy.clone(memory_format=layout))
    return peers


def time_pooling(
    library: Library, shape: tuple[int, ...], method: str, kernel: int
) -> Iterator[Figure]:
    name, pooling = f"{method} {kernel}x{kernel}/2", Pooling(method, (kernel, kernel), (2, 2))
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    ours = library.pooling(pooling, x, train=True)
    check_pooling(library, Problem(pooling, (1, min(shape[1], 32), *shape[2:])), ours)
    dy, copy = torch.randn_like(ours.y), torch.empty_like(ours.x)
    peers = _pooling_peers(ours, dy, method, kernel)
    calls: Calls = {"forward": ours.forward, "backward": partial(ours.backward, dy)}
    seconds = _seconds(library, {**calls, "copy": partial(copy.copy_, ours.x), **peers})

    # The least that each pass must read and write. A sampled cell's index replaces x in backward.
    cells, windows = ours.x.nbytes, ours.y.nbytes
    least = {"forward": cells + windows, "backward": 2 * cells + windows}
    if method == "RANKSTOCHASTIC":
        least = dict.fromkeys(least, cells + 2 * windows)
    copy_rate = 2 * cells / seconds["copy"]
    for direction, moved in least.items():
        rate = moved / seconds[direction]
        detail = f"{rate / 1e9:.0f} GB/s; a copy {copy_rate / 1e9:.0f} GB/s"
        yield Figure(f"{name} {direction}, share of copy bandwidth", rate / copy_rate, 0.8, detail)
    both = seconds["forward"] + seconds["backward"]
    yield speedup(name, both, {peer: seconds[peer] for peer in peers}, 2)


def time_per_node_drop(library: Library, shape: tuple[int, int, int, int]) -> Figure:
    samples, _, units, inputs = shape
    x, weights, bias, _ = arrays = dense_arrays(np.random.default_rng(0), shape, np.float32)
    ours = GpuPerNodeDrop(library, RATE, "DROP", arrays, keep=True)
    ours.step()
    mask = reference.per_node_mask(KEY, RATE, "DROP", (1, units, inputs))
    check_close("y", ours.y[:1].cpu(), reference.per_node_drop(x[:1], weights, bias, mask))

    forms: dict[str, Callable[..., Tensor]] = {
        "tuned": pernodedrop.tuned,
        "as published, compiled": torch.compile(pernodedrop.published, dynamic=False),
    }
    leaves = [array.clone().requires_grad_() for array in (ours.x[:, 0], ours.weights, ours.bias)]
    peers = {
        name: partial(_both_passes, partial(form, rate=RATE, gaussian=False), leaves, ours.dy[:, 0])
        for name, form in forms.items()
    }
    seconds = _seconds(library, {"ours": ours.step, **peers})
    return speedup(f"DROP {samples}x{inputs} -> {units}", seconds.pop("ours"), seconds, 5)


def figures(library: Library) -> Iterator[Figure]:
    if library.device == "cpu":  # A simulated grid is far too slow for the real shapes.
        yield from time_pooling(library, (2, 2, 8, 8), "RANKWEIGHTING", 2)
        yield time_per_node_drop(library, (4, 1, 32, 64))
        return
    for method, kernel in POOLINGS:
        yield from time_pooling(library, POOLING_SHAPE, method, kernel)
    for shape in DENSE_SHAPES:
        yield time_per_node_drop(library, shape)

"""PerNodeDrop and Dropout, forward and backward."""

import math
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from benchmarks.harness import Case, Limit, Race, Target, check_close
from benchmarks.peers import pernodedrop as peer
from benchmarks.peers.caffe_layers import RATE, LayerRun, inner_product, per_node_drop
from benchmarks.workloads import TUNED_MALLOC
from rankcaffe.reference import dropout as reference
from rankcaffe.reference.philox import keys

TITLE = "PerNodeDrop and Dropout"
Shape = tuple[int, ...]
Floats = NDArray[np.float32]
MAIN, UNITS = (128, 1024), 512
TUNED, DRAWS = "PyTorch tuned", "the tuned form's random numbers alone"
OTHER_SHAPES = [
    ((100, 777), 333),
    ((1, 1024), 512),
    ((128, 1024), 10),
    ((128, 64), 1024),
    ((32, 16, 512), 256),
    ((128, 4096), 4096),
]


def _check(ours: LayerRun, stir: reference.Stir = "DROP", fixed: bool = False) -> None:
    """Our first sample against the reference, and both gradients against the output."""
    ours.seeded_step()
    weights, bias = (blob.data for blob in ours.params)
    key = reference.default_mask_seed(ours.name) if fixed else keys(ours.seed)[0]
    x = ours.x.data[:1].reshape(1, -1, weights.shape[1])
    mask = reference.per_node_mask(key, RATE, stir, (1, min(len(weights), 64), x.shape[2]))
    units = mask.shape[1]
    expected = reference.per_node_drop(x, weights[:units], bias[:units], mask)
    check_close("y", ours.y.data[0].reshape(x.shape[1], -1)[:, :units], expected[0])
    _check_gradients(ours, ours.y.data, ours.x.diff, ours.params[0].diff)


def _check_gradients(run: LayerRun, y: Floats, dx: Floats, dweights: Floats) -> None:
    """y - bias is homogeneous in each row of x and of W, so each gradient gives back <y, dy>."""
    weights, bias = (blob.data for blob in run.params)
    products = ((y - bias) * run.y.diff).reshape(-1, len(bias))
    check_close("dx", (run.x.data * dx).sum(-1).ravel(), products.sum(1), 1e-3)
    check_close("dW", (weights * dweights).sum(1), products.sum(0), 1e-3)


def _check_local_noise(ours: LayerRun) -> None:
    ours.seeded_step()
    inputs = (blob.data for blob in (ours.x, *ours.params))
    check_close(
        "y", ours.y.data, reference.local_reparameterization(keys(ours.seed)[0], RATE, *inputs)
    )
    _check_gradients(ours, ours.y.data, ours.x.diff, ours.params[0].diff)


def _peak_megabytes(kind: str, shape: Shape, units: int) -> float:
    command = [
        sys.executable,
        "-m",
        "benchmarks.peers.caffe_layers",
        kind,
        *map(str, (units, *shape)),
    ]
    root = Path(__file__).parents[1]
    return float(subprocess.run(command, cwd=root, capture_output=True, check=True).stdout)


def _against_pytorch(shape: Shape, units: int, stir: reference.Stir) -> Race:
    ours = per_node_drop(shape, units, f"stir_type: {stir}")
    leaves = [torch.tensor(blob.data, requires_grad=True) for blob in (ours.x, *ours.params)]
    dy = torch.tensor(ours.y.diff)

    def step(form: Callable[..., torch.Tensor]) -> object:
        return torch.autograd.grad(form(*leaves, RATE, stir == "GAUSSIAN"), leaves, dy)

    def check() -> None:
        _check(ours, stir)
        # The peers' masks are not ours, but the noise that they add must be as large.
        x, weights, bias = (blob.data for blob in (ours.x, *ours.params))
        mean = x @ weights.T + bias
        for name, form in forms.items():
            y = form(*leaves, RATE, stir == "GAUSSIAN")
            gradients = [gradient.numpy() for gradient in torch.autograd.grad(y, leaves, dy)]
            check_close(name, (y.detach().numpy() - mean).std(), (ours.y.data - mean).std(), 0.15)
            _check_gradients(ours, y.detach().numpy(), *gradients[:2])

    forms: dict[str, Callable[..., torch.Tensor]] = {TUNED: peer.tuned}
    if (shape, units) == (MAIN, UNITS):
        forms["PyTorch as published"] = peer.published
    contenders = {"rankcaffe": ours.step} | {name: partial(step, f) for name, f in forms.items()}
    if (shape, units) == (MAIN, UNITS):
        contenders[DRAWS] = partial(peer.draw, leaves[0], leaves[1], stir == "GAUSSIAN")
    return Race(contenders, check)


def _against_inner_product(fields: str, check: Callable[[LayerRun], None]) -> Race:
    ours, dense = per_node_drop(MAIN, UNITS, fields), inner_product(MAIN, UNITS)
    return Race({"rankcaffe": ours.step, "InnerProduct": dense.step}, partial(check, ours))


def _memory(shape: Shape, units: int) -> Race:
    ours, dense = per_node_drop(shape, units), inner_product(shape, units)
    extra = _peak_megabytes("PerNodeDrop", shape, units) - _peak_megabytes(
        "InnerProduct", shape, units
    )
    limit = Limit("peak memory above InnerProduct", extra, 64, "MB")
    return Race(
        {"rankcaffe": ours.step, "InnerProduct": dense.step}, partial(_check, ours), [limit]
    )


def _dropout(shape: Shape) -> Race:
    ours, relu = LayerRun(shape, 'type: "Dropout"'), LayerRun(shape, 'type: "ReLU"')
    x, dy = torch.tensor(ours.x.data, requires_grad=True), torch.tensor(ours.y.diff)

    def check() -> None:
        ours.seeded_step()
        count = min(math.prod(shape), 1 << 16)
        mask = reference.dropout_mask(keys(ours.seed)[0], 0.5, (count,))
        check_close("y", ours.y.data.ravel()[:count], ours.x.data.ravel()[:count] * mask)
        check_close("dx", ours.x.diff.ravel()[:count], ours.y.diff.ravel()[:count] * mask)

    def pytorch() -> object:
        return torch.autograd.grad(torch.nn.functional.dropout(x), x, dy)

    return Race({"rankcaffe": ours.step, "ReLU": relu.step, "PyTorch": pytorch}, check)


def _name(kind: str, shape: Shape, units: int | None = None) -> str:
    return f"{kind} {'x'.join(map(str, shape))}" + (f" -> {units}" if units else "")


def cases() -> Iterator[Case]:
    stirs: dict[reference.Stir, float] = {"DROP": 15, "GAUSSIAN": 5}
    for stir, speedup in stirs.items():
        yield Case(
            _name(f"PerNodeDrop {stir}", MAIN, UNITS),
            partial(_against_pytorch, MAIN, UNITS, stir),
            [Target(TUNED, speedup), Target(DRAWS), Target("PyTorch as published")],
            environment=TUNED_MALLOC,
            headline=True,
        )
    for shape, units in OTHER_SHAPES:
        prepare = partial(_against_pytorch, shape, units, "DROP")
        yield Case(
            _name("PerNodeDrop DROP", shape, units),
            prepare,
            [Target(TUNED, 6)],
            environment=TUNED_MALLOC,
        )
    local = "stir_type: GAUSSIAN local_reparameterization: true"
    yield Case(
        _name("local_reparameterization", MAIN, UNITS),
        partial(_against_inner_product, local, _check_local_noise),
        [Target("InnerProduct", 1 / 3)],
    )
    yield Case(
        _name("fixed_mask", MAIN, UNITS),
        partial(_against_inner_product, "fixed_mask: true", partial(_check, fixed=True)),
        [Target("InnerProduct", 1 / 1.5)],
    )
    wide = ((128, 4096), 4096)
    yield Case(_name("memory, DROP", *wide), partial(_memory, *wide), [Target("InnerProduct")])
    for shape in [(128, 500), (128, 192, 16, 16)]:
        yield Case(
            _name("Dropout", shape),
            partial(_dropout, shape),
            [Target("ReLU", 0.5), Target("PyTorch")],
            environment=TUNED_MALLOC,
        )

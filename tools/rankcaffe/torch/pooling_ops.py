"""Pooling's two passes, as operators on (batch, channels, height, width).

`axes` holds the kernel, stride, leading pad and window count of the rows, then of the columns.
"""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import torch
from torch import Tensor

from rankcaffe.reference.pooling import METHODS
from rankcaffe.torch.binding import PoolCall
from rankcaffe.torch.buffers import MOST_VALUES, dense, empty, is_double, launch
from rankcaffe.torch.operators import Context, Gradients, Operator

_SETTINGS = (
    "SymInt[] axes, bool channels_last, "
    "str method, bool training, int select_num, float p_a, bool normalize_weights"
)


class _Plan(NamedTuple):
    call: PoolCall
    table: Tensor
    layout: torch.memory_format  # What the kernels take.


def _layout(channels_last: bool) -> torch.memory_format:
    return torch.channels_last if channels_last else torch.contiguous_format


@lru_cache(maxsize=256)
def _plan(
    shape: tuple[int, ...],
    device: torch.device,
    double: bool,
    axes: tuple[int, ...],
    channels_last: bool,
    method: str,
    *options: float,
) -> _Plan:
    batch, channels, height, width = shape
    if batch * channels * axes[3] * axes[7] > MOST_VALUES:
        raise RuntimeError("the output of this pooling would be past the limit of 2^31 - 1 values")
    geometry = (batch * channels, height, *axes[:4], width, *axes[4:])
    interleaved = max(channels, 1) if channels_last else 1
    call = PoolCall(geometry, METHODS.index(method.upper()), *options, double, interleaved)
    launch(device, "pool_plan", call)
    dtype = torch.float64 if double else torch.float32
    values = torch.empty(call.table_values, dtype=dtype, device="cpu")
    table = torch.empty_like(values, device=device)
    launch(device, "pool_table", call, values, table)
    return _Plan(call, table.copy_(values), _layout(call.channels > 1))


def _workspace(x: Tensor, plan: _Plan) -> Tensor | None:
    size = plan.call.workspace_bytes
    return empty(x, [size], torch.uint8) if size else None


def _room(state: Tensor, plan: _Plan) -> Tensor | None:
    return state if state.nbytes >= plan.call.state_bytes else None


def _forward(
    is_observed: bool,
    x: Tensor,
    key: Tensor | None,
    keeps_state: bool,
    axes: Sequence[int],
    last: bool,
    *rest: object,
) -> tuple[Tensor, Tensor]:
    """A tracer must know the state's size from symbolic shapes: it gets one word a window."""
    plan = _plan(x.shape, x.device, is_double(x), tuple(axes), last, *rest)
    x = dense(x, plan.layout)
    y = empty(x, (*x.shape[:2], axes[3], axes[7]), layout=plan.layout)
    size = (y.nbytes if is_observed else plan.call.state_bytes) if keeps_state else 0
    state = empty(x, [size], torch.uint8)
    if is_observed and size != plan.call.state_bytes:
        state.zero_()
    drawn, room = 0 if key is None else key.item(), _room(state, plan)
    launch(x.device, "pool_forward", plan.call, drawn, x, y, room, _workspace(x, plan))
    return y.contiguous(memory_format=_layout(last)), state


def _fake_forward(
    x: Tensor, key: Tensor | None, keeps_state: bool, axes: Sequence[int], last: bool, *_: object
) -> tuple[Tensor, Tensor]:
    is_double(x)
    shape = (*x.shape[:2], axes[3], axes[7])
    y = torch.empty(shape, dtype=x.dtype, device=x.device, memory_format=_layout(last))
    return y, x.new_empty(y.numel() * y.element_size() if keeps_state else 0, dtype=torch.uint8)


def _backward(
    dy: Tensor, x: Tensor, state: Tensor, axes: Sequence[int], last: bool, *rest: object
) -> Tensor:
    plan = _plan(x.shape, x.device, is_double(x, dy), tuple(axes), last, *rest)
    if state.nbytes < min(plan.call.state_bytes, dy.nbytes):
        raise RuntimeError("pooling's forward pass kept no state for a backward pass")
    x, dy, state = dense(x, plan.layout), dense(dy, plan.layout), state.contiguous()
    dx = empty(x, x.shape, layout=plan.layout)
    launch(x.device, "pool_backward", plan.call, x, _room(state, plan), dy, dx, _workspace(x, plan))
    return dx.contiguous(memory_format=_layout(last))


def _fake_backward(
    dy: Tensor, x: Tensor, state: Tensor, axes: Sequence[int], last: bool, *_: object
) -> Tensor:
    return torch.empty_like(x, memory_format=_layout(last))


def _save(ctx: Context, inputs: Sequence[Tensor], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(inputs[0], output[1])
    ctx.set_materialize_grads(False)
    ctx.settings = inputs[3:]


def _gradients(ctx: Context, dy: Tensor | None, _: None) -> Gradients:
    dx = None if dy is None else pool2d_backward(dy, *ctx.saved_tensors, *ctx.settings)
    return dx, *[None] * (2 + len(ctx.settings))


pool2d_backward = Operator(
    "pool2d_backward",
    f"(Tensor dy, Tensor x, Tensor state, {_SETTINGS}) -> Tensor",
    _backward,
    _fake_backward,
)
pool2d = Operator(
    "pool2d",
    f"(Tensor x, Tensor? key, bool keeps_state, {_SETTINGS}) -> (Tensor, Tensor)",
    partial(_forward, True),
    _fake_forward,
    _save,
    _gradients,
    run_unobserved=partial(_forward, False),
)

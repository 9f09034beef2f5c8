"""The pooling modules."""

import math
from collections.abc import Iterator, Sequence
from typing import TypedDict, Unpack

import torch
from torch import Tensor, nn

from rankcaffe.reference.pooling import METHODS, SAMPLED_METHODS
from rankcaffe.torch import arguments
from rankcaffe.torch.buffers import is_channels_last, narrowed, widened
from rankcaffe.torch.draws import draw_key
from rankcaffe.torch.pooling_ops import pool2d

Sizes = int | Sequence[int]
# The kernel, stride, leading pad and window count of one axis.
Axis = tuple[int, int, int, int]


class MethodOptions(TypedDict, total=False):
    select_num: int
    p_a: float
    normalize_weights: bool


class _Pool2d(nn.Module):
    def __init__(
        self, method: str, *, select_num: int = 5, p_a: float = 0.5, normalize_weights: bool = False
    ) -> None:
        super().__init__()
        self.method = arguments.choice("method", method, METHODS)
        self.select_num = arguments.integer("select_num", select_num, 1, 2**32 - 1)
        if not (arguments.single(p_a) > 0 and p_a <= 1):
            raise ValueError(f"p_a is {p_a}; it must be in (0, 1]")
        self.p_a, self.normalize_weights = float(p_a), bool(normalize_weights)

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim not in (3, 4) or input.shape[-2] == 0 or input.shape[-1] == 0:
            raise RuntimeError(
                "pooling takes ([batch,] channels, height, width) with planes that are not empty, "
                f"but the input is {tuple(input.shape)}"
            )
        x = widened(input)
        y = self._pool_batch(x) if x.ndim == 4 else self._pool_batch(x[None])[0]
        return narrowed(y, input.dtype)

    def _pool_batch(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def _pool(self, x: Tensor, rows: Axis, cols: Axis) -> Tensor:
        key = draw_key() if self.training and self.method.upper() in SAMPLED_METHODS else None
        # A graph may be made without gradients, and then run with them.
        keeps_state = (x.requires_grad and torch.is_grad_enabled()) or torch.compiler.is_compiling()
        options = self.method, self.training, self.select_num, self.p_a, self.normalize_weights
        return pool2d(x, key, keeps_state, [*rows, *cols], is_channels_last(x), *options)[0]

    def extra_repr(self) -> str:
        own = {
            "rankave": f", select_num={self.select_num}",
            "rankweighting": f", p_a={self.p_a}, normalize_weights={self.normalize_weights}",
            "rankstochastic": f", p_a={self.p_a}",
        }
        return repr(self.method) + own.get(self.method, "")


class GlobalRankPool2d(_Pool2d):
    """Pools each whole plane to 1×1, as `nn.AdaptiveMaxPool2d(1)` does."""

    def _pool_batch(self, x: Tensor) -> Tensor:
        return self._pool(x, (x.shape[2], 1, 0, 1), (x.shape[3], 1, 0, 1))


class RankPool2d(_Pool2d):
    """Pools by `method`, with the arguments and output shapes of `nn.MaxPool2d`."""

    def __init__(
        self,
        method: str,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
        **options: Unpack[MethodOptions],
    ) -> None:
        super().__init__(method, **options)
        self.kernel_size = arguments.pair("kernel_size", kernel_size, 1)
        self.stride = arguments.pair("stride", kernel_size if stride is None else stride, 1)
        self.padding = arguments.pair("padding", padding, 0)
        self.dilation = arguments.pair("dilation", dilation, 1)
        self.ceil_mode = bool(ceil_mode)
        if any(pad > size // 2 for pad, size in zip(self.padding, self.kernel_size, strict=True)):
            raise ValueError(f"padding is {padding}; it must be at most half of kernel_size")
        if return_indices:
            raise ValueError("return_indices must be False: an output has no single source cell")
        if self.method == "ave" and self.dilation != (1, 1):
            raise ValueError("the method ave takes no dilation")

    def _axis(self, index: int, size: int) -> Axis:
        kernel, stride, pad = self.kernel_size[index], self.stride[index], self.padding[index]
        room = size + 2 * pad - self.dilation[index] * (kernel - 1) - 1
        if self.ceil_mode:  # No window starts past the last cell.
            room = min(room + stride - 1, size + pad - 1)
        if room < 0:
            raise RuntimeError(f"a side of {size} cells is too small for {self.extra_repr()}")
        return kernel, stride, pad, room // stride + 1

    def _pool_batch(self, x: Tensor) -> Tensor:
        rows, cols = self._axis(0, x.shape[2]), self._axis(1, x.shape[3])
        if self.dilation == (1, 1):
            return self._pool(x, rows, cols)
        layout = torch.channels_last if is_channels_last(x) else torch.contiguous_format
        shape = (*x.shape[:2], rows[3], cols[3])
        y = torch.empty(shape, dtype=x.dtype, device=x.device, memory_format=layout)
        for row_cells, row_windows, row_axis in _lattices(rows, self.dilation[0]):
            for col_cells, col_windows, col_axis in _lattices(cols, self.dilation[1]):
                cells = x[:, :, row_cells, col_cells]
                y[:, :, row_windows, col_windows] = self._pool(cells, row_axis, col_axis)
        return y

    def extra_repr(self) -> str:
        return (
            f"{super().extra_repr()}, kernel_size={self.kernel_size}, stride={self.stride}, "
            f"padding={self.padding}, dilation={self.dilation}, ceil_mode={self.ceil_mode}"
        )


def _lattices(axis: Axis, dilation: int) -> Iterator[tuple[slice, slice, Axis]]:
    """Dilated windows are plain ones on every `dilation`th cell: (cells, windows, their axis)."""
    kernel, stride, pad, windows = axis
    shared = math.gcd(stride, dilation)
    period = dilation // shared
    for first in range(min(period, windows)):
        start = first * stride - pad
        skipped = max(-(start // dilation), 0)
        plain = kernel, stride // shared, skipped, (windows - first + period - 1) // period
        yield slice(start + skipped * dilation, None, dilation), slice(first, None, period), plain


def replace_pooling(model: nn.Module, method: str, **options: Unpack[MethodOptions]) -> list[str]:
    """Make each `nn.MaxPool2d` in `model` a `RankPool2d` of its shape, and return their names."""
    found = {
        name: module
        for name, module in model.named_modules(remove_duplicate=False)
        if name and isinstance(module, nn.MaxPool2d)
    }
    if not found:
        raise ValueError("the model contains no nn.MaxPool2d; F.max_pool2d cannot be replaced")
    # Nothing changes unless all of them can.
    new = {old: _like(old, name, method, options) for name, old in found.items()}
    for name, old in found.items():
        parent, _, child = name.rpartition(".")
        setattr(model.get_submodule(parent), child, new[old])
    return list(found)


def _like(old: nn.MaxPool2d, name: str, method: str, options: MethodOptions) -> nn.Module:
    if type(old).forward is not nn.MaxPool2d.forward:
        raise ValueError(f"cannot replace {name}: {type(old).__name__} has a forward of its own")
    shape = old.kernel_size, old.stride or None, old.padding, old.dilation
    try:
        new = RankPool2d(method, *shape, old.return_indices, old.ceil_mode, **options)
    except ValueError as error:
        raise ValueError(f"cannot replace {name}: {error}") from None
    return new.train(old.training)

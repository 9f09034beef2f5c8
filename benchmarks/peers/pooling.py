"""Pooling in PyTorch, differentiable and with Caffe's output size (ceil mode).

The rank forms take `RANKAVE`, `RANKWEIGHTING` and `RANKSTOCHASTIC`, which samples if `draws` is
given: one uniform number for each output. Otherwise it gives the expectation.
"""

import math
from collections.abc import Callable, Sequence
from typing import cast

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx
from torch.nn import functional

from rankcaffe.reference.pooling import Pooling


def pairwise(
    x: Tensor,
    method: str,
    kernel: int,
    stride: int,
    select_num: int = 5,
    p_a: float = 0.5,
    pad: int = 0,
    draws: Tensor | None = None,
    own_backward: bool = True,
) -> Tensor:
    """Ranks from comparisons of strided slices: the form for `torch.compile` and channels last."""
    cells = _slices(_padded(x.detach(), kernel, stride, pad, -torch.inf), kernel, stride)
    weigh = _weigher(method, _counts(x, kernel, stride, pad), select_num, p_a, draws)
    weights = []
    for i, cell in enumerate(cells):
        ahead = [o >= cell if j < i else o > cell for j, o in enumerate(cells) if j != i]
        weights.append(weigh(_total([flag.to(x.dtype) for flag in ahead])))
    if not own_backward:
        return _weighted_sum(x, kernel, stride, pad, weights)
    return cast("Tensor", _WeightedWindows.apply(x, kernel, stride, pad, *weights))


def _weighted_sum(
    x: Tensor, kernel: int, stride: int, pad: int, weights: Sequence[Tensor]
) -> Tensor:
    values = _slices(_padded(x, kernel, stride, pad, 0), kernel, stride)
    return _total([weight * value for weight, value in zip(weights, values, strict=True)])


class _WeightedWindows(torch.autograd.Function):
    """Backward gathers each input's shares. Autograd would scatter a whole input for each slice."""

    @staticmethod
    def forward(
        ctx: FunctionCtx, x: Tensor, kernel: int, stride: int, pad: int, *weights: Tensor
    ) -> Tensor:
        ctx.save_for_backward(*weights)
        ctx.geometry = x.shape[2], x.shape[3], kernel, stride, pad
        return _weighted_sum(x, kernel, stride, pad, weights)

    @staticmethod
    def backward(ctx: FunctionCtx, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        height, width, kernel, stride, pad = ctx.geometry
        rows, cols = gradients[0].shape[2:]
        steps_down, steps_across = -(-(height + pad) // stride), -(-(width + pad) // stride)
        phases: list[list[Tensor]] = [[] for _ in range(stride**2)]
        for cell, weight in enumerate(ctx.saved_tensors):
            (down, row), (across, col) = (
                divmod(cell // kernel, stride),
                divmod(cell % kernel, stride),
            )
            margins = across, steps_across - across - cols, down, steps_down - down - rows
            share = functional.pad(weight * gradients[0], margins)
            phases[row * stride + col].append(share.permute(0, 2, 3, 1))
        sums = [_total(shares) for shares in phases]
        lines = [torch.stack(sums[i : i + stride], 3) for i in range(0, stride**2, stride)]
        whole = torch.stack(lines, 2).flatten(3, 4).flatten(1, 2).permute(0, 3, 1, 2)
        input_diff = whole[:, :, pad : pad + height, pad : pad + width]
        return input_diff, *[None] * (3 + kernel**2)


def unfolded(
    x: Tensor,
    method: str,
    kernel: int,
    stride: int,
    select_num: int = 5,
    p_a: float = 0.5,
    pad: int = 0,
    draws: Tensor | None = None,
) -> Tensor:
    """Unfold, then sort each window, or only its largest values where the rest have no weight."""
    padded = _padded(x, kernel, stride, pad, -torch.inf)
    windows = padded.unfold(2, kernel, stride).unfold(3, kernel, stride).flatten(4)
    counts = _counts(x, kernel, stride, pad)[..., None]
    depth = min(select_num if method == "RANKAVE" else _depth(p_a, draws), kernel**2)
    if depth < kernel**2:
        ordered = windows.topk(depth).values
    else:
        ordered = windows.sort(descending=True).values
    ranks = torch.arange(depth, dtype=x.dtype, device=x.device)
    weigh = _weigher(method, counts, select_num, p_a, None if draws is None else draws[..., None])
    return (torch.where(ranks < counts, ordered, 0) * weigh(ranks)).sum(-1)


def _total(terms: list[Tensor]) -> Tensor:
    return sum(terms[1:], terms[0])


def _depth(p_a: float, draws: Tensor | None) -> int:
    """The ranks that a float32 weight, or a 24-bit draw, can reach."""
    least = 2.0**-149 if draws is None else 2.0**-24
    return 1 if p_a == 1 else math.ceil(math.log(least) / math.log1p(-p_a))


def _padded(x: Tensor, kernel: int, stride: int, pad: int, value: float) -> Tensor:
    size = x.shape[2], x.shape[3]
    counts = Pooling("MAX", (kernel, kernel), (stride, stride), (pad, pad)).output_size(size)
    below, right = ((c - 1) * stride + kernel - n - pad for c, n in zip(counts, size, strict=True))
    return functional.pad(x, (pad, right, pad, below), value=value) if pad or below or right else x


def _slices(padded: Tensor, kernel: int, stride: int) -> list[Tensor]:
    rows, cols = padded.shape[2] - kernel + 1, padded.shape[3] - kernel + 1
    return [
        padded[:, :, row : row + rows : stride, col : col + cols : stride]
        for row in range(kernel)
        for col in range(kernel)
    ]


def _counts(x: Tensor, kernel: int, stride: int, pad: int) -> Tensor:
    """The real cells of each window."""
    real = _padded(x.new_ones(1, 1, *x.shape[2:]), kernel, stride, pad, 0)
    return functional.avg_pool2d(real, kernel, stride, divisor_override=1)


def _weigher(
    method: str, counts: Tensor, select_num: int, p_a: float, draws: Tensor | None
) -> Callable[[Tensor], Tensor]:
    """A function from ranks, counted from 0, to weights.

    It makes no comparison, because saving booleans for backward takes three times as long.
    """
    if method == "RANKAVE":
        taken = counts.clamp(max=select_num)
        return lambda rank: (taken - rank).clamp(0, 1) / taken
    decay = math.log2(max(1 - p_a, 1e-45))
    if method == "RANKWEIGHTING":
        return lambda rank: p_a * torch.exp2(rank * decay)
    total = 1 - torch.exp2(counts * decay)
    if draws is None:
        return lambda rank: p_a / total * torch.exp2(rank * decay)
    drawn = (torch.log2(1 - draws * total) / decay).floor().minimum(counts - 1)
    return lambda rank: (1 - (rank - drawn).abs()).clamp_min(0)

"""PerNodeDrop in PyTorch: as its authors write it, and as fast as we can make it.

x is (batch, inputs) or (batch, steps, inputs), and the weights are (units, inputs).
"""

import math
from functools import partial

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx


def published(x: Tensor, weights: Tensor, bias: Tensor, rate: float, gaussian: bool) -> Tensor:
    """A float mask for every sample and connection, then a product and a sum."""
    shape = (len(x), *weights.shape)
    if gaussian:
        mask = 1 + math.sqrt(rate / (1 - rate)) * torch.randn(shape, device=x.device)
    else:
        mask = (torch.rand(shape, device=x.device) >= rate) / (1 - rate)
    return (x[:, None, :] * mask * weights).sum(-1) + bias


def draw(x: Tensor, weights: Tensor, gaussian: bool = False) -> Tensor:
    """A normal, or one raw random byte, for every sample and connection."""
    shape = (len(x), *weights.shape)
    if gaussian:
        return torch.randn(shape, device=x.device)
    count = math.prod(shape)
    words = torch.empty(math.ceil(count / 8), dtype=torch.int64, device=x.device)
    return words.random_(-(2**63), None).view(torch.uint8)[:count].view(shape)


def _masked(values: Tensor, draws: Tensor, rate: float) -> Tensor:
    if draws.dtype != torch.uint8:
        return values * (1 + math.sqrt(rate / (1 - rate)) * draws)
    # Compared as bytes, the loop is not vectorised and takes many times as long.
    return torch.where(draws.float() >= round(rate * 256), values * (1 / (1 - rate)), 0.0)


def _output(x: Tensor, weights: Tensor, draws: Tensor, rate: float) -> Tensor:
    masked = _masked(weights, draws, rate)
    return torch.bmm(x, masked.mT) if x.ndim == 3 else (masked * x[:, None]).sum(-1)


def _gradients(
    x: Tensor, weights: Tensor, draws: Tensor, rate: float, dy: Tensor
) -> tuple[Tensor, Tensor]:
    if x.ndim == 3:
        dx, outer = torch.bmm(dy, _masked(weights, draws, rate)), torch.bmm(dy.mT, x)
        return dx, _masked(outer, draws, rate).sum(0)
    dx = (_masked(weights, draws, rate) * dy[:, :, None]).sum(1)
    return dx, (_masked(x[:, None], draws, rate) * dy[:, :, None]).sum(0)


# Each shape is compiled anew; past the limit, PyTorch would fall back to eager mode in silence.
_compile = partial(torch.compile, dynamic=False, fullgraph=True)
torch._dynamo.config.recompile_limit = 64
_compiled_output, _compiled_gradients = _compile(_output), _compile(_gradients)


class MaskedProduct(torch.autograd.Function):
    """Threshold, product and sum in one loop for each result. Autograd would store the mask."""

    @staticmethod
    def forward(
        context: FunctionCtx, x: Tensor, weights: Tensor, draws: Tensor, rate: float
    ) -> Tensor:
        context.arguments = (x.detach(), weights.detach(), draws, rate)
        return _compiled_output(*context.arguments)

    @staticmethod
    def backward(context: FunctionCtx, dy: Tensor) -> tuple[Tensor | None, ...]:
        return *_compiled_gradients(*context.arguments, dy), None, None


def tuned(x: Tensor, weights: Tensor, bias: Tensor, rate: float, gaussian: bool = False) -> Tensor:
    return MaskedProduct.apply(x, weights, draw(x, weights, gaussian), rate) + bias

"""Runs the modules of rankcaffe.torch with a given key."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from rankcaffe.reference.pooling import Pooling
from rankcaffe.torch import GlobalRankPool2d, RankPool2d
from rankcaffe.torch.pooling import MethodOptions


@contextmanager
def with_key(key: int) -> Iterator[None]:
    """Every sampling module draws this key."""
    drawn = torch.tensor(key - 2**64 * (key >= 2**63))
    with ExitStack() as stack:
        for module in ("pooling", "dropout", "per_node_drop"):
            stack.enter_context(patch(f"rankcaffe.torch.{module}.draw_key", lambda: drawn))
        yield


def pooling_module(pooling: Pooling) -> nn.Module:
    options = MethodOptions(
        select_num=pooling.select_num, p_a=pooling.p_a, normalize_weights=pooling.normalize_weights
    )
    if pooling.kernel is None:
        return GlobalRankPool2d(pooling.method, **options)
    shape = pooling.kernel, pooling.stride, pooling.pad
    return RankPool2d(pooling.method, *shape, ceil_mode=pooling.round_mode == "CEIL", **options)


def both_passes(
    module: Callable[[Tensor], Tensor], x: Tensor, dy: ArrayLike | Tensor | None = None
) -> list[Tensor]:
    """y, then the gradients of x and the parameters. By default `dy` varies, but is not random."""
    x = x.detach().requires_grad_()
    y = module(x)
    dy = torch.arange(y.numel()).reshape(y.shape) % 7 - 2 if dy is None else dy
    leaves = [x, *module.parameters()] if isinstance(module, nn.Module) else [x]
    return [y.detach(), *torch.autograd.grad(y, leaves, torch.as_tensor(dy).to(y))]

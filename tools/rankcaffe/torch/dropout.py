"""Dropout that stores no mask, and whose rate can change without compiling again."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rankcaffe.torch.buffers import (
    dense,
    empty,
    is_channels_last,
    is_double,
    launch,
    narrowed,
    widened,
)
from rankcaffe.torch.draws import DropRate, draw_key, insist_on_forward
from rankcaffe.torch.operators import Context, Gradients, Operator


def _forward(x: Tensor, key: Tensor, rate: Tensor) -> Tensor:
    x, y = dense(x), empty(x, x.shape)
    launch(x.device, "dropout", is_double(x), key.item(), rate.item(), x.numel(), x, y)
    return y


def _save(ctx: Context, inputs: Sequence[Tensor], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[1:])


def _gradients(ctx: Context, dy: Tensor) -> Gradients:
    return dropout(dy, *ctx.saved_tensors), None, None


dropout: Operator[Tensor] = Operator(
    "dropout",
    "(Tensor x, Tensor key, Tensor rate) -> Tensor",
    _forward,
    lambda x, *_: x.new_empty(x.shape),
    _save,
    _gradients,
)


class Dropout(nn.Dropout):
    """`nn.Dropout` with the masks of Caffe's layer."""

    def __init__(self, p: float = 0.5, *, sample_at_test: bool = False) -> None:
        super().__init__(p)
        self.sample_at_test = sample_at_test
        if sample_at_test:
            insist_on_forward(self)

    @property
    def p(self) -> float:
        return self._rate.value

    @p.setter
    def p(self, value: float) -> None:
        self._rate = DropRate("p", value)

    def forward(self, input: Tensor) -> Tensor:
        if not (self._rate.drops and (self.training or self.sample_at_test)):
            return input
        y = narrowed(dropout(widened(input), draw_key(), self._rate.tensor), input.dtype)
        return y.contiguous(memory_format=torch.channels_last) if is_channels_last(input) else y

    def extra_repr(self) -> str:
        return f"p={self.p}" + ", sample_at_test=True" * self.sample_at_test

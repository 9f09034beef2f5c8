"""Registers the kernels with torch.library, and calls them."""

from collections.abc import Callable, Sequence
from typing import Generic, NoReturn, Protocol, TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")
Gradients = tuple[Tensor | None, ...]
_PLAIN = (Tensor, torch.nn.Parameter)


class Context(Protocol):
    """Autograd's, with the arguments that are not tensors as `settings`."""

    saved_tensors: tuple[Tensor, ...]
    needs_input_grad: tuple[bool, ...]
    settings: Sequence[object]

    def save_for_backward(self, *tensors: Tensor | None) -> None: ...
    def mark_non_differentiable(self, *tensors: Tensor) -> None: ...
    def set_materialize_grads(self, value: bool) -> None: ...


def _refuse_second_derivative(*_: object) -> NoReturn:
    raise RuntimeError("rankcaffe's pooling and PerNodeDrop have no second derivative")


class Operator(Generic[Result]):
    """`torch.ops.rankcaffe.NAME`. One without `backward` is itself a backward pass.

    `run_unobserved` may differ in the results that only backward reads.
    """

    def __init__(
        self,
        name: str,
        schema: str,
        run: Callable[..., Result],
        fake: Callable[..., Result],
        save: Callable[..., None] = lambda ctx, inputs, output: None,
        backward: Callable[..., Gradients] = _refuse_second_derivative,
        run_unobserved: Callable[..., Result] | None = None,
    ) -> None:
        qualified = f"rankcaffe::{name}"
        tags = [
            getattr(torch.Tag, tag)
            for tag in ("pt2_compliant_tag", "cudagraph_unsafe")
            if hasattr(torch.Tag, tag)
        ]
        torch.library.define(qualified, schema, tags=tags)
        torch.library.impl(qualified, "default", run)
        torch.library.register_fake(qualified, fake)
        torch.library.register_autograd(qualified, backward, setup_context=save)
        self.registered: Callable[..., Result] = getattr(torch.ops.rankcaffe, name).default
        run = run_unobserved or run

        def forward(ctx: Context, *inputs: object) -> Result:
            output = run(*inputs)
            save(ctx, inputs, output)
            return output

        passes = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        function = type(name.title().replace("_", ""), (torch.autograd.Function,), passes)
        self._apply: Callable[..., Result] = function.apply  # type: ignore[attr-defined]
        self._run, self._is_backward = run, backward is _refuse_second_derivative

    def __call__(self, *inputs: object) -> Result:
        """The dispatcher costs more than a small layer, so plain eager calls go around it."""
        # The first would give a forward derivative of 0 in silence.
        if torch._C._are_functorch_transforms_active() or torch.jit.is_tracing():
            raise RuntimeError("rankcaffe's layers take no torch.func transform or torch.jit.trace")
        if torch.compiler.is_compiling() or _is_observed(inputs):
            return self.registered(*inputs)
        if self._is_backward and not torch.is_grad_enabled():
            return self._run(*inputs)
        return self._apply(*inputs)


def _is_observed(inputs: Sequence[object]) -> bool:
    """Whether a tracer, a mode or a kind of tensor must see the operator."""
    for each in inputs:
        if isinstance(each, Tensor) and (type(each) not in _PLAIN or each.is_meta):
            return True
    return bool(torch._C._len_torch_dispatch_stack() or torch._C._len_torch_function_stack())

"""The PerNodeDrop module."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from rankcaffe.torch import arguments
from rankcaffe.torch.buffers import MOST_VALUES, narrowed, widened
from rankcaffe.torch.draws import DropRate, draw_key, insist_on_forward
from rankcaffe.torch.per_node_drop_ops import limits, local_noise, masked_product, masked_weight

STIR_TYPES = ("drop", "gaussian")


class PerNodeDrop(nn.Linear):
    """A dense layer in which every unit masks its own view of the input, afresh for each sample.

    The first axis of the input is the batch. A sample's mask is shared along any further axes.
    """

    mask_seed: Tensor | None
    mask_kind: Tensor | None

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        drop_rate: float = 0.2,
        stir_type: str = "drop",
        fixed_mask: bool = False,
        mask_seed: int | None = None,
        local_reparameterization: bool = False,
        sample_at_test: bool = False,
    ) -> None:
        inputs = arguments.integer("in_features", in_features, 1, MOST_VALUES)
        units = arguments.integer("out_features", out_features, 1, MOST_VALUES // inputs)
        self.stir_type = arguments.choice("stir_type", stir_type, STIR_TYPES)
        if fixed_mask and (local_reparameterization or sample_at_test):
            sampling = "sample_at_test" if sample_at_test else "local_reparameterization"
            raise ValueError(f"{sampling} cannot be used with fixed_mask, which samples nothing")
        if local_reparameterization and self.stir_type != "gaussian":
            raise ValueError('local_reparameterization needs stir_type="gaussian"')
        if mask_seed is not None:
            if not fixed_mask:
                raise ValueError("mask_seed needs fixed_mask=True")
            mask_seed = arguments.integer("mask_seed", mask_seed, 0, 2**64 - 1)
        self._rate = DropRate("drop_rate", drop_rate)
        self.fixed_mask, self._given_seed = fixed_mask, mask_seed
        self.local_reparameterization = local_reparameterization
        self.sample_at_test = sample_at_test
        self._fused_fixed_rows = limits(units, inputs).fused_fixed_rows
        super().__init__(inputs, units, bias, device, dtype)
        if not fixed_mask:
            self.mask_seed = self.mask_kind = None
        if fixed_mask or sample_at_test:
            insist_on_forward(self)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        if self.fixed_mask:
            self._own_seed = draw_key().item() if self._given_seed is None else self._given_seed
            self._set_mask(self._own_seed)

    def _set_mask(self, seed: int) -> None:
        signed = (seed + 2**63) % 2**64 - 2**63
        # Integers, which no change of precision touches.
        for name, value in (("mask_seed", signed), ("mask_kind", self._kind())):
            self.register_buffer(name, torch.tensor(value, device=self.weight.device))

    def _kind(self) -> list[int]:
        """The rate's bits, and the stir type's number."""
        return [self._rate.tensor.view(torch.int32).item(), STIR_TYPES.index(self.stir_type)]

    @property
    def drop_rate(self) -> float:
        return self._rate.value

    @drop_rate.setter
    def drop_rate(self, value: float) -> None:
        if self.fixed_mask:
            raise ValueError("drop_rate cannot change with fixed_mask: the weights belong to it")
        self._rate = DropRate("drop_rate", value)

    def mask(self) -> Tensor:
        """The fixed mask: the (out_features, in_features) factors of the weights."""
        if not self.fixed_mask:
            raise RuntimeError("only a layer with fixed_mask=True has a mask to show")
        return masked_weight(widened(torch.ones_like(self.weight)), *self._next_mask())

    def _next_mask(self) -> tuple[Tensor, Tensor, bool]:
        key = self.mask_seed if self.fixed_mask else draw_key()
        return key, self._rate.tensor, self.stir_type == "gaussian"

    def forward(self, input: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        if not (self._rate.drops and (self.training or self.sample_at_test or self.fixed_mask)):
            return functional.linear(input, weight, bias)
        if input.ndim == 0 or input.shape[-1] != self.in_features:
            shape = tuple(input.shape)
            raise RuntimeError(
                f"the input is {shape}, but its last axis must be {self.in_features}"
            )
        leading = input.shape[:-1]
        rows = math.prod(leading)
        if self.fixed_mask and rows > self._fused_fixed_rows:
            masked = masked_weight(widened(weight), *self._next_mask())
            return functional.linear(input, narrowed(masked, weight.dtype), bias)

        dtype = _result_type(input, weight)
        x, weight, bias = widened(input), widened(weight), None if bias is None else widened(bias)
        if self.local_reparameterization:
            y = self._add_local_noise(x, weight, bias)
        else:
            samples = leading[0] if leading and rows and not self.fixed_mask else 1
            x = x.reshape(samples, rows // samples, self.in_features)
            keeps_bits = self.stir_type == "drop" and torch.is_grad_enabled()
            y = masked_product(x, weight, bias, *self._next_mask(), keeps_bits)[0]
        return narrowed(y.reshape(*leading, self.out_features), dtype)

    def _add_local_noise(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if x.ndim > 2:
            raise RuntimeError(
                "local_reparameterization needs 2-D input, (batch, inputs), but the steps of "
                f"{tuple(x.shape)} would share a mask"
            )
        x = x.reshape(-1, self.in_features)
        # Squares overflow half precision.
        with torch.autocast("cuda" if x.is_cuda else "cpu", enabled=False):
            mean = functional.linear(x, weight, bias)
            variance = functional.linear(x * x, weight * weight)
        return local_noise(mean, variance, draw_key(), self._rate.tensor)[0]

    def _load_from_state_dict(
        self,
        state: dict[str, Tensor],
        prefix: str,
        metadata: dict[str, object],
        strict: bool,
        missing: list[str],
        unexpected: list[str],
        errors: list[str],
    ) -> None:
        """Weights without a mask load anywhere, and those with one bring its seed."""
        names = [f"{prefix}mask_seed", f"{prefix}mask_kind"]
        kind = state.get(names[1])
        if kind is not None and not (self.fixed_mask and kind.tolist() == self._kind()):
            bits, stir = kind.tolist()
            rate = torch.tensor(bits, dtype=torch.int32).view(torch.float32).item()
            errors.append(
                f"{prefix}weight belongs to a layer with fixed_mask=True, drop_rate={rate:.8g} "
                f"and stir_type={STIR_TYPES[stir]!r}, which this is not"
            )
            return
        super()._load_from_state_dict(state, prefix, metadata, strict, missing, unexpected, errors)
        if self.fixed_mask and not any(name in state for name in names):
            missing[:] = [name for name in missing if name not in names]
            own = self.mask_kind
            if own is None or own.is_meta or own.tolist() != self._kind():
                self._set_mask(self._own_seed)  # It was made without values, as by skip_init.

    def extra_repr(self) -> str:
        flags = ("fixed_mask", "local_reparameterization", "sample_at_test")
        own = f", drop_rate={self.drop_rate}, stir_type={self.stir_type!r}"
        own += "".join(f", {name}=True" for name in flags if getattr(self, name))
        return f"{super().extra_repr()}{own}"


def _result_type(x: Tensor, weight: Tensor) -> torch.dtype:
    """That of `nn.Linear`."""
    device = "cuda" if x.is_cuda else "cpu"
    if torch.is_autocast_enabled(device) and x.dtype != torch.float64:
        return torch.get_autocast_dtype(device)
    if x.dtype != weight.dtype:
        raise RuntimeError(f"the input is {x.dtype}, but the weight is {weight.dtype}")
    return x.dtype

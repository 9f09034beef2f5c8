"""PerNodeDrop's kernels as operators. Each takes its mask as (key, rate, is_gaussian)."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from rankcaffe.torch.binding import BY_DEVICE, DenseCall, DenseLimits, kernels_for
from rankcaffe.torch.buffers import MOST_VALUES, dense, empty, is_double, launch
from rankcaffe.torch.operators import Context, Gradients, Operator

_MASK = "Tensor key, Tensor rate, bool is_gaussian"


@cache
def limits(units: int, inputs: int) -> DenseLimits:
    found = DenseLimits()
    # Every device has the same, and needs no queue for them.
    kernels_for(next(iter(BY_DEVICE), "cpu")).call("dense_limits", 0, units, inputs, found)
    return found


def _call(
    double: bool, shape: Sequence[int], key: Tensor, rate: Tensor, gaussian: bool
) -> DenseCall:
    """`shape` is (samples, steps, units, inputs)."""
    return DenseCall(key.item(), rate.item(), gaussian, double, *shape)


def _product_call(
    double: bool, x: Tensor, weight: Tensor, kept: Tensor, key: Tensor, rate: Tensor, gaussian: bool
) -> DenseCall:
    samples, steps, inputs = x.shape
    units = weight.shape[0]
    if weight.shape[1] != inputs:
        raise RuntimeError(f"the input has {inputs} features, but the weight {weight.shape[1]}")
    call = _call(double, (samples, steps, units, inputs), key, rate, gaussian)
    call.kept_words, call.kept_groups = kept.data_ptr(), kept.shape[0] // max(samples, 1)
    return call


def _kept_shape(x: Tensor, weight: Tensor, keeps_bits: bool) -> tuple[int, int]:
    """The mask's bits that forward leaves for backward, which draws the others again."""
    most = limits(*map(int, weight.shape))
    rows = torch.sym_min(x.shape[0] * most.kept_groups, most.kept_rows) if keeps_bits else 0
    return rows, most.row_words


def _product(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    key: Tensor,
    rate: Tensor,
    gaussian: bool,
    keeps_bits: bool,
) -> tuple[Tensor, Tensor]:
    """`x` is (samples, steps, inputs)."""
    double, shape = is_double(x, weight, bias), (*x.shape[:2], weight.shape[0])
    if shape[0] * shape[1] * shape[2] > MOST_VALUES:
        raise RuntimeError(f"an output of {shape} is past the limit of 2^31 - 1 values")
    if bias is not None and bias.shape != shape[2:]:
        raise RuntimeError(f"the bias is {tuple(bias.shape)}, but there are {shape[2]} units")
    x, weight, bias = dense(x), dense(weight), None if bias is None else dense(bias)
    y, kept = empty(x, shape), empty(x, _kept_shape(x, weight, keeps_bits), torch.int32)
    call = _product_call(double, x, weight, kept, key, rate, gaussian)
    if y.numel():
        launch(x.device, "dense_forward", call, x, weight, bias, y)
    return y, kept


def _product_all_set(*inputs: Tensor) -> tuple[Tensor, Tensor]:
    """Whoever sees the operator's results may compare them, down to the bits' padding."""
    y, kept = _product(*inputs)
    samples, _, columns = inputs[0].shape
    kept[:, columns:] = 0
    kept[len(kept) - len(kept) % samples if y.numel() else 0 :] = 0
    return y, kept


def _fake_product(x: Tensor, weight: Tensor, *rest: Tensor) -> tuple[Tensor, Tensor]:
    kept = x.new_empty(_kept_shape(x, weight, rest[-1]), dtype=torch.int32)
    return x.new_empty((*x.shape[:2], weight.shape[0])), kept


def _gradient_shapes(x: Tensor, weight: Tensor, wanted: Sequence[bool]) -> list[Sequence[int]]:
    shapes = x.shape, weight.shape, weight.shape[:1]
    return [shape if is_wanted else [0] for shape, is_wanted in zip(shapes, wanted, strict=True)]


def _product_backward(
    dy: Tensor,
    x: Tensor,
    weight: Tensor,
    kept: Tensor,
    key: Tensor,
    rate: Tensor,
    gaussian: bool,
    wanted: Sequence[bool],
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of x, the weight and the bias. Those not wanted are empty."""
    dy, x, weight, kept = dense(dy), dense(x), dense(weight), kept.contiguous()
    call = _product_call(is_double(x, weight, dy), x, weight, kept, key, rate, gaussian)
    dx, dweight, dbias = (empty(x, shape) for shape in _gradient_shapes(x, weight, wanted))
    dweight.zero_()
    dbias.zero_()
    if dy.numel():
        launch(x.device, "dense_backward", call, x, weight, dy, dx, dweight, dbias)
    return dx, dweight, dbias


def _fake_product_backward(dy: Tensor, x: Tensor, weight: Tensor, *rest: Tensor) -> Gradients:
    return tuple(x.new_empty(shape) for shape in _gradient_shapes(x, weight, rest[-1]))


def _save_product(ctx: Context, inputs: Sequence[Tensor], output: tuple[Tensor, Tensor]) -> None:
    x, weight, _, key, rate, gaussian, _ = inputs
    ctx.save_for_backward(x, weight, output[1], key, rate)
    ctx.set_materialize_grads(False)
    ctx.settings = [gaussian]


def _product_gradients(ctx: Context, dy: Tensor | None, _: None) -> Gradients:
    if dy is None:
        return (None,) * 7
    wanted = list(ctx.needs_input_grad[:3])
    found = masked_product_backward(dy, *ctx.saved_tensors, *ctx.settings, wanted)
    return *(each if want else None for each, want in zip(found, wanted, strict=True)), *[None] * 4


masked_product_backward: Operator[Gradients] = Operator(
    "masked_product_backward",
    f"(Tensor dy, Tensor x, Tensor weight, Tensor kept, {_MASK}, bool[] wanted)"
    " -> (Tensor, Tensor, Tensor)",
    _product_backward,
    _fake_product_backward,
)
masked_product = Operator(
    "masked_product",
    f"(Tensor x, Tensor weight, Tensor? bias, {_MASK}, bool keeps_bits) -> (Tensor, Tensor)",
    _product_all_set,
    _fake_product,
    _save_product,
    _product_gradients,
    run_unobserved=_product,
)


def _masked_weight(weight: Tensor, key: Tensor, rate: Tensor, gaussian: bool) -> Tensor:
    weight, masked = dense(weight), empty(weight, weight.shape)
    call = _call(is_double(weight), (1, 1, *weight.shape), key, rate, gaussian)
    launch(weight.device, "apply_mask", call, False, weight, masked)
    return masked


def _save_mask(ctx: Context, inputs: Sequence[Tensor], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[1:3])
    ctx.settings = inputs[3:]


def _masked_weight_gradients(ctx: Context, dmasked: Tensor) -> Gradients:
    return masked_weight(dmasked, *ctx.saved_tensors, *ctx.settings), None, None, None


masked_weight: Operator[Tensor] = Operator(
    "masked_weight",
    f"(Tensor weight, {_MASK}) -> Tensor",
    _masked_weight,
    lambda weight, *_: weight.new_empty(weight.shape),
    _save_mask,
    _masked_weight_gradients,
)


def _noisy(mean: Tensor, variance: Tensor, key: Tensor, rate: Tensor) -> tuple[Tensor, Tensor]:
    """The sample, and its derivative by half the variance. All are (samples, units)."""
    samples, units = mean.shape
    call = _call(is_double(mean, variance), (samples, 1, units, 0), key, rate, True)
    variance = dense(variance.expand_as(mean))
    y, slope = empty(mean, mean.shape).copy_(mean), empty(mean, mean.shape)
    launch(mean.device, "add_local_noise", call, variance, slope, y)
    return y, slope


def _save_noise(ctx: Context, inputs: Sequence[Tensor], output: tuple[Tensor, Tensor]) -> None:
    ctx.mark_non_differentiable(output[1])
    ctx.save_for_backward(inputs[1], output[1])


def _noise_gradients(ctx: Context, dy: Tensor, _: Tensor) -> Gradients:
    return dy, local_noise_backward(dy, *ctx.saved_tensors), None, None


# It takes the variance only so that autograd sees a second derivative coming.
local_noise_backward: Operator[Tensor] = Operator(
    "local_noise_backward",
    "(Tensor dy, Tensor variance, Tensor slope) -> Tensor",
    lambda dy, variance, slope: (dy * slope).mul_(0.5).contiguous(),
    lambda dy, *_: dy.new_empty(dy.shape),
)
local_noise = Operator(
    "local_noise",
    "(Tensor mean, Tensor variance, Tensor key, Tensor rate) -> (Tensor, Tensor)",
    _noisy,
    lambda mean, *_: (mean.new_empty(mean.shape), mean.new_empty(mean.shape)),
    _save_noise,
    _noise_gradients,
)

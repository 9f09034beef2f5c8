"""PerNodeDrop, Dropout and their schedule, against Caffe's layers and nn.Linear."""

import io
import math

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from torch import nn

from rankcaffe.reference.philox import keys
from rankcaffe.torch import Dropout, DropoutSchedule, PerNodeDrop
from support.dropout_nets import assert_close, dropout_layer, make_net, per_node_layer, seeded_pass
from support.torch_modules import both_passes, with_key

SEED = 2**63 + 5
stirs = st.sampled_from(["drop", "gaussian"])


def beside_the_layer(shape, units, bias=True, **options):
    """Pairs of ours and Caffe's: y, and each gradient."""
    fields = " ".join(
        f"{name}: {value.upper() if name == 'stir_type' else str(value).lower()}"
        for name, value in {"num_output": units, "axis": -1, "bias_term": bias, **options}.items()
    )
    net = make_net(shape, per_node_layer(fields))
    y, dy, gradients = seeded_pass(net, seed=1)
    module = PerNodeDrop(shape[-1], units, bias, **options)
    blobs = zip(("weight", "bias"), net.params["fc"], strict=False)
    module.load_state_dict({name: torch.tensor(blob.data) for name, blob in blobs})
    with with_key(keys(1)[0]):
        ours = both_passes(module, torch.tensor(net.blobs["x"].data), dy)
    return zip((each.numpy() for each in ours), (y, *gradients), strict=True)


@settings(max_examples=40)
@given(
    st.lists(st.integers(1, 9), max_size=3),
    st.integers(1, 200),
    st.integers(1, 100),
    st.booleans(),
    stirs,
    st.sampled_from([0.1, 0.3, 0.95]),
)
def test_sampled_masks_equal_the_layer(simd_target, leading, inputs, units, bias, stir, rate):
    shape = (*leading, inputs)
    for ours, theirs in beside_the_layer(shape, units, bias, drop_rate=rate, stir_type=stir):
        assert_array_equal(ours, theirs)


def test_a_mask_past_the_budget_of_kept_bits_equals_the_layer():
    for ours, theirs in beside_the_layer((3000, 1100), 70, drop_rate=0.3):
        assert_array_equal(ours, theirs)


@settings(max_examples=20)
@given(st.tuples(st.integers(1, 12), st.integers(1, 3), st.integers(1, 70)), stirs)
@example((8, 2, 9), "drop")
@example((17, 1, 9), "drop")
def test_fixed_masks_equal_the_layer(shape, stir):
    options = {"drop_rate": 0.3, "stir_type": stir, "fixed_mask": True, "mask_seed": SEED}
    # Past 16 rows, each framework multiplies the masked weights with its own BLAS.
    compare = assert_array_equal if math.prod(shape[:2]) <= 16 else assert_close
    for ours, theirs in beside_the_layer(shape, 40, **options):
        compare(ours, theirs)


def test_the_fixed_mask_is_the_layers():
    fields = f"num_output: 40 drop_rate: 0.3 fixed_mask: true mask_seed: {SEED}"
    module = PerNodeDrop(50, 40, drop_rate=0.3, fixed_mask=True, mask_seed=SEED)
    assert_array_equal(module.mask(), make_net((1, 50), per_node_layer(fields)).fixed_mask("fc"))


def test_local_reparameterization_follows_the_layer():
    options = {"drop_rate": 0.3, "stir_type": "gaussian", "local_reparameterization": True}
    for ours, theirs in beside_the_layer((9, 50), 20, **options):
        assert_close(ours, theirs)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_dropout_equals_the_layer(layout):
    net = make_net((3, 7, 11, 13), dropout_layer("dropout_ratio: 0.3", name="fc"))
    net.params["fc"] = []
    y, dy, (dx,) = seeded_pass(net, seed=1)
    x = torch.tensor(net.blobs["x"].data).contiguous(memory_format=layout)
    with with_key(keys(1)[0]):
        ours = both_passes(Dropout(0.3), x, dy)
    assert_array_equal(ours[0], y)
    assert_array_equal(ours[1], dx)
    assert ours[0].is_contiguous(memory_format=layout)


def test_it_is_linear_in_eval_and_at_rate_zero():
    linear, x = nn.Linear(9, 5), torch.randn(4, 9)
    for module in (PerNodeDrop(9, 5).eval(), PerNodeDrop(9, 5, drop_rate=0)):
        module.load_state_dict(linear.state_dict())
        assert torch.equal(module(x), linear(x))
        linear.load_state_dict(module.state_dict())


def test_sample_at_test():
    x = torch.randn(4, 90)
    for module in (PerNodeDrop(90, 5, sample_at_test=True), Dropout(sample_at_test=True)):
        assert not torch.equal(module.eval()(x), module(x))


@pytest.mark.parametrize("fixed_mask", [False, True])
@pytest.mark.parametrize("shape", [(0, 9), (2, 0, 9)])
def test_an_empty_batch(shape, fixed_mask):
    y, dx, *gradients = both_passes(PerNodeDrop(9, 5, fixed_mask=fixed_mask), torch.zeros(shape))
    assert (y.shape, dx.shape) == ((*shape[:-1], 5), shape)
    assert not any(gradient.any() for gradient in gradients)


def test_strided_input_and_weights():
    module, x = PerNodeDrop(9, 5), torch.randn(9, 8).T[::2]
    with with_key(3):
        expected = both_passes(module, x.contiguous())
        module.weight.data = module.weight.data.T.contiguous().T
        assert all(map(torch.equal, both_passes(module, x), expected))


@pytest.mark.parametrize("frozen", ["weight", "bias"])
def test_frozen_parameters(frozen):
    module, x = PerNodeDrop(9, 5), torch.randn(4, 9)
    with with_key(3):
        expected = both_passes(module, x, torch.ones(4, 5))[2:]
        getattr(module, frozen).requires_grad_(False)
        module(x).sum().backward()
    for (name, parameter), gradient in zip(module.named_parameters(), expected, strict=True):
        assert parameter.grad is None if name == frozen else torch.equal(parameter.grad, gradient)


def test_a_saved_state_brings_its_fixed_mask():
    first, second = (PerNodeDrop(30, 20, drop_rate=0.3, fixed_mask=True) for _ in range(2))
    assert not torch.equal(first.mask(), second.mask())
    torch.save(first.state_dict(), file := io.BytesIO())
    second.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    x = torch.randn(3, 30)
    assert torch.equal(first.train()(x), second.eval()(x))
    assert torch.equal(second.half().mask(), first.mask())


@pytest.mark.parametrize(
    "options",
    [
        {"drop_rate": 0.3},
        {"fixed_mask": True, "drop_rate": 0.4},
        {"fixed_mask": True, "drop_rate": 0.3, "stir_type": "gaussian"},
    ],
)
def test_masked_weights_load_under_no_other_mask(options):
    state = PerNodeDrop(9, 5, drop_rate=0.3, fixed_mask=True).state_dict()
    module = PerNodeDrop(9, 5, **options)
    with pytest.raises(
        RuntimeError, match=r"fixed_mask=True, drop_rate=0.3\d* and stir_type='drop'"
    ):
        module.load_state_dict(state, strict=False)
    assert not torch.equal(module.weight, state["weight"])
    with pytest.raises(RuntimeError, match="mask_seed"):
        nn.Linear(9, 5).load_state_dict(state)


@pytest.mark.parametrize("assign", [False, True])
def test_plain_weights_complete_a_layer_that_was_made_without_values(assign):
    expected = PerNodeDrop(9, 5, fixed_mask=True, mask_seed=7)
    module = PerNodeDrop(9, 5, device="meta", fixed_mask=True, mask_seed=7)
    if not assign:
        module.to_empty(device="cpu").mask_kind.zero_()
    module.load_state_dict(dict(expected.named_parameters()), assign=assign)
    torch.testing.assert_close(module.state_dict(), expected.state_dict(), rtol=0, atol=0)


def test_a_transformers_fast_path_keeps_the_mask():
    layer, x = nn.TransformerEncoderLayer(8, 2, 16, 0, batch_first=True), torch.randn(2, 5, 8)
    layer.linear1 = PerNodeDrop(8, 16, fixed_mask=True)
    expected = layer(x)
    with torch.no_grad():
        torch.testing.assert_close(layer.eval()(x), expected)


def test_a_fixed_mask_survives_being_made_on_the_meta_device():
    with torch.device("meta"):
        module = PerNodeDrop(9, 5, fixed_mask=True, mask_seed=7)
        assert module(torch.zeros(3, 9)).shape == (3, 5)
    module.to_empty(device="cpu").reset_parameters()
    assert torch.equal(module.mask(), PerNodeDrop(9, 5, fixed_mask=True, mask_seed=7).mask())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drop_rate": 1}, "drop_rate is 1"),
        ({"drop_rate": 1 - 1e-12}, r"in \[0, 1\)"),
        ({"drop_rate": float("nan")}, "drop_rate is nan"),
        ({"stir_type": "normal"}, "one of drop, gaussian"),
        ({"local_reparameterization": True}, "needs stir_type"),
        ({"fixed_mask": True, "sample_at_test": True}, "sample_at_test cannot"),
        ({"mask_seed": 1}, "needs fixed_mask"),
        ({"fixed_mask": True, "mask_seed": -1}, "mask_seed is -1"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        PerNodeDrop(3, 2, **options)


def test_bad_input_is_named():
    with pytest.raises(RuntimeError, match=r"\(2, 4\), but its last axis must be 3"):
        PerNodeDrop(3, 2)(torch.zeros(2, 4))
    with pytest.raises(RuntimeError, match=r"float64, but the weight is torch\.float32"):
        PerNodeDrop(3, 2)(torch.zeros(2, 3).double())
    local = PerNodeDrop(3, 2, stir_type="gaussian", local_reparameterization=True)
    with pytest.raises(RuntimeError, match="needs 2-D input"):
        local(torch.zeros(2, 2, 3))
    with pytest.raises(ValueError, match="cannot change with fixed_mask"):
        PerNodeDrop(3, 2, fixed_mask=True).drop_rate = 0.1


def test_a_schedule_sets_every_rate_but_a_fixed_masks():
    model = nn.Sequential(
        nn.Dropout(),
        nn.Dropout2d(),
        Dropout(),
        PerNodeDrop(3, 3),
        PerNodeDrop(3, 3, fixed_mask=True),
    )

    def rates():
        return [module.p for module in model[:3]] + [module.drop_rate for module in model[3:]]

    schedule = DropoutSchedule(model, "0*3:0->0.5*2:0.25")
    assert rates() == [0, 0, 0, 0, 0.2]
    assert [schedule.step(done) for done in (2.9, 99, 3.5)] == [0, 0.25, 0.125]
    assert rates() == [0.125] * 4 + [0.2]
    resumed = DropoutSchedule([model[0]], schedule.schedule)
    assert rates() == [0, 0.125, 0.125, 0.125, 0.2]
    resumed.load_state_dict(schedule.state_dict())
    assert rates() == [0.125] * 4 + [0.2]


def test_backward_uses_the_rate_that_forward_used():
    module, x = PerNodeDrop(9, 5, drop_rate=0.3), torch.randn(4, 9, requires_grad=True)
    y = module(x)
    (expected,) = torch.autograd.grad(y.sum(), x, retain_graph=True)
    module.drop_rate = 0.9
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], expected)


def test_bad_schedules_are_named():
    with pytest.raises(ValueError, match="1.5"):  # noqa: RUF043
        DropoutSchedule(nn.Dropout(), "0:1.5")
    with pytest.raises(ValueError, match="no dropout module"):
        DropoutSchedule(PerNodeDrop(3, 2, fixed_mask=True), "0.5")
    with pytest.raises(ValueError, match="epochs_done is nan"):
        DropoutSchedule(nn.Dropout(), "0.5").step(float("nan"))

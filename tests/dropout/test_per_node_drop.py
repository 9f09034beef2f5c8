"""Outputs and gradients."""

import caffe
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from rankcaffe.reference import dropout as reference
from rankcaffe.reference.philox import keys
from support.dropout_nets import (
    assert_close,
    inner_product_layer,
    input_layer,
    make_net,
    per_node_layer,
    seeded_forward,
    seeded_pass,
)

STIRS = ["DROP", "GAUSSIAN"]
KINDS = [
    "stir_type: DROP",
    "stir_type: GAUSSIAN",
    "fixed_mask: true",
    "fixed_mask: true stir_type: GAUSSIAN",
]
LOCAL = "stir_type: GAUSSIAN local_reparameterization: true"
# (samples, steps, inputs, units): tails of every tile, several blocks, a split of the units.
SHAPES = [(1, 1, 1, 1), (7, 1, 1100, 37), (131, 1, 21, 300), (3, 5, 70, 10), (2, 150, 33, 9)]


def check_against_einsum(net):
    y, dy, gradients = seeded_pass(net)
    mask = net.blobs["fc_mask"].data
    samples, units, inputs = mask.shape
    x = net.blobs["x"].data.reshape(samples, -1, inputs)
    weights, *bias = (blob.data for blob in net.params["fc"])
    assert_close(y, reference.per_node_drop(x, weights, bias[0] if bias else 0, mask))
    expected = reference.per_node_drop_gradients(x, weights, mask, dy.reshape(samples, -1, units))
    for ours, theirs in zip(gradients, expected, strict=bool(bias)):
        assert_close(ours, theirs)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_matches_einsum_with_the_returned_mask(device, simd_target, kind, shape):
    fields = f"num_output: {shape[3]} axis: 2 drop_rate: 0.3 {kind}"
    check_against_einsum(make_net(shape[:3], per_node_layer(fields, mask_top=True)))


@settings(max_examples=60)
@given(
    shape=st.lists(st.integers(1, 9), min_size=1, max_size=4),
    units=st.integers(1, 70),
    rate=st.sampled_from([0, 0.001, 0.5, 0.99]),
    kind=st.sampled_from(KINDS),
    bias=st.sampled_from(["true", "false"]),
    data=st.data(),
)
def test_any_shape_and_axis(device, shape, units, rate, kind, bias, data):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    fields = f"num_output: {units} axis: {axis} drop_rate: {rate} bias_term: {bias} {kind}"
    net = make_net(shape, per_node_layer(fields, mask_top=True))
    assert net.blobs["fc"].data.shape == (*shape[:axis], units)
    check_against_einsum(net)


@pytest.mark.parametrize("kind", [*KINDS, LOCAL])
def test_the_second_top_changes_nothing(device, kind):
    (y, _, gradients), (other_y, _, others) = (
        seeded_pass(make_net((20, 50), per_node_layer(f"num_output: 40 {kind}", mask_top=top)))
        for top in (False, True)
    )
    for ours, theirs in zip([y, *gradients], [other_y, *others], strict=True):
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize("stir", STIRS)
@pytest.mark.parametrize(("inputs", "units"), [(700, 100), (20, 600)])
def test_results_do_not_depend_on_threads(stir, inputs, units):
    net = make_net((40, inputs), per_node_layer(f"num_output: {units} stir_type: {stir}"))
    results = []
    for threads in (1, 2, 5):
        caffe.set_threads(threads)
        y, _, (dx, dweights, _) = seeded_pass(net)
        results.append(np.concatenate([y.ravel(), dx.ravel(), dweights.ravel()]))
    assert_array_equal(results[1], results[0])
    assert_array_equal(results[2], results[0])


def test_a_mask_past_the_memory_budget_is_drawn_again(device):
    # 46 MB of bits. y is linear in x and in W, so each gradient must give back <y, dy>.
    net = make_net((700, 4096), per_node_layer("num_output: 128 bias_term: false drop_rate: 0.5"))
    y = seeded_forward(net).astype(np.float64)
    net.blobs["fc"].diff[...] = y
    net.backward()
    x, weights = net.blobs["x"], net.params["fc"][0]
    assert_close((x.data * x.diff).sum(axis=1), (y * y).sum(axis=1))
    assert_close((weights.data * weights.diff).sum(axis=1), (y * y).sum(axis=0))


@pytest.mark.parametrize("kind", [*KINDS, LOCAL])
def test_gradients_accumulate(device, kind):
    net = make_net((20, 30), per_node_layer(f"num_output: 9 {kind}"))
    _, _, (dx, dweights, dbias) = seeded_pass(net)
    net.backward()
    assert_array_equal(net.blobs["x"].diff, dx)
    assert_close(net.params["fc"][0].diff, 2 * dweights)
    assert_close(net.params["fc"][1].diff, 2 * dbias)


@pytest.mark.parametrize("kind", [*KINDS, LOCAL])
def test_follows_a_new_batch_size(device, kind):
    layer = per_node_layer(f"num_output: 40 {kind}")
    net = make_net((3, 30), layer)
    seeded_pass(net)
    for batch in (50, 1):
        fresh = make_net((batch, 30), layer)
        net.blobs["x"].reshape(batch, 30)
        net.blobs["x"].data[...] = fresh.blobs["x"].data
        for ours, theirs in zip(net.params["fc"], fresh.params["fc"], strict=True):
            ours.data[...] = theirs.data
        assert_array_equal(seeded_pass(net)[2][1], seeded_pass(fresh)[2][1])


@pytest.mark.parametrize(
    ("fields", "phase"),
    [("drop_rate: 0", caffe.TRAIN), ("", caffe.TEST), (LOCAL, caffe.TEST)],
)
def test_is_exactly_inner_product_when_it_does_not_sample(device, fields, phase):
    layer = per_node_layer(f"num_output: 9 {fields}", mask_top=True)
    net = make_net((5, 30), layer, phase=phase)
    y, _, gradients = seeded_pass(net)
    dense_y, _, dense = seeded_pass(make_net((5, 30), inner_product_layer("num_output: 9")))
    for ours, theirs in zip([y, *gradients], [dense_y, *dense], strict=True):
        assert_array_equal(ours, theirs)
    assert_array_equal(net.blobs["fc_mask"].data, np.ones((5, 9, 30)))


def test_sample_at_test_samples_as_training_does(device):
    layer = per_node_layer("num_output: 9 sample_at_test: true")
    train, test = (make_net((5, 30), layer, phase=phase) for phase in (caffe.TRAIN, caffe.TEST))
    assert_array_equal(seeded_forward(test), seeded_forward(train))
    assert not np.array_equal(seeded_forward(test, 2), seeded_forward(test, 3))


def test_local_reparameterization_matches_the_reference(device, simd_target):
    net = make_net((19, 2, 3, 7), per_node_layer(f"num_output: 45 drop_rate: 0.25 {LOCAL}"))
    net.blobs["x"].data[3] = 0
    y, _, gradients = seeded_pass(net)
    x, (weights, bias) = net.blobs["x"].data.reshape(19, -1), net.params["fc"]
    assert_close(
        y, reference.local_reparameterization(keys(1)[0], 0.25, x, weights.data, bias.data)
    )
    assert all(np.isfinite(gradient).all() for gradient in gradients)


def test_local_reparameterization_keeps_distribution_and_expected_gradient(device):
    samples, results = 40_000, []
    for kind in ("stir_type: GAUSSIAN", LOCAL):
        net = make_net((samples, 6), per_node_layer(f"num_output: 4 drop_rate: 0.4 {kind}"))
        net.blobs["x"].data[...] = net.blobs["x"].data[0]
        y = seeded_forward(net)
        net.blobs["fc"].diff[...] = y / samples  # the mean of y^2 / 2, which the variance affects
        net.backward()
        dx, dweights = net.blobs["x"].diff.sum(axis=0), net.params["fc"][0].diff.copy()
        results.append([y.mean(axis=0), y.std(axis=0), dx, dweights])
    for ours, theirs in zip(*results, strict=True):
        assert_close(ours, theirs, tolerance=0.025)


def test_weights_start_glorot_uniform():
    text = input_layer((1, 300))
    net = caffe.Net.from_string(text + per_node_layer("num_output: 100"), caffe.TRAIN)
    weights, limit = net.params["fc"][0].data, np.sqrt(6 / 400)
    assert np.abs(weights).max() == pytest.approx(limit, rel=0.01)
    assert weights.std() == pytest.approx(limit / np.sqrt(3), rel=0.02)
    assert not net.params["fc"][1].data.any()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("", r"num_output is 0; it must be in \[1, "),
        ("num_output: 2 drop_rate: 1", r"drop_rate is 1; it must be in \[0, 1\)"),
        ("num_output: 2 drop_rate: -0.5", "drop_rate is -0.5"),
        ("num_output: 2 drop_rate: nan", "drop_rate is nan"),
        ("num_output: 2 axis: 3", "axis 3"),
        ('num_output: 2 drop_rate: 0.1 schedule: "0.1"', "drop_rate and schedule are both given"),
        ('num_output: 2 fixed_mask: true schedule: "0.1"', "schedule cannot be used with fixed"),
        ("num_output: 2 fixed_mask: true sample_at_test: true", "sample_at_test cannot be used"),
        (f"num_output: 2 fixed_mask: true {LOCAL}", "local_reparameterization cannot be used"),
        ("num_output: 2 local_reparameterization: true", "needs stir_type: GAUSSIAN"),
        (f"num_output: 2 axis: 2 {LOCAL}", "needs 2-D input"),
    ],
)
def test_bad_parameters_name_the_layer(fields, message):
    with pytest.raises(caffe.Error, match=f"culprit.*{message}"):
        make_net((4, 3, 2), per_node_layer(fields, name="culprit"))


def test_in_place_is_refused():
    with pytest.raises(caffe.Error, match="in place"):
        make_net((4, 2), per_node_layer("num_output: 2").replace('top: "fc"', 'top: "x"'))

"""Under every algorithm, zeros stay exact and a wild value stays where it is seen."""

from dataclasses import replace

import caffe
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.convolutions import ALGORITHMS, Convolution, forced

CASES = {
    "spectral": Convolution((3, 64, 20, 20), 64, (5, 5), (2, 2)),
    "winograd": Convolution((3, 20, 18, 21), 20, (3, 3), (1, 1)),
    "unfolded": Convolution((3, 20, 18, 21), 20, (3, 3), (1, 1)),
    "gathered": Convolution((3, 20, 18, 21), 20, (3, 3), (1, 1)),
    "onednn": Convolution((3, 20, 18, 21), 20, (3, 3), (1, 1)),
}
each_algorithm = pytest.mark.parametrize("name", ALGORITHMS)


def passes(case, x, dy):
    """The output and the gradients of the input and the weights."""
    made = case.net()
    made.params["it"][0].diff[...] = 0
    y = made.forward(x=x)["y"].copy()
    return y, made.backward(y=dy)["x"], made.params["it"][0].diff


def normal(case, seed):
    generator = np.random.default_rng(seed)
    top = case.net().blobs["y"].data.shape
    return [generator.standard_normal(shape, np.float32) for shape in (case.shape, top)]


def patch(values, rows, columns):
    kept = np.zeros_like(values)
    kept[..., rows, columns] = values[..., rows, columns]
    return kept


@each_algorithm
@pytest.mark.parametrize("bias", [False, True])
def test_an_output_of_zeros_is_exactly_its_bias(simd_target, name, bias):
    case = replace(CASES[name], bias=bias)
    x, dy = (patch(values, slice(7, 10), slice(6, 9)) for values in normal(case, 0))
    with forced(name):
        ours = passes(case, x, dy)
    y, dx, _ = passes(replace(case, engine="CAFFE"), x, dy)
    outside = ~dx.any(axis=1, keepdims=True)
    assert outside.mean() > 0.8
    np.testing.assert_array_equal(ours[0] * outside, y * outside)
    np.testing.assert_array_equal(ours[1] == 0, dx == 0)


@each_algorithm
def test_a_weight_that_meets_only_zeros_has_no_gradient(name):
    case = CASES[name]
    x, dy = normal(case, 0)
    x, dy = patch(x, slice(0, 4), slice(None)), patch(dy, slice(4, 8), slice(None))
    with forced(name, only=False):
        ours = passes(case, x, dy)[2]
    exact = passes(replace(case, engine="CAFFE"), x, dy)[2]
    assert 0 < np.mean(exact == 0) < 1
    np.testing.assert_array_equal(ours == 0, exact == 0)


@each_algorithm
@settings(max_examples=20)
@given(
    value=st.sampled_from([1e2, 5e2, 1e3, 3e3, 1e4, 3e4, 1e5, 1e6, 1e8, -1e30, np.inf, np.nan]),
    scale=st.sampled_from([1, 1, 1e-12]),
    in_gradient=st.booleans(),
    sparse=st.booleans(),
    seed=st.integers(0, 99),
)
def test_a_wild_value_reaches_only_what_sees_it(name, value, scale, in_gradient, sparse, seed):
    case = replace(CASES[name], bias=False)
    stock = replace(case, engine="CAFFE")
    operands = [
        scale * np.maximum(each, 1 if sparse else -9) - scale * sparse
        for each in normal(case, seed)
    ]
    calm = passes(stock, *operands)
    wild = operands[in_gradient]
    place = tuple(np.random.default_rng(seed).integers(wild.shape))
    wild[place] = np.nan
    unseen = [~np.isnan(result) for result in passes(stock, *operands)]
    wild[place] = value * scale
    with forced(name, only=False):
        results = passes(case, *operands)
    for ours, expected, clear in zip(results, calm, unseen, strict=True):
        assert np.abs(ours - expected)[clear].max() <= 1e-3 * expected.std(dtype=float)


def test_only_the_wild_image_leaves_the_fast_algorithm():
    case = CASES["spectral"]
    x, dy = normal(case, 0)
    x[1, 0, 0, 0] = 1e8
    caffe.convolution_counts()
    caffe.set_convolution_algorithm("spectral")
    try:
        passes(case, x, dy)
    finally:
        caffe.set_convolution_algorithm("auto")
    assert caffe.convolution_counts() == {"spectral": 4, "unfolded": 2}

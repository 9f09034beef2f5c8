import caffe
import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from torch.nn import functional

from support.torch_passes import assert_matches_torch, one_layer

SHAPES = [(1, 1), (7, 37), (3, 5, 7, 3), (9, 11, 19, 23)]


@settings(max_examples=15)
@given(
    st.integers(1, 140), st.integers(1, 90), st.integers(1, 90), st.booleans(), st.integers(1, 3)
)
@example(70, 2100, 35, False, 2)
@example(1100, 33, 17, False, 2)
@example(300, 512, 1024, False, 2)  # Rows that lie 2 kB apart, in more than one slab.
@example(70, 512, 1024, True, 1)
def test_inner_product(simd_target, batch, size, units, transpose, threads):
    caffe.set_threads(threads)
    param = f"inner_product_param {{ num_output: {units} transpose: {transpose} }}"
    made = one_layer("InnerProduct", (batch, size), param)
    assert_matches_torch(made, lambda x, w, bias: x @ (w if transpose else w.T) + bias)


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_relu(simd_target, shape, in_place):
    for slope in (0, 0.33):
        made = one_layer("ReLU", shape, f"relu_param {{ negative_slope: {slope} }}", in_place)
        assert_matches_torch(made, lambda x, slope=slope: functional.leaky_relu(x, slope))


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_prelu(simd_target, shape, in_place):
    for shared in (False, True):
        made = one_layer("PReLU", shape, f"prelu_param {{ channel_shared: {shared} }}", in_place)
        assert_matches_torch(made, functional.prelu)


def test_relu_keeps_nan_and_gives_no_negative_zero(simd_target):
    made = one_layer("ReLU", (4,), "")
    made.blobs["x"].data[...] = [np.nan, -1, np.inf, 0]
    output = made.forward()["y"]
    assert_array_equal(output, [np.nan, 0, np.inf, 0])
    assert not np.signbit(output[1])


@pytest.mark.parametrize("shape", SHAPES)
def test_softmax(shape):
    assert_matches_torch(one_layer("Softmax", shape, "", scale=50), lambda x: torch.softmax(x, 1))


def test_softmax_spreads_nan_over_its_sample_only():
    made = one_layer("Softmax", (2, 3), "")
    made.blobs["x"].data[...] = [[0, np.nan, 1], [0, -np.inf, 0]]
    assert_array_equal(made.forward()["y"], [[np.nan] * 3, [0.5, 0, 0.5]])

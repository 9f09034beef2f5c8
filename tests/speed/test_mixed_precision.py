"""`precision: MIXED` on the CPU. The oracle is double precision on rounded factors."""

from dataclasses import replace

import caffe
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from torch.nn import functional

from support.convolutions import Convolution, convolutions, forced
from support.torch_passes import assert_all_close, caffe_pass, one_layer, top_diff

MIXED = " precision: MIXED"
POINTWISE = Convolution((4, 192, 8, 8), 160, (1, 1))
needs_bfloat16 = pytest.mark.skipif(not caffe.has_bfloat16(), reason="the CPU has no bfloat16")


def dense(extra="", transpose=False, batch=200):
    param = f"inner_product_param {{ num_output: 190 transpose: {transpose} }}"
    return one_layer("InnerProduct", (batch, 211), param + extra)


def rounded(values):
    return torch.tensor(values).bfloat16().double()


def rounded_pass(made, function):
    """The output, and the gradients of the input and the weights."""
    weights, *bias = made.params["it"]
    x, w = (rounded(blob.data).requires_grad_() for blob in (made.blobs["x"], weights))
    y = function(x, w, *(torch.tensor(blob.data).double() for blob in bias))
    y.backward(rounded(top_diff(y.shape)))
    return [y.detach().numpy(), x.grad.numpy(), w.grad.numpy() + weights.diff]


@needs_bfloat16
@settings(max_examples=30)
@given(convolutions(most_stride=3, most_dilation=2, most_groups=4), st.integers(1, 3))
def test_a_convolution_rounds_its_factors_and_nothing_else(case, threads):
    made = case.net(MIXED)
    expected = rounded_pass(made, case)
    caffe.set_threads(threads)
    with forced("bfloat16"):
        ours = caffe_pass(made)
    assert_all_close(ours[:3], expected)
    assert_all_close(ours[3:], caffe_pass(case.net())[3:], tolerance=0.02)


@needs_bfloat16
@pytest.mark.parametrize("transpose", [False, True])
def test_a_dense_layer_rounds_its_factors_and_nothing_else(transpose):
    made = dense(MIXED, transpose)
    expected = rounded_pass(made, lambda x, w, b: functional.linear(x, w.T if transpose else w, b))
    *ours, bias = caffe_pass(made)
    assert_all_close(ours, expected)
    assert_array_equal(bias, caffe_pass(dense("", transpose))[3])


@needs_bfloat16
def test_it_is_chosen_where_it_pays_and_only_if_asked_for():
    def chosen(case, extra):
        caffe.convolution_counts()
        caffe_pass(case.net(extra))
        return set(caffe.convolution_counts())

    assert chosen(POINTWISE, MIXED) == {"bfloat16"}
    assert "bfloat16" not in chosen(POINTWISE, "")
    assert "bfloat16" not in chosen(replace(POINTWISE, shape=(4, 3, 8, 8)), MIXED)


@needs_bfloat16
def test_zeros_stay_exact_and_a_nan_stays_where_it_is_seen():
    made = Convolution((3, 19, 9, 9), 21, (3, 3), (1, 1)).net(MIXED)
    made.blobs["x"].data[0], made.blobs["x"].data[1, 0, 0, 0] = 0, np.nan
    with forced("bfloat16"):
        y = made.forward()["y"]
    assert (y[0] == made.params["it"][1].data[:, None, None]).all()
    assert np.isnan(y[1, :, :2, :2]).all() and np.isnan(y).sum() == 21 * 4


@pytest.mark.parametrize("make", [POINTWISE.net, dense], ids=["Convolution", "InnerProduct"])
def test_it_changes_results_only_with_bfloat16_and_only_in_its_own_layer(make):
    plain, mixed, after = (caffe_pass(make(extra)) for extra in ("", MIXED, ""))
    assert np.array_equal(mixed[0], plain[0]) != caffe.has_bfloat16()
    assert_all_close(mixed, plain, tolerance=0.02)
    for again, before in zip(after, plain, strict=True):
        assert_array_equal(again, before)

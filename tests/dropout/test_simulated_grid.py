"""The CUDA kernels' and launchers' own code, run on the host."""

import math

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from rankcaffe.reference import dropout as reference
from rankcaffe.torch.binding import DenseCall
from support.dropout_nets import assert_close
from support.gpu.kernels import address
from support.gpu.simulation import fenced, in_both_orders, simulated

KEY = 0xFEDCBA9876543210
DTYPES = [np.float32, np.float64]
STIRS = ["DROP", "GAUSSIAN"]


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    return simulated("dropout", tmp_path_factory.mktemp("simulated"))


def normals(dtype, *shapes):
    random = np.random.default_rng(0)
    return [fenced(random.normal(size=shape), dtype) for shape in shapes]


def unwritten(shape, dtype):
    return fenced(np.full(shape, np.nan), dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("count", [1, 31, 33, 1023, 1024, 1025, 9001])
def test_dropout_in_place(kernels, dtype, count):
    (x,) = normals(dtype, count)

    def run():
        y = fenced(x, dtype)
        kernels.run("dropout", dtype == np.float64, KEY, 0.3, count, y, y)
        return [y]

    (y,) = in_both_orders(kernels, run)
    assert_array_equal(y, x * reference.dropout_mask(KEY, 0.3, (count,)).astype(dtype))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("stir", STIRS)
@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 64, 130), (2, 75, 9)])
def test_apply_mask(kernels, dtype, stir, shape):
    problem = DenseCall(KEY, 0.3, stir == "GAUSSIAN", dtype == np.float64, shape[0], 1, *shape[1:])
    x, before = normals(dtype, shape, shape)

    def run():
        mask, total = unwritten(shape, dtype), fenced(before, dtype)
        kernels.run("apply_mask", problem, False, None, mask)
        kernels.run("apply_mask", problem, True, x, total)
        return mask, total

    mask, total = in_both_orders(kernels, run)
    expected = reference.per_node_mask(KEY, 0.3, stir, shape)
    assert_close(mask, expected, 1e-6)
    assert_close(total, before + x * expected, 1e-6)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("stir", STIRS)
@settings(max_examples=20)
@given(
    shape=st.tuples(st.integers(1, 12), st.integers(1, 4), st.integers(1, 170), st.integers(1, 90)),
    kept_share=st.sampled_from([0, 0.5, 1]),
    has_bias=st.booleans(),
)
@example(shape=(40, 1, 160, 64), kept_share=1, has_bias=True)
@example(shape=(2, 19, 33, 530), kept_share=0.5, has_bias=True)
@example(shape=(37, 2, 64, 256), kept_share=1, has_bias=False)
def test_products(kernels, dtype, stir, shape, kept_share, has_bias):
    samples, steps, units, inputs = shape
    x, weights, bias, dy, before = normals(
        dtype, (samples, steps, inputs), (units, inputs), units, shape[:3], (units, inputs)
    )
    groups = int(math.ceil(units / 32) * kept_share) if stir == "DROP" else 0

    def run():
        kept = fenced(np.zeros((groups, samples, kernels.row_words(inputs))), np.uint32)
        kind = (stir == "GAUSSIAN", dtype == np.float64)
        problem = DenseCall(KEY, 0.3, *kind, *shape, address(kept), groups)
        y, dx = unwritten(dy.shape, dtype), unwritten(x.shape, dtype)
        dweights, dbias = fenced(before, dtype), fenced(bias, dtype)
        kernels.run("dense_forward", problem, x, weights, bias if has_bias else None, y)
        kernels.run("dense_backward", problem, x, weights, dy, dx, None, None)
        kernels.run("dense_backward", problem, x, weights, dy, None, dweights, dbias)
        return y, dx, dweights, dbias

    y, dx, dweights, dbias = in_both_orders(kernels, run)
    mask = reference.per_node_mask(KEY, 0.3, stir, (samples, units, inputs))
    expected_dx, expected_dweights, _ = reference.per_node_drop_gradients(x, weights, mask, dy)
    tolerance = 1e-12 if (stir, dtype) == ("DROP", np.float64) else 1e-5
    assert_close(y, reference.per_node_drop(x, weights, bias * has_bias, mask), tolerance)
    assert_close(dx, expected_dx, tolerance)
    assert_close(dweights, before + expected_dweights, tolerance)
    assert_close(dbias, bias + dy.sum((0, 1)), tolerance)


@pytest.mark.parametrize("dtype", DTYPES)
def test_local_noise(kernels, dtype):
    variance, y = (fenced([row] * 50, dtype) for row in ([4, 0, 9], [1, 1, 1]))
    slope = unwritten(y.shape, dtype)
    call = DenseCall(KEY, 0.3, True, dtype == np.float64, 50, 1, 3)
    kernels.run("add_local_noise", call, variance, slope, y)
    noise = reference.gaussian_mask(KEY, 0.3, 1, 50, 3)[0] - 1
    assert_close(y, 1 + noise * [2, 0, 3], 1e-6)
    assert_array_equal(y[:, 1], 1)
    assert_close(slope, noise * [1 / 2, 0, 1 / 3], 1e-6)


def test_the_simulation_refuses_the_default_stream(kernels):
    with pytest.raises(RuntimeError, match="ignored the caller's stream"):
        kernels.call("dropout", 0, False, KEY, 0.3, 0, None, None)

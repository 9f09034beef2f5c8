"""The GPU kernels of a training step, run on the host, against PyTorch in double precision."""

import ctypes
import struct

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.nn import functional

from support.gpu.kernels import address
from support.gpu.simulation import fenced, in_both_orders, simulated

quickly = settings(max_examples=12)
shapes = st.tuples(st.integers(1, 9), st.integers(1, 5), st.integers(1, 1200))
slopes = st.sampled_from([0, 0.25, 1])


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    """Calls a function of step_exports.cu on copies of the arrays, and returns those."""
    kernels = simulated("step", tmp_path_factory.mktemp("simulated"))

    def once(name, arguments):
        given = [fenced(a, np.float32) if isinstance(a, np.ndarray) else a for a in arguments]
        plain = (ctypes.c_void_p(address(a)) if isinstance(a, np.ndarray) else a for a in given)
        getattr(kernels.library, name)(*plain)
        return [each for each in given if isinstance(each, np.ndarray)]

    return lambda name, *arguments: in_both_orders(kernels, lambda: once(name, arguments))


def normals(*sizes):
    random = np.random.default_rng(0)
    return [random.normal(size=size).astype(np.float32).astype(float) for size in sizes]


def unwritten(shape):
    return np.full(shape, np.nan)


def check(found, function, arrays, dy, tolerance=2e-5):
    """`found` is the function's result, and then its gradient by each array."""
    leaves = [torch.tensor(array, requires_grad=True) for array in arrays]
    y = function(*leaves)
    expected = [y.detach(), *torch.autograd.grad(y, leaves, torch.tensor(dy))]
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(
            ours, theirs, 0, tolerance * (1 + float(theirs.abs().max())), False
        )


@quickly
@given(shapes, slopes)
@example((1100, 1, 1000), 0)
def test_bias_and_relu(call, shape, slope):
    x, dy, bias = normals(shape, shape, (shape[1], 1))
    _, y, dx, diff = call(
        "bias", struct.pack("3if", *shape, slope), bias, x, dy, np.ones_like(bias)
    )
    check([y, dx, diff - 1], lambda x, b: functional.leaky_relu(x + b, slope), [x, bias], dy)


@quickly
@given(shapes.filter(lambda shape: shape[0] * shape[2] > 3), slopes)
def test_batch_norm_scale_and_relu(call, shape, slope):
    rows = 3, shape[1]
    x, dy, weights = normals(shape, shape, (2, shape[1]))
    x = (x + 30).astype(np.float32).astype(float)
    arrays = unwritten(rows), np.ones(rows), weights, x, unwritten(shape), dy, np.ones_like(weights)
    _, sums, _, _, y, dx, diffs = call("batch_norm", struct.pack("3if", *shape, slope), *arrays)

    def chain(x, weights):
        return functional.leaky_relu(functional.batch_norm(x, None, None, *weights, True), slope)

    check([y, dx, diffs - 1], chain, [x, weights], dy, 1e-4)
    np.testing.assert_allclose(sums[:2] - 0.9, [x.mean((0, 2)), x.var((0, 2), ddof=1)], 1e-4)
    assert sums[2, 0] == np.float32(1.9)


def test_equal_values_have_exactly_their_mean(call):
    shape, x = (7, 1, 999), np.full((7, 1, 999), 0.1)
    arrays = unwritten(3), np.ones(3), np.array([1, 0]), x, unwritten(shape), x, np.ones(2)
    assert not call("batch_norm", struct.pack("3if", *shape, 1), *arrays)[4].any()


@quickly
@given(
    st.tuples(*[st.integers(1, most) for most in (3, 4, 70, 70)]),
    st.sampled_from([1, 3, 9, 13]),
    st.sampled_from([0.75, 0.5]),
)
@example((1, 2, 65, 64), 9, 0.75)
@example((1, 2, 64, 64), 13, 0.5)
def test_lrn(call, shape, size, beta):
    x, dy = normals(shape, shape)
    fields = struct.pack("4i?i3f", *shape, True, size, 1, 2 / size**2, beta)
    _, y, _, dx = call("lrn", fields, x, unwritten(shape), dy, unwritten(shape))

    def normalised(x):
        squares = functional.pad(x * x, [size // 2] * 4)
        return x * (1 + 2 * functional.avg_pool2d(squares, size, 1)) ** -beta

    check([y, dx], normalised, [x], dy)


@pytest.mark.parametrize("shape", [(1, 1, 1), (9, 10, 1), (5, 1000, 1), (3, 21, 70)])
def test_softmax(call, shape):
    (x,) = normals(shape)
    (y,) = call("softmax", *shape, 64 * x)
    np.testing.assert_allclose(y, torch.tensor(64 * x).softmax(1), 1e-4, 1e-30)


@pytest.mark.parametrize("shape", [(1, 1), (128, 10), (700, 13)])
@pytest.mark.parametrize("power", [1, 2])
def test_hinge(call, shape, power):
    (x,), labels = normals(shape), np.arange(shape[0]) % shape[1]
    *_, loss, dx = call("hinge", *shape, power - 1, x, labels, unwritten(()), unwritten(shape))
    signs = 2 * functional.one_hot(torch.tensor(labels), shape[1]) - 1
    check([loss, dx], lambda x: ((1 - signs * x).relu() ** power).sum() / len(x), [x], 1.0)


@pytest.mark.parametrize("count", [1, 1024, 2500])
def test_weighted_sum(call, count):
    a, b, dy = normals(count, count, count)
    da, db, y, _ = call("difference", count, a, b, unwritten(count), dy)
    check([y, da, db], lambda a, b: (a - 2 * b).relu(), [a, b], dy)


@quickly
@given(st.lists(st.integers(0, 2100), min_size=1).filter(any))
@example([3, 0, 1025] * 70)
def test_one_launch_updates_and_one_clears_many_blobs(call, counts):
    weights, diff, first, root = normals(*[sum(counts)] * 4)
    table = struct.pack(f"{len(counts)}i", *counts)
    found = call("adam", len(counts), table, weights, diff, first, root**2)
    gradient = diff + 0.1 * weights
    first, second = 0.9 * first + 0.1 * gradient, 0.99 * root**2 + 0.01 * gradient**2
    expected = [weights - 0.01 * first / (np.sqrt(second) + 1e-3), 0 * diff, first, second]
    np.testing.assert_allclose(found, expected, 1e-5, 1e-5)

"""The kernels on an emulated aarch64, against NumPy and PyTorch. The stage `arm` runs this file."""

import math
import os
import shlex
import struct
import subprocess
from random import Random

import numpy as np
import pytest
import torch
from torch.nn import functional

from rankcaffe.reference import dropout as reference
from rankcaffe.reference.pooling import METHODS
from support.pooling_cases import KEY, check, draw_pooling, draw_problem
from support.torch_passes import assert_all_close

DRIVER = shlex.split(os.environ["RANKCAFFE_ARM_DRIVER"])
TARGETS = subprocess.check_output(DRIVER, text=True).split()


@pytest.fixture(params=TARGETS)
def kernel(request):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*DRIVER, request.param], **pipes) as driver:

        def count():
            return struct.unpack("<Q", driver.stdout.read(8))[0]

        def call(words, *arrays):
            driver.stdin.write(f"{' '.join(map(str, words))}\n".encode())
            for array in arrays:
                driver.stdin.write(struct.pack("<Q", array.size) + array.astype("<f4").tobytes())
            driver.stdin.flush()
            return [np.frombuffer(driver.stdout.read(4 * count()), "<f4") for _ in range(count())]

        yield call
    assert driver.returncode == 0


def normal(*shapes):
    random = np.random.default_rng(0)
    return [random.standard_normal(shape, np.float32) for shape in shapes]


def assert_same(actual, expected):
    assert_all_close(actual, [np.ravel(array) for array in expected], 2e-5)


def assert_like_torch(kernel, words, function, *shapes):
    arrays = normal(*shapes)
    leaves = [torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in arrays]
    y = function(*leaves)
    dy = np.random.default_rng(1).standard_normal(tuple(y.shape), np.float32)
    y.backward(torch.tensor(dy))
    assert_same(kernel(words, *arrays, dy), [y.detach(), *(leaf.grad for leaf in leaves)])


def test_neon_is_chosen():
    assert TARGETS[0].startswith("NEON")


@pytest.mark.parametrize("method", METHODS)
def test_pooling(kernel, method):
    def run(problem, x, dy):
        pooling, size = problem.pooling, x.shape[2:]
        axes = size, pooling.kernel or size, pooling.stride, pooling.pad, dy.shape[2:]
        rows, columns = zip(*axes, strict=True)
        words = ["pool", math.prod(x.shape[:2]), *rows, *columns, METHODS.index(method)]
        words += [int(problem.train), pooling.select_num, pooling.p_a]
        y, dx = kernel([*words, int(pooling.normalize_weights), KEY], x, dy)
        return y.reshape(dy.shape), dx.reshape(x.shape)

    choose = Random(method).choice
    for window in 4 * [(2, 2), (3, 3), (2, 3), (5, 5), (7, 4), (11, 12), None]:
        pooling = draw_pooling(choose, method, window, (1, 2, 2, 3))
        check(draw_problem(choose, pooling, (12, 24), (1, 3, 4, 9)), run)


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.937])
def test_dropout(kernel, rate):
    (x,) = normal(5003)
    expected = x * reference.dropout_mask(KEY, rate, x.shape)
    assert_same(kernel(["dropout", KEY, rate], x), [expected])


@pytest.mark.parametrize(("stir", "kept_groups"), [("DROP", 0), ("DROP", 2), ("GAUSSIAN", 0)])
@pytest.mark.parametrize("shape", [(9, 1, 70, 131), (3, 2, 33, 5)])
def test_per_node_drop(kernel, stir, kept_groups, shape):
    samples, steps, units, inputs = shape
    arrays = normal((samples, steps, inputs), (units, inputs), units, (samples, steps, units))
    x, weights, bias, dy = arrays
    mask = reference.per_node_mask(KEY, 0.3, stir, (samples, units, inputs))
    y = reference.per_node_drop(x, weights, bias, mask)
    dx, dweights, _ = reference.per_node_drop_gradients(x, weights, mask, dy)
    assert_same(kernel(["dense", KEY, 0.3, stir, *shape, kept_groups], *arrays), [y, dx, dweights])


@pytest.mark.parametrize(
    ("algorithm", "size", "stride", "groups"),
    [
        ("spectral", 5, 1, 1),
        ("winograd", 3, 1, 1),
        ("unfolded", 3, 1, 1),
        ("unfolded", 1, 1, 1),
        ("subsampled", 1, 2, 1),
        ("depthwise", 3, 1, 18),
        ("depthwise", 5, 2, 18),
        ("onednn", 3, 2, 2),
    ],
)
def test_convolution(kernel, algorithm, size, stride, groups):
    window = size, stride, size // 2
    assert_like_torch(
        kernel,
        ["convolve", algorithm, 3, groups, 18, 18, 13, *window, 18, *window],
        lambda *leaves: functional.conv2d(*leaves, stride, size // 2, groups=groups),
        *((3, 18, 13, 18), (18, 18 // groups, size, size), 18),
    )


def test_product(kernel):
    a, b = normal((7, 131), (37, 131))
    assert_same(kernel(["product", 7, 37, 131], a, b), [a.astype(float) @ b.T])


def test_batch_norm(kernel):
    def layers(x, gamma, beta):
        return functional.batch_norm(x, None, None, gamma, beta, training=True).relu()

    assert_like_torch(kernel, ["batch_norm", 4, 5], layers, (4, 5, 7, 9), 5, 5)


def test_lrn(kernel):
    shape = 2, 11, 5, 7
    assert_like_torch(
        kernel,
        ["lrn", *shape, 5, 2, 0.5 / 5, 0.75],
        lambda x: functional.local_response_norm(x, 5, alpha=0.5, beta=0.75, k=2),
        shape,
    )


@pytest.mark.parametrize("shape", [(6, 37, 1), (2, 10, 23)])
def test_softmax(kernel, shape):
    (x,) = normal(shape)
    assert_same(kernel(["softmax", *shape], x), [torch.tensor(x).double().softmax(1)])


@pytest.mark.parametrize(
    ("kind", "function"),
    [*enumerate([torch.sigmoid, torch.tanh, functional.elu, functional.silu, torch.abs])],
)
def test_activations(kernel, kind, function):
    assert_like_torch(kernel, ["curve", kind], function, 1003)

"""The CUDA pooling kernels' and launchers' own code, run on the host."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rankcaffe.reference.pooling import METHODS, SAMPLED_METHODS, Pooling, pool
from rankcaffe.torch import binding, pooling_ops
from support.gpu.pooling import GpuPooling
from support.gpu.simulation import fenced, in_both_orders, simulated
from support.pooling_cases import KEY, Problem, check
from support.pooling_nets import problems, run_layer
from support.torch_modules import both_passes, pooling_module, with_key

precisions = st.sampled_from([np.float32, np.float32, np.float64])


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    return simulated("pooling", tmp_path_factory.mktemp("simulated"))


def run_kernels(kernels, dtype, problem, x, output_diff):
    def run():
        layer = GpuPooling(kernels, fenced, problem.pooling, x.astype(dtype), problem.train, KEY)
        y = layer.forward().copy()
        layer.y[...] = np.nan
        layer.workspace[...] = 0xFF
        return y, layer.backward(fenced(np.broadcast_to(output_diff, y.shape), dtype))

    return in_both_orders(kernels, run)


def check_kernels(kernels, problem, dtype=np.float32):
    check(problem, partial(run_kernels, kernels, dtype), 2e-5 if dtype == np.float32 else 1e-11)


@settings(max_examples=400)
@given(problems(planes=(1, 3, 9)), precisions)
def test_small_windows(kernels, problem, dtype):
    check_kernels(kernels, problem, dtype)


@settings(max_examples=60)
@given(problems(kernels=(9, 12, 17), sizes=(12, 26), planes=(1, 2)), precisions)
def test_large_windows(kernels, problem, dtype):
    check_kernels(kernels, problem, dtype)


@settings(max_examples=80)
@given(
    problems(planes=(1, 2)),
    st.sampled_from([(2, 2), (3, 2), (3, 2), (3, 1), (5, 1), (5, 3)]),
    st.tuples(*[st.sampled_from([5, 33, 64, 127, 131])] * 2),
    st.tuples(st.integers(0, 4), st.integers(0, 4)),
)
def test_planes_of_several_tiles(kernels, problem, window, size, pad):
    kernel, stride = window
    pad = tuple(p % kernel for p in pad)
    pooling = replace(problem.pooling, kernel=(kernel, kernel), stride=(stride, stride), pad=pad)
    check_kernels(kernels, replace(problem, pooling=pooling, shape=(*problem.shape[:2], *size)))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kernel", [2, 3])
def test_tiles_of_many_planes(kernels, method, kernel):
    problem = Problem(Pooling(method, (kernel, kernel), (2, 2)), (3, 99, 4, 4), values="special")
    check_kernels(kernels, problem)


def test_a_plane_sorted_in_two_chunks(kernels):
    check_kernels(kernels, Problem(Pooling("RANKWEIGHTING", (11, 11), p_a=0.1), (1, 2, 145, 145)))


@pytest.mark.parametrize("method", SAMPLED_METHODS)
@pytest.mark.parametrize(("kernel", "stride"), [(3, 2), (3, 1), (5, 2), (64, 8)])
def test_draws_equal_the_cpu_layer(kernels, method, kernel, stride):
    pooling = Pooling(method, (kernel, kernel), (stride, stride), (1, 1))
    problem = Problem(pooling, (1, 4, 100, 100))
    ours = run_kernels(kernels, np.float32, problem, problem.input(), 1)
    for actual, expected in zip(ours, run_layer(problem, problem.input(), 1), strict=True):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("kernel", [3, 12])
@pytest.mark.parametrize("method", ["RANKSTOCHASTIC", "RANKWEIGHTING", "VALUEWEIGHTING"])
def test_pytorchs_modules_on_these_kernels(kernels, monkeypatch, request, method, kernel, layout):
    monkeypatch.setitem(binding.BY_DEVICE, "cpu", kernels)
    pooling_ops._plan.cache_clear()
    request.addfinalizer(pooling_ops._plan.cache_clear)

    def run(problem, x, output_diff):
        x = torch.tensor(x).contiguous(memory_format=layout)
        with with_key(KEY):
            results = both_passes(pooling_module(problem.pooling), x, output_diff)
        assert all(result.is_contiguous(memory_format=layout) for result in results)
        return [result.numpy() for result in results]

    check(Problem(Pooling(method, (kernel, kernel), (2, 2), (1, 1), "FLOOR"), (2, 3, 15, 16)), run)


def test_a_library_without_a_layer_says_so(kernels):
    with pytest.raises(RuntimeError, match="built without this layer"):
        kernels.row_words(1)


@settings(max_examples=60)
@given(problems(planes=(1, 3)))
def test_max_mask(kernels, problem):
    pooling = replace(problem.pooling, method="MAX")
    x = np.nan_to_num(problem.input(), posinf=np.inf, neginf=-np.inf)
    layer = GpuPooling(kernels, fenced, pooling, x, True, KEY)
    layer.forward()
    np.testing.assert_array_equal(layer.mask(), pool(x, pooling).mask)
    np.testing.assert_array_equal(layer.picked, layer.mask())


def test_an_index_past_float_precision_is_exact(kernels):
    x = np.zeros((1, 1, 1, 2**24 + 2), np.float32)
    x[..., -1] = 1
    layer = GpuPooling(kernels, fenced, Pooling("MAX", None), x, True, KEY)
    layer.forward()
    assert layer.picked.item() == 2**24 + 1

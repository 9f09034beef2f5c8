"""RankPool2d against Caffe's layer, the reference and nn.MaxPool2d."""

from dataclasses import replace

import caffe
import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from torch import nn

from rankcaffe.reference.pooling import METHODS, Pooling, pool
from rankcaffe.torch import GlobalRankPool2d, RankPool2d, replace_pooling
from support.pooling_cases import KEY, SEED, Problem, check
from support.pooling_nets import fields, problems, run_layer
from support.torch_modules import both_passes, pooling_module, with_key

LAYOUTS = [torch.contiguous_format, torch.channels_last]


@st.composite
def batches(draw, **ranges):
    """Problems that both frameworks take, and give one output shape."""
    problem = draw(problems(planes=(1, 2, 3, 8, 17, 40), **ranges))
    pooling = problem.pooling
    if pooling.kernel:
        pad = tuple(min(p, k // 2) for p, k in zip(pooling.pad, pooling.kernel, strict=True))
        pooling = replace(pooling, pad=pad)
        size, ceil = problem.shape[2:], pooling.round_mode == "CEIL"
        assume(min(pooling.output_size(size)) > 0)
        stock = nn.MaxPool2d(pooling.kernel, pooling.stride, pad, ceil_mode=ceil)
        assume(stock(torch.zeros(1, *size)).shape[1:] == pooling.output_size(size))
    return replace(problem, pooling=pooling, shape=(draw(st.integers(1, 3)), *problem.shape[1:]))


def run_module(problem, x, dy, layout):
    module = pooling_module(problem.pooling).train(problem.train)
    with with_key(KEY):
        y, dx = both_passes(module, torch.tensor(x).contiguous(memory_format=layout), dy)
    return y.numpy(), dx.numpy()


def assert_equals_the_layer(problem):
    x = problem.input()
    shape = (*x.shape[:2], *problem.pooling.output_size(x.shape[2:]))
    dy = np.random.default_rng(1).standard_normal(shape, np.float32)
    expected = run_layer(problem, x, dy)
    for layout in LAYOUTS:
        for ours, theirs in zip(run_module(problem, x, dy, layout), expected, strict=True):
            assert_array_equal(ours, theirs)


@settings(max_examples=120)
@given(batches())
def test_small_windows_equal_the_layer(simd_target, problem):
    assert_equals_the_layer(problem)


@settings(max_examples=60)
@given(batches(kernels=(9, 12, 17), sizes=(12, 30)))
def test_large_windows_equal_the_layer(problem):
    assert_equals_the_layer(problem)


@settings(max_examples=60)
@given(batches(sizes=(40, 90)), st.sampled_from([1, 2, 5]))
def test_bands_of_large_images_equal_the_layer(problem, threads):
    torch.set_num_threads(threads)
    assert_equals_the_layer(problem)


@pytest.mark.parametrize("method", ["EXPSTOCHASTIC", "VALUEWEIGHTING", "RANKWEIGHTING"])
def test_planes_too_large_for_the_lanes_equal_the_layer(method):
    assert_equals_the_layer(Problem(Pooling(method, None), (1, 2, 520, 520)))


@settings(max_examples=60)
@given(batches(), st.sampled_from(LAYOUTS))
def test_double_precision_follows_the_reference(problem, layout):
    check(problem, lambda _, x, dy: run_module(problem, x.astype(np.float64), dy, layout), 1e-11)


@pytest.mark.parametrize("method", METHODS)
def test_double_precision_equals_the_layer(method):
    problem = Problem(Pooling(method, (3, 3), (2, 2), (1, 1), p_a=0.3), (2, 5, 9, 8))
    net = caffe._caffe._DoubleNet(f"""state {{ phase: TRAIN }} force_backward: true
        layer {{ type: "Input" top: "x" input_param {{ shape {{ dim: [2, 5, 9, 8] }} }} }}
        layer {{ type: "Pooling" bottom: "x" top: "y"
                 pooling_param {{ {fields(problem.pooling)} }} }}""")
    x, y, random = net.blob("x"), net.blob("y"), np.random.default_rng(0)
    x.data[...], y.diff[...] = random.normal(size=x.data.shape), random.normal(size=y.data.shape)
    caffe.set_random_seed(SEED)
    net.forward()
    net.backward()
    for layout in LAYOUTS:
        ours = run_module(problem, x.data, y.diff, layout)
        assert_array_equal(ours[0], y.data)
        assert_array_equal(ours[1], x.diff)


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@settings(max_examples=400)
@given(pairs(1, 4), st.none() | pairs(1, 4), pairs(0, 2), pairs(1, 3), st.booleans(), pairs(1, 13))
def test_max_is_max_pool2d(kernel, stride, padding, dilation, ceil_mode, size):
    arguments = kernel, stride, padding, dilation, False, ceil_mode
    x = torch.randn(2, 3, *size)
    try:
        expected = nn.MaxPool2d(*arguments)(x)
    except RuntimeError:
        with pytest.raises((ValueError, RuntimeError), match=r"at most half|too small"):
            RankPool2d("max", *arguments)(x)
        return
    if expected.isinf().any():  # A dilated window may hold only padding, which here gives 0.
        assert torch.equal(RankPool2d("max", *arguments)(x), expected.nan_to_num(neginf=0))
        return
    dy = torch.randint_like(expected, 9)
    for layout in LAYOUTS:
        ours = both_passes(RankPool2d("max", *arguments), x.contiguous(memory_format=layout), dy)
        assert all(map(torch.equal, ours, both_passes(nn.MaxPool2d(*arguments), x, dy)))


@pytest.mark.parametrize("ceil_mode", [False, True])
def test_ave_is_avg_pool2d(ceil_mode):
    x = torch.randn(2, 3, 10, 8)
    ours = RankPool2d("ave", 3, 2, 1, ceil_mode=ceil_mode)
    torch.testing.assert_close(ours(x), nn.AvgPool2d(3, 2, 1, ceil_mode)(x))


def test_a_dilated_window_ranks_its_own_cells():
    x = torch.randn(1, 2, 5, 5)
    expected = pool(x[..., ::2, ::2].numpy(), Pooling("RANKWEIGHTING", None), True, 0).output
    np.testing.assert_allclose(RankPool2d("rankweighting", 3, dilation=2)(x), expected, 1e-5)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.transpose(2, 3),
        lambda x: x[:, ::2, 1:, :-1],
        lambda x: x[:, :1].expand(-1, 4, -1, -1),
        lambda x: x.contiguous(memory_format=torch.channels_last)[:, 1:, ::2],
        lambda x: torch.complex(x, x).conj().imag,
        lambda x: x[0],
        lambda x: x[:0],
    ],
    ids=["transposed", "sliced", "expanded", "last, sliced", "negated", "unbatched", "empty"],
)
def test_any_strides(view):
    module, x = RankPool2d("rankave", 3, 2, select_num=2), view(torch.randn(2, 6, 9, 8))
    copy = torch.empty(x.shape).copy_(x)
    assert all(map(torch.equal, both_passes(module, x), both_passes(module, copy)))
    assert module(x).shape == nn.MaxPool2d(3, 2)(x).shape


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kernel", [2, 16])
def test_results_keep_the_layout(layout, kernel):
    x = torch.randn(2, 4, 32, 32).contiguous(memory_format=layout)
    for result in both_passes(RankPool2d("rankweighting", kernel), x):
        assert result.is_contiguous(memory_format=layout)


def test_the_global_form_takes_any_size():
    module = GlobalRankPool2d("RankAve", select_num=2)
    for size in [(1, 2), (7, 7), (30, 41)]:
        x = torch.randn(2, 3, *size)
        torch.testing.assert_close(module(x), x.flatten(2).topk(2).values.mean(2)[..., None, None])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: RankPool2d("rank", 2), "one of max, ave"),
        (lambda: RankPool2d(2, 2), "method is 2"),
        (lambda: RankPool2d("rankave", 0), "kernel_size is 0"),
        (lambda: RankPool2d("rankave", 2.5), "kernel_size is 2.5"),
        (lambda: RankPool2d("rankave", (2, 2, 2)), "one integer or two"),
        (lambda: RankPool2d("rankave", 2, 0), "stride is 0"),
        (lambda: RankPool2d("rankave", 2, select_num=-1), "select_num is -1"),
        (lambda: RankPool2d("rankave", 2, return_indices=True), "return_indices"),
        (lambda: RankPool2d("ave", 2, dilation=2), "no dilation"),
        (lambda: GlobalRankPool2d("rankweighting", p_a=1e-60), "p_a is 1e-60"),
        (lambda: GlobalRankPool2d("rankweighting", p_a=float("nan")), "p_a is nan"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (torch.zeros(4, 4), r"the input is \(4, 4\)"),
        (torch.zeros(1, 1, 0, 4), "not empty"),
        (torch.zeros(1, 1, 4, 4, dtype=torch.int64), "floating-point tensor, but got torch.int64"),
        (torch.zeros(1).expand(2, 2**10, 2**10, 2**10), "past the limit"),
        (torch.zeros(1).expand(2**32 + 1, 1, 2, 2), "past the limit"),
    ],
)
def test_bad_input_is_named(x, message):
    with pytest.raises(RuntimeError, match=message):
        RankPool2d("rankave", 2)(x)


def test_replace_pooling_keeps_shapes_sharing_and_modes():
    shared = nn.MaxPool2d(3, 2, 1, ceil_mode=True)
    model = nn.Sequential(shared, nn.Sequential(nn.ReLU(), nn.MaxPool2d((2, 1))), shared).eval()
    x = torch.randn(2, 3, 30, 20)
    before = model(x)
    assert replace_pooling(model, "rankave", select_num=1) == ["0", "1.1", "2"]
    assert isinstance(model[0], RankPool2d) and model[0] is model[2] and not model[0].training
    assert torch.equal(model(x), before)


def test_replace_pooling_changes_all_or_nothing():
    class Same(nn.MaxPool2d):
        def forward(self, x):
            return x

    for odd in (nn.MaxPool2d(2, return_indices=True), Same(2)):
        model = nn.Sequential(nn.MaxPool2d(2), odd)
        with pytest.raises(ValueError, match="cannot replace 1: "):
            replace_pooling(model, "rankave")
        assert type(model[0]) is nn.MaxPool2d
    with pytest.raises(ValueError, match=r"no nn\.MaxPool2d"):
        replace_pooling(nn.Sequential(nn.ReLU()), "rankave")

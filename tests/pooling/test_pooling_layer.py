"""The Pooling layer through pycaffe, against the NumPy reference."""

from dataclasses import replace

import caffe
import numpy as np
import pytest
from hypothesis import given, settings

from rankcaffe.reference.pooling import METHODS, SAMPLED_METHODS, Pooling, pool
from support.pooling_cases import SEED, Problem, check
from support.pooling_nets import fields, make_net, problems, run_layer, run_net

RANK_METHODS = ("RANKAVE", "RANKWEIGHTING", "RANKSTOCHASTIC")


@settings(max_examples=250)
@given(problems())
def test_small_windows(simd_target, device, problem):
    check(problem, run_layer)


@settings(max_examples=50)
@given(problems(kernels=(9, 12, 17, 23), sizes=(12, 34), planes=(1, 2)))
def test_large_windows(simd_target, device, problem):
    check(problem, run_layer)


@settings(max_examples=40)
@given(problems(kernels=(1, 2, 3, 3, 5), sizes=(50, 110), planes=(1, 2, 3)))
def test_few_tall_planes_split_into_bands(simd_target, device, problem):
    check(problem, run_layer)


@pytest.mark.parametrize("method", ["MAX", "AVE", "RANKWEIGHTING", "STOCHASTIC"])
@pytest.mark.parametrize("size", [2, 4, 5])
def test_many_tiny_planes_share_a_lane(simd_target, device, method, size):
    check(Problem(Pooling(method, (3, 3), (2, 2)), (7, 151, size, size), values="ties"), run_layer)


@pytest.mark.parametrize("method", METHODS)
def test_a_window_too_large_for_a_tile(device, method):
    check(Problem(Pooling(method, None), (1, 1, 520, 520), train=False), run_layer)


@pytest.mark.parametrize("method", METHODS)
def test_a_row_too_long_for_a_tile(device, method):
    check(Problem(Pooling(method, (2, 3), (1, 9), (0, 1)), (1, 1, 2, 140_000)), run_layer)


def test_blobs_too_large_to_cache_equal_their_parts(device):
    problem = Problem(Pooling("RANKWEIGHTING", (3, 3), (2, 2)), (1, 64, 32, 32))
    x, output_diff = problem.input(), problem.input()[..., :16, :16]
    parts = run_layer(problem, x, output_diff)
    wholes = run_layer(problem, x.repeat(65, axis=0), output_diff)
    for whole, part in zip(wholes, parts, strict=True):
        assert (whole == part).all()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pool: RANKAVE select_num: 2", 3.5),
        ("pool: RANKWEIGHTING", 3.0625),
        ("pool: RANKWEIGHTING normalize_weights: true", 3.2667),
        ("pool: RANKSTOCHASTIC", 3.2667),
        ("pool: STOCHASTIC", 3.0),
        ("pool: VALUEWEIGHTING", 3.0),
        ("pool: EXPSTOCHASTIC", 3.4927),
        ("pool: MAX select_num: 0 p_a: 7", 4.0),
    ],
)
def test_worked_example(device, text, expected):
    y, _ = run_net(make_net(f"{text} kernel_size: 2", (1, 1, 2, 2), False), [[1, 2], [3, 4]], 1)
    assert y.item() == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize("size", [2, 3, 5, 24])
def test_equal_values_rank_in_row_major_order(simd_target, device, size):
    net = make_net("pool: RANKWEIGHTING p_a: 0.125 global_pooling: true", (1, 1, size, size))
    _, input_diff = run_net(net, 7, 1)
    np.testing.assert_allclose(input_diff.ravel(), 0.125 * 0.875 ** np.arange(size**2), 1e-6)


@pytest.mark.parametrize("size", [3, 5, 24])
@pytest.mark.parametrize(("p_a", "expected"), [(1, 2), (0.9999999, -np.inf)])
def test_only_a_weight_of_exactly_zero_hides_an_infinity(device, size, p_a, expected):
    x = np.full((1, 1, size, size), 2.0)
    x[0, 0, 0, 0] = -np.inf
    net = make_net(f"pool: RANKWEIGHTING p_a: {p_a} global_pooling: true", x.shape)
    assert run_net(net, x, 1)[0].item() == expected


@pytest.mark.parametrize("method", SAMPLED_METHODS)
@pytest.mark.parametrize("size", [(2, 2), (3, 3), (2, 7), (12, 12)])
def test_sampled_frequencies(device, method, size):
    cells, draws = size[0] * size[1], 20_000
    window = np.random.default_rng(0).permutation(np.linspace(-0.5, 2, cells))
    ranks = np.argsort(np.argsort(-window))
    mass = {
        "STOCHASTIC": np.maximum(window, 0),
        "EXPSTOCHASTIC": np.exp(window),
        "RANKSTOCHASTIC": 0.8**ranks,
    }[method]
    p = mass / mass.sum()
    shape = (1, 20, 10 * size[0], 100 * size[1])
    net = make_net(fields(Pooling(method, size, size, p_a=0.2)), shape)
    _, picked = run_net(net, np.tile(window.reshape(size), (10, 100)), 1)
    counts = picked.reshape(200, size[0], 100, size[1]).sum(axis=(0, 2)).ravel()
    assert counts.sum() == draws
    assert (np.abs(counts - draws * p) <= 4.5 * np.sqrt(draws * p * (1 - p)) + (p > 0)).all()


@pytest.mark.parametrize("method", SAMPLED_METHODS)
@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (64, 4)])
def test_draws_are_the_same_on_every_target_and_device(simd_target, device, method, kernel, stride):
    # Among these many cells, some draws fall within a rounding error of a boundary.
    problem = Problem(Pooling(method, (kernel, kernel), (stride, stride)), (1, 19, 100, 100))
    net = make_net(fields(problem.pooling), problem.shape)
    here = run_net(net, problem.input(), 1)
    caffe.set_mode_cpu()
    caffe.set_simd_target(caffe.simd_targets()[0])
    np.testing.assert_array_equal(here[0], run_net(net, problem.input(), 1)[0])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(4, 33, 17, 19), (1, 3, 150, 90), (1, 16, 64, 64)])
@pytest.mark.parametrize("kernel", [3, 14])
def test_threads_do_not_change_a_bit(method, shape, kernel):
    problem = Problem(Pooling(method, (kernel, kernel), (kernel // 2, 2), (1, 1)), shape)
    net = make_net(fields(problem.pooling), shape)
    output_diff = np.random.default_rng(0).standard_normal(net.blobs["y"].data.shape)
    results = []
    for threads in (1, 2, 5):
        caffe.set_threads(threads)
        results.append([a.tobytes() for a in run_net(net, problem.input(), output_diff)])
    assert results[0] == results[1] == results[2]


def test_each_forward_draws_anew(device):
    problem = Problem(Pooling("RANKSTOCHASTIC", (2, 2)), (1, 4, 9, 9))
    net = make_net(fields(problem.pooling), problem.shape)
    first, _ = run_net(net, problem.input(), 1)
    assert (net.forward()["y"] != first).mean() > 0.4


@settings(max_examples=40)
@given(problems())
def test_max_mask_top(device, problem):
    pooling = replace(problem.pooling, method="MAX")
    x = np.nan_to_num(problem.input(), posinf=np.inf, neginf=-np.inf)
    net = make_net(fields(pooling), x.shape, problem.train, tops=("y", "mask"))
    _, input_diff = run_net(net, x, 1)
    expected = pool(x, pooling)
    np.testing.assert_array_equal(net.blobs["mask"].data, expected.mask)
    np.testing.assert_array_equal(input_diff, expected.backward(np.ones_like(expected.output)))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kernel", [None, (3, 3)])
def test_one_layer_follows_its_input_shape(device, method, kernel):
    pooling = Pooling(method, kernel)
    net = make_net(fields(pooling), (1, 1, 3, 3))

    def run(_, x, output_diff):
        net.blobs["x"].reshape(*x.shape)
        net.reshape()
        return run_net(net, x, output_diff)

    for shape in [(2, 3, 3, 3), (1, 2, 30, 25), (3, 1, 4, 5)]:
        check(Problem(pooling, shape), run)


@pytest.mark.parametrize("method", ["MAX", *RANK_METHODS])
def test_target_threads_and_device_may_change_before_backward(simd_target, device, method):
    def run(problem, x, output_diff):
        net = make_net(fields(problem.pooling), x.shape)
        caffe.set_random_seed(SEED)
        y = net.forward(x=x)["y"]
        caffe.set_mode_cpu()
        caffe.set_simd_target(caffe.simd_targets()[0])
        caffe.set_threads(1)
        return y, net.backward(y=output_diff)["x"]

    check(Problem(Pooling(method, (3, 3), (2, 2)), (1, 5, 70, 70)), run)


@pytest.mark.parametrize("shape", [(0, 3, 5, 5), (2, 3, 2, 5)])
def test_empty_output(device, shape):
    y, input_diff = run_net(make_net("pool: RANKAVE kernel_size: 3", shape), 1, 1)
    assert y.size == 0
    assert (input_diff == 0).all()


def test_spp_does_not_sample_in_test(device):
    net = caffe.Net.from_string(
        """layer { name: "x" type: "Input" top: "x"
                   input_param { shape { dim: 1 dim: 1 dim: 2 dim: 2 } } }
           layer { name: "spp" type: "SPP" bottom: "x" top: "y"
                   spp_param { pyramid_height: 1 pool: STOCHASTIC } }""",
        caffe.TEST,
    )
    assert net.forward(x=np.array([[[[1, 3], [0, 0]]]]))["y"].item() == pytest.approx(2.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pool: RANKAVE kernel_size: 2 select_num: 0", "select_num is 0 but must be at least 1"),
        ("pool: RANKWEIGHTING kernel_size: 2 p_a: 0", r"p_a is 0 but must be in \(0, 1\]"),
        ("pool: RANKSTOCHASTIC kernel_size: 2 p_a: 1.5", r"p_a is 1.5 but must be in \(0, 1\]"),
        ("pool: RANKWEIGHTING kernel_size: 2 p_a: nan", "p_a is nan"),
        ("kernel_size: 2 stride: 0", "stride is 0 but must be from 1 to"),
        ("kernel_size: 2 stride_h: 1 stride_w: 4294967295", "stride_w is 4294967295"),
        ("kernel_size: 0", "kernel_size is 0 but must be from 1 to"),
        ("kernel_size: 2 pad: 2", "pad must be from 0 to kernel height - 1"),
        ("kernel_size: 9", "the kernel, 9x9, must fit the padded input, 4x4"),
    ],
)
def test_bad_parameter_names_layer_field_and_range(text, message):
    with pytest.raises(caffe.Error, match=message) as error:
        make_net(text, (1, 1, 4, 4))
    assert "squeeze" in str(error.value)

from dataclasses import replace
from math import prod

import caffe
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from support.convolutions import ALGORITHMS, Convolution, convolutions, forced
from support.netkit import inputs, layer, net
from support.torch_passes import (
    assert_all_close,
    assert_matches_torch,
    caffe_pass,
    torch_pass,
)

SMALL = Convolution((3, 18, 10, 9), 20, (3, 3), (1, 1))
PAPER = Convolution((4, 64, 16, 16), 64, (5, 5), (2, 2))


@pytest.fixture(params=ALGORITHMS)
def algorithm(request):
    with forced(request.param, only=False):
        yield request.param


def check(algorithm, case, threads):
    made = case.net()
    expected = torch_pass(made, case)
    caffe.set_threads(threads)
    # With few channels, chance alone makes some windows far weaker than their neighbours.
    with forced(algorithm, only=min(case.shape[1], case.filters) >= 4):
        assert_all_close(caffe_pass(made), expected)


@settings(max_examples=25)
@given(convolutions(), st.integers(1, 3))
def test_spectral_matches_pytorch(simd_target, case, threads):
    assume(min(prod(blob.shape[2:]) for blob in case.net().blobs.values()) >= 16)
    check("spectral", case, threads)


@settings(max_examples=25)
@given(convolutions(), st.integers(1, 3))
def test_winograd_matches_pytorch(simd_target, case, threads):
    case = replace(case, kernel=(3, 3), pad=tuple(pad % 3 for pad in case.pad))
    assume(case.kind == "Convolution" or min(case.shape[2:]) > 2)
    check("winograd", case, threads)


@settings(max_examples=25)
@given(convolutions(most_stride=3, most_dilation=2), st.integers(1, 3))
def test_depthwise_matches_pytorch(simd_target, case, threads):
    assume(case.kind == "Convolution" or max(case.pad) <= 1)
    check("depthwise", replace(case, filters=case.shape[1], groups=case.shape[1]), threads)


@settings(max_examples=25)
@given(convolutions(most_dilation=2), st.integers(1, 3))
def test_unfolded_matches_pytorch(simd_target, case, threads):
    check("unfolded", case, threads)


@settings(max_examples=50)
@given(convolutions(most_stride=3, most_dilation=2), st.integers(1, 3))
def test_gathered_matches_pytorch(case, threads):
    assume(prod(case.shape[2:]) * prod(case.kernel) < 5000)
    check("gathered", case, threads)


@settings(max_examples=15)
@given(convolutions(most_stride=3, most_groups=2))
def test_subsampled_matches_pytorch(case):
    assume(max(case.stride) > 1)
    check("subsampled", replace(case, kernel=(1, 1), pad=(0, 0)), threads=2)


@settings(max_examples=50)
@given(convolutions(most_stride=3, most_dilation=2, most_groups=4), st.integers(1, 3))
def test_onednn_matches_pytorch(case, threads):
    check("onednn", case, threads)


@pytest.mark.parametrize(
    ("case", "algorithms"),
    [
        (Convolution((71, 16, 24, 24), 17, (3, 3), (1, 1)), ALGORITHMS),
        (Convolution((1, 9, 131, 127), 5, (5, 5), (2, 2)), ["spectral", "unfolded", "onednn"]),
        (Convolution((2, 70, 41, 43), 7, (1, 1)), ["spectral", "unfolded", "gathered", "onednn"]),
        (Convolution((5, 32, 9, 9), 32, (3, 3), (1, 1), groups=32), ["depthwise", "onednn"]),
        (Convolution((9, 130, 14, 13), 100, (3, 3), (1, 1)), ["winograd"]),
        (Convolution((2, 9, 131, 127), 5, (3, 3), (2, 0)), ["winograd"]),
        (Convolution((5, 20, 3, 3), 9, (3, 3)), ["winograd", "unfolded", "gathered", "onednn"]),
        (Convolution((67, 512, 3, 3), 300, (1, 1)), ["gathered"]),
        (Convolution((1, 70, 32, 16), 65, (1, 1)), ["gathered"]),
    ],
    ids=[
        "many blocks",
        "many bands",
        "pointwise bands",
        "depthwise",
        "heavy",
        "wide",
        "one pixel",
        "weights 2 kB apart",
        "planes 2 kB apart",
    ],
)
def test_sizes_at_the_extremes(case, algorithms):
    for algorithm in algorithms:
        check(algorithm, case, threads=2)


def test_every_algorithm_is_as_accurate_as_a_direct_sum():
    expected = torch_pass(PAPER.net(), PAPER)

    def errors(case):
        pairs = zip(caffe_pass(case.net()), expected, strict=True)
        return [np.linalg.norm(ours - exact) / np.linalg.norm(exact) for ours, exact in pairs]

    seen = {}
    for algorithm in ("spectral", "unfolded", "gathered", "onednn"):
        with forced(algorithm):
            seen[algorithm] = errors(PAPER)
    assert np.max(list(seen.values())) < 1.5e-6
    assert np.less(
        seen["spectral"][:3], 2 * np.array(errors(replace(PAPER, engine="CAFFE")))[:3]
    ).all()


def test_winograd_is_accurate_to_a_few_roundings():
    case = replace(PAPER, kernel=(3, 3), pad=(1, 1))
    with forced("winograd"):
        pairs = zip(caffe_pass(case.net()), torch_pass(case.net(), case), strict=True)
    assert all(np.linalg.norm(ours - exact) < 2e-6 * np.linalg.norm(exact) for ours, exact in pairs)


def test_the_default_is_fast_and_engine_caffe_opts_out():
    caffe.convolution_counts()
    caffe_pass(PAPER.net())
    assert set(caffe.convolution_counts()) == {"spectral"}
    caffe_pass(replace(PAPER, engine="CAFFE").net())
    assert not caffe.convolution_counts()


def test_runs_are_bit_identical_whatever_ran_before(algorithm):
    caffe.set_threads(2)
    first = caffe_pass(SMALL.net())
    poisoned = PAPER.net()
    poisoned.blobs["x"].data[...] = poisoned.params["it"][0].data[...] = np.nan
    assert np.isnan(caffe_pass(poisoned)[0]).all()
    for again, before in zip(caffe_pass(SMALL.net()), first, strict=True):
        assert_array_equal(again, before)


def test_a_nan_stays_in_its_image(algorithm):
    made = SMALL.net()
    made.blobs["x"].data[1, 0, 0, 0] = np.nan
    output = made.forward()["y"]
    assert np.isnan(output[1, :, 0, 0]).all() and np.isfinite(output[[0, 2]]).all()


def test_new_weights_and_shapes_take_effect(algorithm):
    made = SMALL.net()
    assert_matches_torch(made, SMALL)
    made.params["it"][0].data[...] *= -2
    assert_matches_torch(made, SMALL)
    made.blobs["x"].reshape(2, 18, 7, 15)
    made.reshape()
    assert_matches_torch(made, SMALL)


@pytest.mark.parametrize("kind", ["Convolution", "Deconvolution"])
@pytest.mark.parametrize("rates", [(0, 1), (1, 0), (0, 0)])
def test_frozen_parameters_and_two_bottoms_match_the_stock_engine(algorithm, kind, rates):
    def gradients(engine):
        frozen = " ".join(f"param {{ lr_mult: {rate} }}" for rate in rates)
        param = replace(SMALL, engine=engine).param() + frozen + " loss_weight: [1, 2]"
        made = net(
            inputs(a=SMALL.shape, b=SMALL.shape),
            layer("Bias", "x", ["a"]),
            layer(kind, "it", ["x", "b"], ["y", "z"], param),
        )
        random = np.random.default_rng(0)
        for blob in (made.blobs["a"], made.blobs["b"], *made.params["it"]):
            blob.data[...] = random.normal(size=blob.data.shape)
        made.forward()
        made.backward()
        diffs = [blob.diff for blob in (*made.params["it"], made.blobs["x"], made.blobs["b"])]
        return [made.blobs["z"].data, *diffs]

    assert_all_close(gradients("DEFAULT"), gradients("CAFFE"))


def test_an_unknown_algorithm_is_refused():
    with pytest.raises((ValueError, caffe.Error), match=r"must be auto, .*winograd; not 'fft'"):
        caffe.set_convolution_algorithm("fft")

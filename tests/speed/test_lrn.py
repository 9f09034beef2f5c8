import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from torch.nn import functional

from support.torch_passes import assert_matches_torch, caffe_pass, one_layer

REGIONS = ["WITHIN_CHANNEL", "ACROSS_CHANNELS"]


def lrn(shape, region, size, beta=0.75, k=1, engine="DEFAULT"):
    fields = f"norm_region: {region} local_size: {size} alpha: 0.3 beta: {beta} k: {k}"
    return one_layer("LRN", shape, f"lrn_param {{ {fields} engine: {engine} }}", scale=3)


@settings(max_examples=40)
@given(
    st.tuples(st.integers(1, 3), st.integers(1, 37), st.integers(1, 19), st.integers(1, 19)),
    st.sampled_from(REGIONS),
    st.sampled_from([1, 3, 5, 9, 41]),
    st.sampled_from([0.75, 0.5, 1.3]),
    st.sampled_from([1, 2.5]),
)
def test_matches_pytorch(simd_target, shape, region, size, beta, k):
    def expected(x):
        if region == "ACROSS_CHANNELS":
            squares = functional.pad(x * x, [0, 0, 0, 0, size // 2, size // 2])
            return x * (k + 0.3 * squares.unfold(1, size, 1).mean(-1)) ** -beta
        return x * (1 + 0.3 * functional.avg_pool2d(x * x, size, 1, size // 2)) ** -beta

    assert_matches_torch(lrn(shape, region, size, beta, k), expected)


@pytest.mark.parametrize("region", REGIONS)
def test_matches_the_stock_engine(region):
    ours, stock = (lrn((5, 24, 13, 11), region, 5, 0.6, 2, kind) for kind in ("DEFAULT", "CAFFE"))
    for actual, expected in zip(caffe_pass(ours), caffe_pass(stock), strict=True):
        assert_allclose(actual, expected, atol=1e-5)
        assert not np.array_equal(actual, expected)


@pytest.mark.parametrize("beta", [0.75, 0.6])
@pytest.mark.parametrize("value", [1e15, np.inf, np.nan])
def test_an_extreme_value_touches_only_its_window(simd_target, value, beta):
    made = lrn((1, 2, 9, 9), "WITHIN_CHANNEL", 3, beta)
    before = made.forward()["y"].copy()
    made.blobs["x"].data[0, 0, 1, 1] = value
    after = made.forward()["y"]
    assert_allclose(after[0, 0, 2, 2], np.nan if np.isnan(value) else 0, atol=1e-9)
    after[0, 0, :3, :3] = before[0, 0, :3, :3]
    assert_allclose(after, before, rtol=1e-5)

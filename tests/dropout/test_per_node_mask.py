"""The mask's values and statistics."""

import caffe
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

from rankcaffe.reference.dropout import per_node_mask
from rankcaffe.reference.philox import keys
from support.dropout_nets import assert_close, make_net, per_node_layer, seeded_forward

STIRS = ["DROP", "GAUSSIAN"]


def mask_net(shape, rate, stir="DROP"):
    samples, units, inputs = shape
    fields = f"num_output: {units} drop_rate: {rate} stir_type: {stir}"
    return make_net((samples, inputs), per_node_layer(fields, mask_top=True))


@pytest.mark.parametrize("stir", STIRS)
@pytest.mark.parametrize("threads", [1, 3])
def test_same_mask_on_every_target_and_thread_count(device, simd_target, stir, threads):
    caffe.set_threads(threads)
    shape = (5, 70, 1030)
    mask = seeded_forward(mask_net(shape, 0.3, stir), top="fc_mask")
    expected = per_node_mask(keys(1)[0], float(np.float32(0.3)), stir, shape)
    assert_close(mask, expected, tolerance=1e-6)
    if stir == "DROP":
        assert_array_equal(mask, expected.astype(np.float32))


@pytest.mark.parametrize("stir", STIRS)
@pytest.mark.parametrize("rate", [0.004, 0.3, 0.9])
def test_mean_variance_and_independence(device, stir, rate):
    net = mask_net((32, 128, 128), rate, stir)
    caffe.set_random_seed(5)
    masks = np.stack([net.forward()["fc_mask"].copy() for _ in range(4)])
    noise = (masks - 1) / np.float32(np.sqrt(rate / (1 - rate)))
    five_sigma = 5 / np.sqrt(noise.size)
    assert abs(noise.mean()) < five_sigma
    assert abs((noise**2).mean() - 1) < five_sigma * (noise**2).std()
    # Across iterations, samples, units and inputs, and for the squares too.
    spread = noise**2 - 1
    for values in (noise, spread / spread.std()):
        for axis, lags in enumerate([(1,), (1, 4), (1, 2, 8, 32), (1, 16)]):
            for lag in lags:
                assert abs((values * np.roll(values, lag, axis)).mean()) < five_sigma


@pytest.mark.parametrize("rate", [0.004, 0.3])
def test_drops_among_units_that_share_words_are_binomial(device, rate):
    # At 0.004 every drop is decided by a remainder, which is where those units could depend.
    mask = seeded_forward(mask_net((256, 32, 1024), rate), top="fc_mask")
    drops = (mask == 0).sum(axis=1).ravel()
    expected = stats.binom.pmf(np.arange(33), 32, rate) * drops.size
    seen, common = np.bincount(drops, minlength=33), expected > 10
    chi_square = ((seen - expected)[common] ** 2 / expected[common]).sum()
    assert stats.chi2.sf(chi_square, common.sum()) > 0.001


@pytest.mark.parametrize("rate", [2**-15, 1 - 2**-15])
def test_probability_is_right_to_16_bits(device, rate):
    mask = seeded_forward(mask_net((32, 512, 512), rate), top="fc_mask")
    assert (mask == 0).mean() == pytest.approx(rate, abs=2**-17)


def test_gaussian_is_normal(device):
    noise = seeded_forward(mask_net((8, 128, 256), 0.5, "GAUSSIAN"), top="fc_mask").ravel() - 1
    assert stats.kstest(noise, "norm").pvalue > 0.001
    assert (np.abs(noise) > 3).mean() == pytest.approx(2 * stats.norm.sf(3), rel=0.15)

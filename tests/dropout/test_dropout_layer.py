import caffe
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from rankcaffe.reference.dropout import dropout_mask
from rankcaffe.reference.philox import keys
from support.dropout_nets import dropout_layer, make_net, seeded_forward


@pytest.mark.parametrize("shape", [(1,), (3, 341), (4, 256), (5, 205), (7, 11, 13, 41)])
@pytest.mark.parametrize("top", ["drop", "x"], ids=["apart", "in place"])
@pytest.mark.parametrize("threads", [1, 3])
def test_both_passes_match_the_reference(device, simd_target, shape, top, threads):
    caffe.set_threads(threads)
    net = make_net(shape, dropout_layer("dropout_ratio: 0.3", top=top))
    x = net.blobs["x"].data.copy()
    mask = dropout_mask(keys(1)[0], float(np.float32(0.3)), shape).astype(np.float32)
    assert_array_equal(seeded_forward(net, top=top), x * mask)
    net.blobs[top].diff[...] = x + 1
    net.backward()
    assert_array_equal(net.blobs["x"].diff, (x + 1) * mask)


@pytest.mark.parametrize(
    ("fields", "phase", "share"),
    [
        ("", caffe.TRAIN, 0.5),
        ("", caffe.TEST, 0),
        ("dropout_ratio: 0", caffe.TRAIN, 0),
        ("dropout_ratio: 0.25 sample_at_test: true", caffe.TEST, 0.25),
        ('schedule: "0.75:0.1"', caffe.TRAIN, 0.75),
    ],
)
def test_share_of_zeros(device, fields, phase, share):
    net = make_net((100, 1000), dropout_layer(fields), phase=phase)
    y = seeded_forward(net, top="drop")
    assert (y == 0).mean() == pytest.approx(share, abs=0.006 if share else 0)
    assert_array_equal(y[y != 0], net.blobs["x"].data[y != 0] * np.float32(1 / (1 - share)))


def test_each_pass_and_each_layer_draws_afresh(device):
    net = make_net((1000,), dropout_layer(name="a"), dropout_layer(name="b"))
    first = seeded_forward(net, top="a")
    assert not np.array_equal(first, net.blobs["b"].data)
    assert not np.array_equal(first, net.forward()["a"])


def test_backward_uses_the_rate_of_forward(device):
    net = make_net((1000,), dropout_layer("dropout_ratio: 0.5"))
    y = seeded_forward(net, top="drop")
    net.set_dropout_rate("drop", 0.1)
    net.blobs["drop"].diff[...] = net.blobs["x"].data
    net.backward()
    assert_array_equal(net.blobs["x"].diff, y)


def test_a_dropped_nan_still_shows(device, simd_target):
    net = make_net((100,), dropout_layer())
    net.blobs["x"].data[...] = np.nan
    assert np.isnan(seeded_forward(net, top="drop")).all()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("dropout_ratio: 1", r"dropout_ratio is 1; it must be in \[0, 1\)"),
        ("dropout_ratio: -0.1", "dropout_ratio is -0.1"),
        ("dropout_ratio: nan", "dropout_ratio is nan"),
        ('dropout_ratio: 0.5 schedule: "0.1"', "dropout_ratio and schedule are both given"),
        ('schedule: "0.1:x"', 'schedule, entry 2 "x"'),
    ],
)
def test_bad_parameters_name_the_layer(fields, message):
    with pytest.raises(caffe.Error, match=f"culprit.*{message}"):
        make_net((4,), dropout_layer(fields, name="culprit"))

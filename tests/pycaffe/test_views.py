import gc
import weakref

import caffe
import numpy as np
import pytest

from support.netkit import data, dense, images_lmdb, inputs, layer, net, solver

MEMORY = layer(
    "MemoryData",
    "data",
    tops=["data", "label"],
    extra="memory_data_param { batch_size: 2 channels: 1 height: 100 width: 100 }",
)


def churn():
    """Makes freed memory show: whatever was released is now overwritten."""
    gc.collect()
    blobs = [net(inputs(x=(size,))).blobs["x"] for size in (144, 1000, 20_000, 40_000) * 8]
    for blob in blobs:
        blob.data[...] = -1


@pytest.mark.parametrize("part", ["data", "diff"])
def test_a_view_is_zero_copy_and_outlives_reshape_and_net(part):
    built = net(inputs(x=(1000,)))
    view = getattr(built.blobs["x"], part)
    view[...] = 3
    assert np.shares_memory(view, getattr(built.blobs["x"], part))
    built.blobs["x"].reshape(10**6)
    churn()
    assert (view == 3).all()
    del built
    churn()
    assert (view == 3).all()


def test_a_view_of_a_data_layers_top_follows_it_and_outlives_the_net(tmp_path):
    built = net(data(images_lmdb(tmp_path)))
    view = built.blobs["data"].data
    for _ in range(6):
        expected = built.forward()["data"].copy()
    del built
    churn()
    assert expected.any()
    np.testing.assert_array_equal(view, expected)


def test_a_shrunk_and_regrown_blob_behind_a_split_has_room():
    built = net(inputs(x=(1, 4)), layer("ReLU", "a", ["x"]), layer("TanH", "b", ["x"]))
    for rows in (1000, 1, 500):
        built.blobs["x"].reshape(rows, 4)
        assert (built.forward(x=np.ones((rows, 4)))["a"] == np.ones((rows, 4))).all()


def test_input_arrays_are_kept_while_needed_and_never_written(tmp_path):
    double = layer("Power", "double", ["data"], ["data"], "power_param { scale: 2 }")
    training = solver(tmp_path, MEMORY + double + layer("Power", "out", ["data"]))
    images = np.ones((4, 1, 100, 100), np.float32)
    alive = weakref.ref(images)
    training.net.set_input_arrays(images, np.zeros(4, np.float32))
    del images
    churn()
    for _ in range(3):
        assert (training.net.forward()["out"] == 2).all()
    training.net.set_input_arrays(alive().copy(), np.zeros(4, np.float32))
    assert alive() is None


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (np.zeros((2, 1, 100, 100)), "float32"),
        (np.zeros((2, 1, 100, 200), np.float32)[..., ::2], "contiguous"),
        (np.zeros((2, 1, 100, 99), np.float32), r"shape \[2, 1, 100, 100\]"),
        (np.zeros((3, 1, 100, 100), np.float32), "whole batches of 2"),
    ],
)
def test_bad_input_arrays(images, cause):
    with pytest.raises(caffe.Error, match=cause):
        net(MEMORY).set_input_arrays(images, np.zeros(len(images), np.float32))


def test_a_blob_that_a_python_layer_kept_says_when_its_net_is_gone():
    param = 'python_param { module: "support.python_layers" layer: "Negate" }'
    built = net(inputs(x=(2,)), layer("Python", "mine", ["x"], extra=param))
    built.forward(x=np.float32([1, 2]))
    kept = built.layer_dict["mine"].last_bottom
    assert kept.data.tolist() == [1, 2]
    del built
    with pytest.raises(caffe.Error, match="no longer exists"):
        kept.data.sum()


def test_a_layers_blobs_are_a_sequence():
    blobs = net(inputs(x=(1, 3)), dense("h", "x", 2)).params["h"]
    blobs.add_blob(np.int64(5), 1)
    assert [blob.shape for blob in blobs] == [[2, 3], [2], [5, 1]]
    del blobs[1]
    blobs.append(blobs[0])
    assert [blob.count for blob in blobs[-2:]] == [5, 6]
    with pytest.raises(IndexError):
        blobs[3]

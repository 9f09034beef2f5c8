import copy
import gc
import multiprocessing
import pickle

import caffe
import numpy as np
import pytest

from support.data_sources import (
    encoded,
    hdf5_data,
    hdf5_list,
    image_data,
    image_list,
    labels_of,
    noise,
    window_data,
    window_file,
    write_list,
)
from support.netkit import classifier, data, dense, images_lmdb, inputs, layer, net, solver

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

PREFETCHING = {
    "Data": lambda folder: data(images_lmdb(folder / "db")),
    "ImageData": lambda folder: image_data(image_list(folder, 3)),
    "WindowData": lambda folder: window_data(
        window_file(folder, 2), 4, extra="transform_param { crop_size: 4 }"
    ),
}


def passes_in_a_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(60)
    child.kill()
    child.join()
    assert child.exitcode == 0


@pytest.mark.parametrize("kind", PREFETCHING)
def test_a_child_is_refused_its_parents_layer_and_builds_its_own(tmp_path, kind):
    text = PREFETCHING[kind](tmp_path)
    solvers = [solver(tmp_path, text, random_seed=1)]
    solvers[0].snapshot()
    expected = labels_of(solver(tmp_path, text, random_seed=1).net, 9)

    def child():
        with pytest.raises(caffe.Error, match="layer 'data': a forked process cannot use"):
            solvers[0].step(9)
        with pytest.raises(caffe.Error, match="a forked process cannot use"):
            solvers[0].restore(tmp_path / "run_iter_0.solverstate")
        solvers.clear()
        gc.collect()
        assert labels_of(solver(tmp_path, text, random_seed=1).net, 9) == expected

    passes_in_a_child(child)
    assert labels_of(solvers[0].net, 9) == expected


def test_a_child_runs_an_inherited_net_on_all_its_threads(tmp_path):
    caffe.set_threads(2)
    filters = 'convolution_param { num_output: 16 kernel_size: 3 weight_filler { type: "xavier" } }'
    built = net(
        hdf5_data(hdf5_list(tmp_path, [2, 3])),
        inputs(x=(8, 16, 32, 32)),
        layer("Convolution", "conv", ["x"], extra=filters),
        dense("scores", "conv", 64),
    )
    expected = built.forward(x=noise(0, (8, 16, 32, 32)))["scores"].copy()

    def child():
        np.testing.assert_array_equal(built.forward()["scores"], expected)
        assert (labels_of(built, 2), caffe.threads()) == ([2, 3], 2)

    passes_in_a_child(child)
    assert labels_of(built, 1) == [1]


def test_a_fork_while_the_parent_is_decoding(tmp_path):
    (tmp_path / "large.jpg").write_bytes(encoded(noise(0, (600, 600, 3)), "JPEG"))
    source = write_list(tmp_path / "list", [f"{tmp_path}/large.jpg 5"])
    text = image_data(source, 1, "new_height: 500 new_width: 500")
    built = net(text)

    def child():
        assert labels_of(net(text), 1) == [5]

    for _ in range(5):
        built.forward()
        passes_in_a_child(child)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_pickling_raises(tmp_path, protocol):
    training = solver(tmp_path, classifier(images_lmdb(tmp_path / "db")))
    built = training.net
    parts = [built, built.layers[1], built.params["scores"], built.blobs["data"], built.params]
    for each in (training, training.param, caffe.Timer(), *parts):
        with pytest.raises(TypeError, match="cannot pickle"):
            pickle.dumps(each, protocol)
    with pytest.raises(TypeError, match="cannot pickle"):
        copy.deepcopy(built)


class NetOfFile(caffe.Net):
    def __init__(self, path):
        super().__init__(path, caffe.TEST)
        self.path = path

    def __reduce__(self):
        return NetOfFile, (self.path,)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_subclass_may_say_how_it_is_pickled(tmp_path, protocol):
    (tmp_path / "net").write_text(inputs(x=(2, 3)))
    rebuild, arguments = NetOfFile(tmp_path / "net").__reduce_ex__(protocol)
    assert rebuild(*arguments).blobs["x"].data.shape == (2, 3)

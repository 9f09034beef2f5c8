"""What users stored keeps opening. `stored/` was written by `write_stored`, and never changes."""

import shutil
import subprocess
from pathlib import Path

import caffe
import h5py
import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from devtools.project import Project
from devtools.series.build_tree import BuildTree
from support.netkit import classifier, images_lmdb, net, solver, weights

STORED = Path(__file__).parent / "stored"
FORMATS = {"BINARYPROTO": "", "HDF5": ".h5"}


def augmented_solver(folder, **fields):
    model = classifier(images_lmdb(folder / "db"), param="shuffle: true")
    model = model.replace("scale: 0.004", "scale: 0.004 mirror: true crop_size: 4")
    return solver(folder, model, momentum=0.9, snapshot_prefix='"v1"', **fields)


def write_stored(scratch):
    """Run in `stored/`, once for each new version of the formats, under a new prefix."""
    for kind in FORMATS:
        training = augmented_solver(scratch, snapshot_format=kind, random_seed=11)
        training.step(4)
        training.snapshot()
        training.step(6)
        training.net.save("v1_iter_10.caffemodel")
        del training


@pytest.mark.parametrize("suffix", FORMATS.values())
def test_a_stored_snapshot_resumes_to_the_stored_weights(tmp_path, suffix):
    training = augmented_solver(tmp_path)
    training.restore(STORED / f"v1_iter_4.solverstate{suffix}")
    training.step(6)
    resumed = weights(training.net)
    training.net.copy_from(STORED / "v1_iter_10.caffemodel")
    np.testing.assert_allclose(resumed, weights(training.net), atol=1e-5)


@pytest.fixture(scope="module")
def stock_message(tmp_path_factory):
    """Makes the messages of upstream's own caffe.proto."""
    folder = tmp_path_factory.mktemp("stock")
    tree = BuildTree(Project())
    pristine = tree.git("show", f"{tree.applied().base}:src/caffe/proto/caffe.proto")
    (folder / "caffe.proto").write_text(pristine)
    subprocess.run(["protoc", "-oset", "caffe.proto"], cwd=folder, check=True)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(descriptor_pb2.FileDescriptorSet.FromString((folder / "set").read_bytes()).file[0])
    return lambda name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"caffe.{name}"))


def test_weights_of_stock_layers_hold_only_stock_fields(tmp_path, stock_message):
    net(classifier(images_lmdb(tmp_path / "db"))).save(tmp_path / "saved")
    parsed = stock_message("NetParameter").FromString((tmp_path / "saved").read_bytes())
    parsed.DiscardUnknownFields()
    assert parsed.SerializeToString() == (tmp_path / "saved").read_bytes()


def test_stock_solver_states_load(tmp_path, stock_message):
    folder = shutil.copytree(STORED, tmp_path / "stock")
    binary, hdf5 = (folder / f"v1_iter_4.solverstate{suffix}" for suffix in FORMATS.values())
    state = stock_message("SolverState").FromString(binary.read_bytes())
    state.DiscardUnknownFields()
    binary.write_bytes(state.SerializeToString())
    with h5py.File(hdf5, "r+") as file:
        del file["resume"]
    training = augmented_solver(tmp_path)
    training.net.copy_from(STORED / "v1_iter_4.caffemodel")
    expected = weights(training.net)
    for path in (binary, hdf5):
        training.step(1)
        training.restore(path)
        assert training.iter == 4
        np.testing.assert_array_equal(weights(training.net), expected)


@pytest.mark.parametrize(
    "path",
    ["examples/mnist/lenet.prototxt", "examples/cifar10/cifar10_full.prototxt"],
)
def test_stock_deploy_nets_keep_their_blobs(path):
    file = Project().tree / path
    layers = text_format.Parse(file.read_text(), caffe.proto.caffe_pb2.NetParameter()).layer
    expected = dict.fromkeys(top for layer in layers for top in layer.top)
    assert list(caffe.Net(file, caffe.TEST).blobs) == list(expected)

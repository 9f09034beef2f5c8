"""Upstream's command-line tools, as the package installs them."""

import csv
import os

import caffe
import h5py
import lmdb
import numpy as np
import pytest
from PIL import Image

from support.netkit import classifier, images_lmdb, inputs, layer, net, run_tool, write_solver


def succeeds(*command, **options):
    done = run_tool(*command, **options)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("backend", ["lmdb", "leveldb"])
@pytest.mark.parametrize("encoding", [[], ["-encoded", "-encode_type=png"]], ids=["raw", "png"])
def test_images_become_a_database_and_a_mean(tmp_path, backend, encoding):
    for index in range(3):
        Image.new("RGB", (4, 2), (10 * index, 0, 200)).save(tmp_path / f"{index}.png")
    (tmp_path / "list").write_text("".join(f"{index}.png {index}\n" for index in range(3)))
    options = {"cwd": tmp_path}
    succeeds("convert_imageset", f"-backend={backend}", *encoding, "./", "list", "db", **options)
    succeeds("compute_image_mean", f"-backend={backend}", "db", "mean", **options)
    source = f'source: "{tmp_path}/db" backend: {backend.upper()} batch_size: 3 shuffle: true'
    extra = f'data_param {{ {source} }} transform_param {{ mean_file: "{tmp_path}/mean" }}'
    out = net(layer("Data", "data", tops=["x", "y"], extra=extra)).forward()
    assert out["x"][np.argsort(out["y"]), :, 0, 0].tolist() == [[0, 0, -10], [0, 0, 0], [0, 0, 10]]


def test_train_test_extract_draw_and_parse(tmp_path):
    model = classifier(images_lmdb(tmp_path / "db", 12))
    (tmp_path / "net.prototxt").write_text(model)
    options = {"cwd": tmp_path, "env": os.environ | {"GLOG_minloglevel": "0"}}
    solver = write_solver(tmp_path, model, display=5, test_iter=3, test_interval=5)
    log = succeeds("caffe", "train", "-solver", solver, **options).stderr
    (tmp_path / "log").write_text(log)
    succeeds("caffe-parse-log", "log", ".", **options)
    with (tmp_path / "log.test").open() as table:
        rows = list(csv.DictReader(table))
    assert [float(row["NumIters"]) for row in rows] == [0, 5, 10]

    saved = "run_iter_10.caffemodel"
    scoring = ("-model", "net.prototxt", "-weights", saved, "-iterations", 3)
    assert f"Loss: {rows[-1]['loss']}" in succeeds("caffe", "test", *scoring, **options).stderr
    succeeds("extract_features", saved, "net.prototxt", "scores", "out", 2, "lmdb", **options)
    with lmdb.open(str(tmp_path / "out")) as features:
        assert features.stat()["entries"] == 8
    assert "InnerProduct" in succeeds("caffe-summarize", "net.prototxt", **options).stdout
    succeeds("caffe-draw-net", "net.prototxt", "net.svg", **options)
    assert "scores" in (tmp_path / "net.svg").read_text()


def test_an_old_prototxt_is_upgraded(tmp_path):
    (tmp_path / "old").write_text('layers { name: "r" type: RELU bottom: "x" top: "r" }')
    succeeds("upgrade_net_proto_text", tmp_path / "old", tmp_path / "new")
    assert 'type: "ReLU"' in (tmp_path / "new").read_text()


def test_hdf5_output(tmp_path):
    extra = f'hdf5_output_param {{ file_name: "{tmp_path}/out.h5" }}'
    text = inputs(x=(2, 3), y=(2,)) + layer("HDF5Output", "save", ["x", "y"], [], extra)
    net(text, phase=caffe.TEST).forward(x=np.ones((2, 3)), y=np.float32([4, 5]))
    with h5py.File(tmp_path / "out.h5") as file:
        assert file["label"][...].ravel().tolist() == [4, 5]

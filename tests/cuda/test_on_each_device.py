"""Whole nets on the CPU, and on a GPU where there is one."""

import json

import caffe
import numpy as np
import pytest
from PIL import Image

from support.netkit import inputs, layer, net, run_tool, solver


@pytest.mark.parametrize(
    ("kind", "param"),
    [
        ("Convolution", "convolution_param {{ num_output: 2 kernel_size: 3 dilation: 2 {} }}"),
        ("Convolution", "convolution_param {{ num_output: 2 kernel_size: 3 {} }}"),
        ("Deconvolution", "convolution_param {{ num_output: 2 kernel_size: 3 {} }}"),
        ("Pooling", "pooling_param {{ pool: RANKAVE kernel_size: 3 {} }}"),
        ("LRN", "lrn_param {{ {} }}"),
        ("ReLU", "relu_param {{ {} }}"),
        ("Sigmoid", "sigmoid_param {{ {} }}"),
        ("Softmax", "softmax_param {{ {} }}"),
        ("TanH", "tanh_param {{ {} }}"),
    ],
)
def test_engine_cudnn_loads_and_agrees(device, kind, param):
    outputs = []
    for engine in ("engine: CUDNN", "engine: CAFFE"):
        model = net(inputs(x=(2, 3, 7, 6)), layer(kind, "y", ["x"], extra=param.format(engine)))
        random = np.random.default_rng(0)
        for blob in (model.blobs["x"], *model.params.get("y", [])):
            blob.data[...] = random.normal(size=blob.data.shape)
        outputs.append(model.forward()["y"])
    # Tight enough to fail under TF32.
    np.testing.assert_allclose(*outputs, rtol=1e-5, atol=2e-5)


def test_each_rank_draws_its_own_masks(device, tmp_path):
    ones = "dummy_data_param { shape { dim: [4, 64] } data_filler { value: 1 } }"
    model = layer("DummyData", "x", extra=ones) + layer("Dropout", "y", ["x"])
    masks = []
    try:
        caffe.set_solver_count(2)
        for rank in (0, 1, 0):
            caffe.set_solver_rank(rank)
            training = solver(tmp_path, model, random_seed=5)
            training.step(1)
            masks.append(training.net.blobs["y"].data > 0)
    finally:
        caffe.set_solver_count(1)
        caffe.set_solver_rank(0)
    assert (masks[0] == masks[2]).all()
    assert 0.35 < (masks[0] == masks[1]).mean() < 0.65


def test_a_short_training_learns(device, tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    for split, count in (("train", 150), ("test", 30)):
        for name, axes in (("rows", (0, 1)), ("columns", (1, 0))):
            (folder := tmp_path / "images" / split / name).mkdir(parents=True)
            for index in range(count):
                stripes = random.integers(190, size=(28, 1)) + random.integers(60, size=(28, 28))
                Image.fromarray(stripes.transpose(axes).astype(np.uint8)).save(
                    folder / f"{index}.png"
                )
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    recipe = "--arch lenet --pool rankweighting --head drop --epochs 15 --seed 1"
    arguments = f"train folder --source images {recipe} --device {device} --out run"
    done = run_tool("python", "-m", "rankcaffe", *arguments.split(), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert json.loads((tmp_path / "run/result.json").read_text())["test_accuracy"] > 0.9

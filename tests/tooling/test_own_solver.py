import shutil
from pathlib import Path

import caffe
import numpy as np
import pytest
from PIL import Image

import rankcaffe
from rankcaffe import RankcaffeError, Run
from support import synthetic

SOLVER = "base_lr: 0.1 lr_policy: 'fixed' max_iter: 30 random_seed: 3 snapshot_prefix: 'mine'\n"
TESTING = "test_iter: 2 test_interval: 12\n"
BODY = """
layer { name: 'ip' type: 'InnerProduct' bottom: 'x' top: 'ip'
    inner_product_param { num_output: 10 } }
layer { name: 'loss' type: 'SoftmaxWithLoss' bottom: 'ip' bottom: 'y' top: 'loss' }
layer { name: 'top1' type: 'Accuracy' bottom: 'ip' bottom: 'y' top: 'top1' }
"""


def data_layer(digits, split, rule=""):
    return f"""layer {{ name: 'in' type: 'Data' top: 'x' top: 'y' {rule}
        transform_param {{ scale: 0.004 mean_value: 120 }}
        data_param {{ source: '{digits.source}/{split}_lmdb' backend: LMDB batch_size: 10 }} }}"""


@pytest.fixture
def net(digits):
    train = data_layer(digits, "train", "exclude { phase: TEST }")
    return train + data_layer(digits, "test", "include { phase: TEST stage: 'a' }") + BODY


def test_weights_are_caffes_own_and_every_sample_is_scored(cli, digits, net):
    Path("nets").mkdir()
    Path("nets/net.prototxt").write_text("\ufeff" + net, newline="\r\n")
    settings = f"{SOLVER}{TESTING} test_state {{ stage: 'a' }} snapshot: 20"
    Path("nets/solver.prototxt").write_text(f"net: 'net.prototxt' {settings}")
    cli("train", "--solver", "nets/solver.prototxt", "--out", "run")
    run = Run.open("run")
    assert run.result().test_samples == 53
    assert [row["iteration"] for row in run.metrics()] == [12, 24, 30]
    assert Path("run/snapshots/model_iter_20.caffemodel").exists()

    Path("plain.prototxt").write_text(f"net_param {{ {net} }} {settings}")
    solver = caffe.get_solver("plain.prototxt")
    solver.step(30)
    trained = caffe.Net("run/deploy.prototxt", caffe.TEST, weights="run/weights.caffemodel")
    weights, bias = (blob.data for blob in trained.params["ip"])
    np.testing.assert_array_equal(weights, solver.net.params["ip"][0].data)

    images, labels = synthetic.read_lmdb(digits.source / "test_lmdb")
    scores = (images.reshape(53, -1) - 120.0) * 0.004 @ weights.T + bias
    losses = np.log(np.exp(scores).sum(1)) - scores[np.arange(53), labels]
    assert run.result().test_outputs["loss"] == pytest.approx(losses.mean(), rel=1e-4)
    assert rankcaffe.evaluate("run").accuracy == np.mean(scores.argmax(1) == labels)
    Image.fromarray(images[20, 0]).save("digit.png")
    (prediction,) = rankcaffe.predict("run", ["digit.png"])
    assert prediction.probabilities[str(labels[20])] == pytest.approx(np.exp(-losses[20]), rel=1e-4)


def test_separate_nets_for_training_and_testing(digits):
    for split in ("train", "test"):
        Path(f"{split}.prototxt").write_text(data_layer(digits, split) + BODY)
    nets = "train_net: 'train.prototxt' test_net: 'test.prototxt' snapshot_format: HDF5 "
    Path("solver.prototxt").write_text(nets + SOLVER + TESTING)
    result = rankcaffe.train_solver("solver.prototxt", out="run")
    assert (result.test_samples, result.test_accuracy) == (53, 1)
    shutil.copytree("run", "again", ignore=shutil.ignore_patterns("result.json"))
    assert rankcaffe.resume("again").test_outputs == result.test_outputs


def test_a_net_that_is_no_classifier_in_the_old_format():
    Path("net.prototxt").write_text("""
        layers { name: 'in' type: DUMMY_DATA top: 'x' top: 'y' dummy_data_param {
            num: 4 channels: 1 height: 1 width: 1 data_filler { value: 2 } } }
        layers { name: 'ip' type: INNER_PRODUCT bottom: 'x' top: 'ip'
            inner_product_param { num_output: 1 } }
        layers { name: 'error' type: EUCLIDEAN_LOSS bottom: 'ip' bottom: 'y' top: 'error' }""")
    Path("solver.prototxt").write_text(f"net: 'net.prototxt' {SOLVER}{TESTING}")
    result = rankcaffe.train_solver("solver.prototxt", out="run")
    assert (result.test_accuracy, result.test_samples) == (None, 8)
    assert result.test_outputs["error"] < 1e-6
    with pytest.raises(RankcaffeError, match="not a classifier"):
        rankcaffe.predict("run", ["a.png"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("'InnerProduct'", "'InerProduct'", "InerProduct"),
        ("num_output", "nun_output", "solver.prototxt:7:"),
        ("train_lmdb", "gone_lmdb", "gone_lmdb, which"),
        ("max_iter: 30", "", "max_iter must be"),
        ("max_iter", "dropout_rate: '0.5' max_iter", "dropout_rate"),
    ],
)
def test_mistakes_are_found_before_a_run_is_made(cli, net, old, new, message):
    Path("solver.prototxt").write_text(f"net_param {{ {net} }} {SOLVER}".replace(old, new))
    assert message in cli("train", "--solver", "solver.prototxt", exit_code=1).stderr
    assert not Path("runs").exists()

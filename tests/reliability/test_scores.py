import re

import caffe
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from support.netkit import (
    classifier,
    data,
    images_lmdb,
    inputs,
    layer,
    net,
    record,
    run_tool,
    solver,
    write_lmdb,
    write_solver,
)

JUDGED = ["data", "label"]
ACCURACY = layer("Accuracy", "accuracy", JUDGED, ["accuracy", "by_class"])


def one_hot_lmdb(path, predicted, labels):
    images = np.eye(3)[predicted].reshape(-1, 3, 1, 1)
    return write_lmdb(path, map(record, images, labels))


@pytest.mark.parametrize("command", ["train", "test", "score"])
def test_a_perfect_classifier_is_perfect_in_each_class(tmp_path, command):
    labels = [0, 0, 1, 1, 2, 2]
    text = data(one_hot_lmdb(tmp_path / "db", labels, labels), batch=2) + ACCURACY
    if command == "score":
        assert_array_equal(net(text).score()["by_class"], [1, 1, 1])
        return
    (tmp_path / "net").write_text(text)
    net(text).save(tmp_path / "weights")
    options = {
        "train": [
            "--solver",
            write_solver(tmp_path, text, test_iter=3, test_interval=1, max_iter=0),
        ],
        "test": ["--model", tmp_path / "net", "--weights", tmp_path / "weights", "--iterations=3"],
    }
    log = run_tool("caffe", command, *options[command], "--minloglevel=0").stderr
    assert re.findall(r"[\]:] by_class = (\S+)", log) == ["1"] * 3


@pytest.mark.parametrize("batch", [1, 4, 11, 16])
def test_scores_do_not_depend_on_the_batch(tmp_path, batch):
    predicted, labels = np.random.default_rng(0).integers(3, size=(2, 11))
    made = net(
        data(one_hot_lmdb(tmp_path / "db", predicted, labels), batch=batch),
        layer("Accuracy", "accuracy", JUDGED, extra="accuracy_param { ignore_label: 2 }"),
        layer("SoftmaxWithLoss", "loss", JUDGED, extra="loss_param { ignore_label: 2 }"),
    )
    seen = []
    scores = made.score(after_batch=lambda: seen.extend(made.predictions("accuracy")))
    right = (predicted == labels)[labels != 2]
    assert scores["accuracy"] == pytest.approx(right.mean())
    assert scores["loss"] == pytest.approx(np.log(np.e + 2) - right.mean())
    assert_array_equal(seen, predicted)
    assert made.sample_count == 11 and made.blobs["data"].shape[0] == batch


def test_predictions_judge_ties_and_nan_as_accuracy_does():
    made = net(inputs(data=(4, 3), label=(4,)), ACCURACY)
    scores = np.float32([[1, 1, 0], [1, 1, 0], [0, np.nan, 1], [0, 0, 1]])
    assert made.forward(data=scores, label=np.float32([0, 1, 2, 2]))["accuracy"] == 0.25
    assert_array_equal(made.predictions("accuracy"), [1, 0, -1, 2])
    with pytest.raises(caffe.Error, match="give `iterations`"):
        made.score()


def test_a_net_repeats_the_draws_of_its_solver(tmp_path):
    sampling = layer(
        "Dropout", "dropout", ["data"], ["data"], "dropout_param { sample_at_test: true }"
    )
    first, *rest = classifier(images_lmdb(tmp_path / "db")).split("\n")
    text = "\n".join([first, sampling, *rest])
    trainer = solver(tmp_path, text, random_seed=5, test_iter=1, test_interval=100)
    trainer.step(3)
    alone = net(text, phase=caffe.TEST)
    alone.share_with(trainer.net)
    assert_allclose(alone.score(seed=5, iteration=3)["loss"], trainer.score()["loss"])
    assert alone.score(seed=5, iteration=4)["loss"] != trainer.score()["loss"]

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rankcaffe
from rankcaffe import DataSpec, RankcaffeError, Recipe
from support import synthetic


def test_predict_and_eval_agree_on_every_image(cli, animals):
    """They preprocess apart: eval in Caffe's Data layer, predict in NumPy."""
    run, images = animals
    paths = sorted(images.glob("test/*/*.png"))
    predictions = json.loads(cli("predict", run, *paths, "--json").stdout)
    scores = json.loads(cli("eval", run, "--json").stdout)
    assert scores["classes"] == ["cat", "dog", "owl"]
    confusion, losses = np.zeros((3, 3), int), []
    for path, each in zip(paths, predictions, strict=True):
        confusion[tuple(map(scores["classes"].index, (path.parent.name, each["label"])))] += 1
        losses.append(-np.log(each["probabilities"][path.parent.name]))
    assert scores["confusion"] == confusion.tolist()
    assert scores["accuracy"] == confusion.trace() / 9 > 0.6
    assert scores["outputs"]["loss"] == pytest.approx(np.mean(losses), rel=1e-3, abs=1e-6)
    assert "owl" in cli("eval", run).stdout.splitlines()[-1]


def test_confusion_rows_are_the_true_classes(tmp_path, animals):
    shutil.copytree(animals[1], "other")
    for path in Path("other/test/cat").iterdir():
        path.rename(f"other/test/dog/{path.name}")
    own = np.array(rankcaffe.evaluate(animals[0]).confusion)
    other = rankcaffe.evaluate(animals[0], source="other").confusion
    assert other == [[0, 0, 0], list(own[0] + own[1]), list(own[2])]
    assert rankcaffe.evaluate(animals[0], split="train").samples == 30
    synthetic.write_folder(tmp_path / "fish", ("cod", "eel"))
    with pytest.raises(RankcaffeError, match="but the run was trained with"):
        rankcaffe.evaluate(animals[0], source="fish")


def test_monte_carlo_uses_the_scheduled_rate(cli, animals):
    Image.new("RGB", (50, 30), "grey").save("blank.png")
    (plain,) = rankcaffe.predict(animals[0], ["blank.png"])
    (sampled,) = rankcaffe.predict(animals[0], ["blank.png"], samples=30)
    assert plain.deviations is None
    assert max(sampled.deviations.values()) > 0
    assert 0 < sampled.mutual_information < np.log(3)
    assert [sampled] == rankcaffe.predict(animals[0], ["blank.png"], samples=30)
    assert "±" in cli("predict", animals[0], "blank.png", "--samples", "5").stdout


def test_stereo_pairs_and_a_model_with_nothing_to_sample(tmp_path):
    images, labels = synthetic.write_norb(tmp_path / "in", small=True)["testing"]
    data = DataSpec("smallnorb", "in", size=16)
    rankcaffe.train(data, Recipe("lenet", epochs=25, batch_size=3), out="run")
    for name, view in zip(("left.png", "right.png"), images[4], strict=True):
        Image.fromarray(view).save(name)
    (prediction,) = rankcaffe.predict("run", ["left.png", "right.png"])
    assert (labels[4], prediction.label) == (3, "truck")
    for pairs in (images[4], images[4:5], images[4:5].transpose(0, 2, 3, 1)):
        assert [each.probabilities for each in rankcaffe.predict("run", pairs)] == [
            prediction.probabilities
        ]
    with pytest.raises(RankcaffeError, match="stereo pairs"):
        rankcaffe.predict("run", ["left.png"])
    with pytest.raises(RankcaffeError, match="no random masks"):
        rankcaffe.predict("run", ["left.png", "right.png"], samples=4)

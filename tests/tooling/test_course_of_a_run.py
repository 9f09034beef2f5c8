"""The best epoch, early ends, extension, and what a run says of itself."""

import dataclasses
import re
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tensorboardX.proto.event_pb2 import Event

import rankcaffe
from rankcaffe import DataSpec, RankcaffeError, Recipe, Run
from rankcaffe.runs import balance
from rankcaffe.runs.scoring import Samples, Scores
from rankcaffe.sweeps import watching
from rankcaffe.training import loop
from support import synthetic

RECIPE = Recipe("lenet", epochs=8, batch_size=7, optimizer="adamw", translate=1, cutout=3)


def like(**options):
    return dataclasses.replace(RECIPE, **options)


@pytest.fixture(scope="module")
def misleading(tmp_path_factory):
    """The validation labels are rotated, so the more a net learns the worse it does on them."""
    folder = tmp_path_factory.mktemp("misleading")
    synthetic.write_folder(folder / "in", side=16)
    synthetic.write_folder(folder / "rotated", ("dog", "owl", "cat"), 3, 12, side=16)
    (folder / "rotated/test").rename(folder / "in/val")
    return rankcaffe.prepare_data(DataSpec("folder", folder / "in"), folder / "data")


def weights(run, name="weights"):
    return Path(run, f"{name}.caffemodel").read_bytes()


def figures(run):
    return [{**row, "seconds": 0} for row in Run.open(run).metrics()]


def test_keep_picks_the_weights_that_the_result_is_of(misleading):
    last, best = (rankcaffe.train(misleading, like(keep=keep)) for keep in (None, "best"))
    rows = figures(best)
    top = max(rows, key=lambda row: (row["validation_accuracy"], -row["validation_loss"]))
    assert best.best_epoch == last.best_epoch == top["epoch"] < 8
    assert (last.kept, last.validation_loss) == ("last", rows[-1]["validation_loss"])
    assert (best.kept, best.validation_loss) == ("best", top["validation_loss"])
    assert weights(best) == weights(best, "best") == weights(last, "best") != weights(last)
    assert weights(best, "last") == weights(last)
    assert rankcaffe.evaluate(best).outputs == pytest.approx(best.test_outputs)
    assert best.test_loss != last.test_loss


def test_patience_stops_a_run_and_extension_renews_it(cli, misleading):
    options = "--arch lenet --optimizer adamw --batch-size 7 --epochs 30 --patience 3 --out run"
    printed = cli("train", "folder", "--source", misleading.folder, *options.split())
    result = Run.open("run").result()
    assert (result.stopped_by, result.kept) == ("patience", "best")
    assert result.epochs == result.best_epoch + 3
    assert f"stopped by patience after epoch {result.epochs}" in printed.stdout
    assert re.search(r"epoch 2 of 30: loss .* s, \d+ (s|min) left\)", printed.stderr)
    assert rankcaffe.resume("run") == result
    longer = rankcaffe.resume("run", epochs=40)
    assert (longer.epochs, longer.test_loss) == (result.epochs + 3, result.test_loss)


def test_a_callback_sees_each_epoch_and_can_end_the_run(misleading):
    seen = []
    result = rankcaffe.train(
        misleading, RECIPE, on_epoch=lambda row: seen.append(row) or row["epoch"] == 2
    )
    assert (result.epochs, result.stopped_by) == (2, "callback")
    assert seen == Run.open(result).metrics()


@pytest.mark.parametrize("saves", [True, False])
def test_a_run_resumes_exactly_after_a_pruner_raises_or_a_crash(misleading, monkeypatch, saves):
    recipe = like(keep="best", lr_schedule="one-cycle", label_smoothing=0.1, balance_classes=True)
    whole = rankcaffe.train(misleading, recipe)

    def prune(row):
        if row["epoch"] == 5:
            raise LookupError

    with pytest.raises(LookupError), monkeypatch.context() as crash:
        if not saves:
            crash.setattr(loop._Training, "_save", lambda _: None)
        rankcaffe.train(misleading, recipe, out="run", on_epoch=prune)
    seen = []
    rankcaffe.resume("run", on_epoch=seen.append)
    assert len(seen) == (3 if saves else 8)
    assert figures("run") == figures(whole)
    assert [weights("run", name) for name in ("weights", "last")] == [
        weights(whole, name) for name in ("weights", "last")
    ]


def test_an_extended_run_is_the_longer_run_if_its_rate_ignores_the_length(cli, misleading):
    whole = rankcaffe.train(misleading, like(keep="best", epochs=5), out="runs/whole")
    rankcaffe.train(misleading, like(keep="best", epochs=2), out="runs/short")
    for _ in range(2):
        cli("train", "--resume", "runs/short", "--epochs", 5)
    assert figures("runs/short") == figures(whole)
    assert weights("runs/short", "last") == weights(whole, "last")
    assert Run.open("runs/short").result().test_loss == whole.test_loss
    assert Run.open("runs/short").options["epochs"] == 5
    with pytest.raises(RankcaffeError, match="has had 5 epochs already"):
        rankcaffe.resume("runs/short", epochs=4)
    assert Run.open("runs/short").result().epochs == 5


def test_a_run_whose_data_is_gone_stays_finished():
    synthetic.write_folder(Path("in"), side=16)
    result = rankcaffe.train(DataSpec("folder", "in"), like(epochs=1))
    for folder in ("in", "cache"):
        shutil.rmtree(folder)
    with pytest.raises(RankcaffeError, match="does not exist"):
        rankcaffe.resume(result, epochs=2)
    assert Run.open(result).result() == result


def test_tensorboard_has_each_row_once_after_an_extension(misleading):
    result = rankcaffe.train(misleading, like(epochs=2, tensorboard=True))
    rankcaffe.resume(result, epochs=3)
    stream = b"".join(file.read_bytes() for file in (result.folder / "tensorboard").iterdir())
    points = []
    while stream:
        [size] = struct.unpack("<Q", stream[:8])
        event, stream = Event.FromString(stream[12 : 12 + size]), stream[16 + size :]
        points += [
            (event.step, v.simple_value) for v in event.summary.value if v.tag == "train_loss"
        ]
    rows = [(row["iteration"], row["train_loss"]) for row in figures(result)]
    np.testing.assert_allclose(points, rows, rtol=1e-6)


def test_uneven_classes_get_a_balanced_accuracy_and_balancing_finds_the_rare_one(cli):
    # The rare class has a mark, but so has a tenth of the common one, and those are more.
    labels = np.array([0] * 100 + [1] * 4)
    images = np.zeros((104, 16, 16), np.uint8)
    images[90:, 4:12, 4:12] = 255
    for split in ("train", "test"):
        for number, (image, label) in enumerate(zip(images, labels, strict=True)):
            Path("in", split, str(label)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(f"in/{split}/{label}/{number}.png")
    command = (
        "train folder --source in --arch lenet --optimizer adam --lr-schedule cosine --epochs 15"
    )
    plain, balanced = (cli(*command.split(), *more).stdout for more in ([], ["--balance-classes"]))
    assert "test balanced accuracy 50.00%" in plain
    assert "96.2% is hardly better than always answering the commonest class" in plain
    assert "test balanced accuracy 95.00%" in balanced
    assert "warning" not in balanced
    assert "test balanced accuracy 95.00%" in cli("eval", "runs/folder-lenet-max-2").stdout


@pytest.mark.parametrize(
    ("classes", "each", "hits", "warns"),
    [
        (2, 500, 270, True),
        (2, 500, 320, False),
        (100, 50, 4, False),
        (3, 5, 2, True),
        (2, 1, 1, False),
    ],
)
def test_when_a_model_is_hardly_better_than_a_guess(classes, each, hits, warns):
    labels = np.repeat(np.arange(classes), each)
    predictions = np.where(np.arange(len(labels)) % each < hits, labels, (labels + 1) % classes)
    scores = Scores(len(labels), None, None, {}, classes, Samples(labels, predictions, [], [], []))
    assert bool(balance.warnings(scores)) == warns
    assert balance.if_uneven(scores) is None


def test_a_sweep_shows_its_running_trial_which_is_not_to_be_extended(
    misleading, monkeypatch, capsys
):
    monkeypatch.setattr(watching, "_SECONDS_BETWEEN_NOTES", 0.01)
    options = {"dataset": "folder", "source": misleading, "arch": "lenet", "epochs": 12}
    [trial] = rankcaffe.run_sweep({"seeds": [4], "options": options}, "sweep")
    assert re.search(r"seed 4: epoch \d+ of 12, loss [\d.]+, \d+ \w+ left", capsys.readouterr().err)
    with pytest.raises(RankcaffeError, match="extend a copy"):
        rankcaffe.resume(trial, epochs=13)

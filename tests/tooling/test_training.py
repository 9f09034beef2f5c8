import dataclasses
import json
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import caffe
import pytest

import rankcaffe
from rankcaffe import DataSpec, RankcaffeError, Recipe, Run, TrainingStopped
from rankcaffe.files import locked
from rankcaffe.options import ARCHITECTURES, to_values
from rankcaffe.training import loop
from support import synthetic

QUICK = Recipe("lenet", epochs=1)
# Everything that draws random numbers, and epochs that are no whole number of batches.
NOISY = Recipe(
    "lenet",
    "rankstochastic",
    head="drop",
    dropout_schedule="0:0.1->0.4*2",
    crop=15,
    mirror=True,
    epochs=4,
    batch_size=12,
)


def outcome(folder):
    """All that a run reached, apart from its timings."""
    run = Run.open(folder)
    result = dataclasses.replace(run.result(), folder=None, seconds_per_epoch=None)
    metrics = [{**row, "seconds": None} for row in run.metrics()]
    return (run.folder / "weights.caffemodel").read_bytes(), result, metrics


def interrupt_at(monkeypatch, iteration, number=signal.SIGINT):
    step = loop._Training._step

    def step_then_signal(self):
        step(self)
        if self._checkpoint.iteration == iteration:
            signal.raise_signal(number)

    monkeypatch.setattr(loop._Training, "_step", step_then_signal)


def test_a_run_folder(digits):
    result = rankcaffe.train(dataclasses.replace(digits, validation=0.15), NOISY, out="run")
    assert {path.name for path in Path("run").glob("[!.]*")} == {
        *("run.json", "train_test.prototxt", "solver.prototxt", "deploy.prototxt", "train.log"),
        *("checkpoint.json", "snapshots", "metrics.csv", "weights.caffemodel", "result.json"),
        *("predictions.npz", "best.caffemodel"),
    }
    assert len(list(Path("run/snapshots").iterdir())) == 2
    run = Run.open("run")
    assert (run.seed, run.environment["caffe"]) == (1, caffe.__version__)
    assert (result, result.test_samples) == (run.result(), 53)
    rows = run.metrics()
    assert [row["iteration"] for row in rows] == [15, 29, 43, 57]  # 170 / 12 an epoch
    assert rows[0]["dropout_rate"] == 0
    assert (
        0.1 <= rows[1]["dropout_rate"] < rows[2]["dropout_rate"] <= rows[3]["dropout_rate"] == 0.4
    )
    assert rows[-1]["validation_accuracy"] == result.validation_accuracy > 0.8
    assert "test_accuracy" not in rows[0]


@pytest.mark.parametrize("arch", [arch for arch in ARCHITECTURES if arch != "lenet"])
def test_each_architecture_trains_and_reloads(tmp_path, arch):
    synthetic.write_folder(tmp_path / "in", train=6, test=3, side=16)
    result = rankcaffe.train(DataSpec("folder", "in"), Recipe(arch, "rankave", epochs=1))
    loss = rankcaffe.evaluate(result.folder).outputs["loss"]
    assert loss == pytest.approx(result.test_outputs["loss"])


def test_runs_never_overwrite(digits):
    first, second = rankcaffe.train(digits, QUICK), rankcaffe.train(digits, QUICK)
    assert (first.folder.name, second.folder.name) == ("mnist-lenet-max-1", "mnist-lenet-max-2")
    assert outcome(first.folder) == outcome(second.folder)
    other = rankcaffe.train(digits, dataclasses.replace(QUICK, seed=2))
    assert outcome(other.folder)[0] != outcome(first.folder)[0]
    for write in (rankcaffe.train, rankcaffe.write_prototxt):
        with pytest.raises(RankcaffeError, match="already holds a run"):
            write(digits, QUICK, out=first.folder)
    with pytest.raises(RankcaffeError, match="not empty"):
        rankcaffe.train(digits, QUICK, out="runs")
    with pytest.raises(RankcaffeError, match="started with pool max, not ave"):
        rankcaffe.train(digits, Recipe("lenet", "ave"), out=first.folder, resume_existing=True)


@pytest.mark.parametrize(("iteration", "number"), [(17, signal.SIGINT), (23, signal.SIGTERM)])
def test_a_stopped_run_resumes_exactly_even_after_a_move(
    cli, digits, monkeypatch, iteration, number
):
    rankcaffe.train(digits, NOISY, out="whole")
    interrupt_at(monkeypatch, iteration, number)
    with pytest.raises(TrainingStopped, match=f"stopped at iteration {iteration}"):
        rankcaffe.train(digits, NOISY, out="stopped")
    shutil.move("stopped", "moved")
    with pytest.raises(RankcaffeError, match="has not finished"):
        rankcaffe.evaluate("moved")
    with locked(Path("moved")), pytest.raises(RankcaffeError, match="in use"):
        rankcaffe.resume("moved")
    cli("train", "--resume", "moved")
    assert outcome("moved") == outcome("whole")


def test_a_run_killed_at_random_moments_resumes_exactly(digits):
    recipe = dataclasses.replace(NOISY, epochs=8)
    start = time.monotonic()
    rankcaffe.train(digits, recipe, out="whole")
    duration, moments = time.monotonic() - start, random.Random(0)
    values = to_values(digits, recipe)
    flags = [f"--{k.replace('_', '-')}" + f"={v}" * (v is not True) for k, v in values.items()]
    command = [sys.executable, "-m", "rankcaffe", "train", "mnist", *flags[1:], "--resume=killed"]
    command.append("--device=cpu")
    for _ in range(3):
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            assert "training on" in process.stderr.readline() or Path("killed/result.json").exists()
            time.sleep(moments.uniform(0.1, 0.4) * duration)
            process.kill()
    rankcaffe.resume("killed")
    assert outcome("killed") == outcome("whole")


def test_resuming_needs_the_same_data(tmp_path, monkeypatch):
    synthetic.write_idx(tmp_path / "in")
    interrupt_at(monkeypatch, 2)
    with pytest.raises(TrainingStopped):
        rankcaffe.train(DataSpec("mnist", "in"), QUICK, out="run")
    shutil.rmtree("cache")
    shutil.move("in", "original")
    synthetic.write_idx(tmp_path / "in", seed=3)
    with pytest.raises(RankcaffeError, match="the data has changed"):
        rankcaffe.resume("run")
    assert rankcaffe.resume("run", source="original").iterations == 4


def test_divergence_is_an_error_and_gives_no_result(digits):
    with pytest.raises(caffe.DivergedError):
        rankcaffe.train(digits, Recipe("lenet", learning_rate=1e9), out="run")
    assert json.loads(Path("run/failure.json").read_text())["status"] == "diverged"
    assert not Path("run/result.json").exists()


def test_a_run_from_a_later_release_is_refused(animals):
    path = Path(shutil.copytree(animals[0], "run"), "run.json")
    path.write_text(path.read_text().replace('"format": 2', '"format": 3'))
    with pytest.raises(RankcaffeError, match="format 3"):
        rankcaffe.evaluate("run")


def test_a_run_keeps_the_data_that_it_started_on(tmp_path, monkeypatch):
    synthetic.write_idx(tmp_path / "in")
    synthetic.write_idx(tmp_path / "other", 300, 31, seed=5)
    rankcaffe.prepare_data(DataSpec("mnist", "in", validation=0.2))
    recipe = Recipe("lenet", epochs=2, batch_size=20)
    rankcaffe.train("mnist", recipe, out="undisturbed")
    step = loop._Training._step

    def convert_again_then_step(self):
        if self._checkpoint.iteration == 1:
            rankcaffe.prepare_data(DataSpec("mnist", "other", validation=0.5))
        step(self)

    monkeypatch.setattr(loop._Training, "_step", convert_again_then_step)
    assert rankcaffe.train("mnist", recipe, out="run").test_samples == 53
    assert outcome("run") == outcome("undisturbed")
    with pytest.raises(RankcaffeError, match="the data has changed"):
        rankcaffe.evaluate("run")


def test_a_run_prints_and_records_the_data_that_it_found(cli, tmp_path):
    synthetic.write_idx(tmp_path / "in", side=20)
    cli("data", "mnist", "--source", "in", "--size", "16", "--validation", "0.9")
    printed = cli("train", "mnist", "--arch", "lenet", "--epochs", "1", "--out", "run").stderr
    assert "20 train, 180 validation, 53 test images of 1 x 16 x 16" in printed
    options = Run.open("run").options
    assert (options["size"], options["validation"]) == (16, 0.9)


def test_commas_in_the_paths_of_a_net_with_initial_weights(tmp_path):
    synthetic.write_folder(tmp_path / "in", train=3, test=3, side=8)
    data = rankcaffe.prepare_data(DataSpec("folder", "in"), "a, b")
    run = rankcaffe.train(DataSpec("folder", "a, b"), Recipe("nin", epochs=1), out="c,d").folder
    trained, fitted = (
        caffe.Net(run / "deploy.prototxt", caffe.TEST, weights=file).params["whiten"][0].data
        for file in (run / "weights.caffemodel", data.folder / "whitening.caffemodel")
    )
    assert fitted.any()
    assert (trained == fitted).all()


def test_what_a_user_shares_names_no_folder(cli, digits, animals):
    own = rankcaffe.train(digits, QUICK, out="run").folder
    cli("export", own, "--format", "caffe", "--out", "stock")
    cli("export", animals[0], "--out", "net.onnx")
    shared = [*Path("stock").iterdir(), Path("net.onnx")]
    shared += [file for run in (own, animals[0]) for file in run.rglob("*.caffemodel")]
    assert len(shared) == 8
    for file in shared:
        assert own.parents[1].name.encode() not in file.read_bytes(), file

"""format1/ is a sweep of one shrunken LeNet, as release 0.1 wrote it. Never regenerate it."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

import rankcaffe
from rankcaffe import Dataset, DataSpec, Run
from support import synthetic


@pytest.fixture
def run(tmp_path):
    shutil.copytree(Path(__file__).with_name("format1"), "sweep")
    synthetic.write_idx(tmp_path / "raw", 100, 20)
    return Run.open("sweep/run")


def test_the_same_files_convert_to_the_same_records(run):
    converted = rankcaffe.prepare_data(DataSpec("mnist", "raw", validation=0.2))
    assert converted.manifest() == Dataset.open(Path("sweep")).manifest()


def test_the_run_scores_what_it_recorded(run):
    scores = rankcaffe.evaluate(run.folder, source="raw")
    assert scores.outputs == pytest.approx(run.result().test_outputs, rel=1e-4)


def test_the_checkpoint_resumes(run):
    recorded, metrics = run.result(), run.metrics()
    for name in ("result.json", "weights.caffemodel", "metrics.csv"):
        (run.folder / name).unlink()
    resumed = rankcaffe.resume(run.folder, source="raw")
    assert resumed.test_outputs == pytest.approx(recorded.test_outputs, rel=1e-4)
    assert run.metrics() == metrics


def test_the_sweep_is_reported(run):
    page = rankcaffe.write_report("sweep").read_text()
    assert f"test accuracy of {run.result().test_accuracy:.2%}" in page


def as_own_solver(run):
    """Format 1 differed in nothing else for a solver file, and took its test net for the test."""
    stored = json.loads((run.folder / "run.json").read_text())
    stored["options"] = {"solver": "/tmp/stored/solver.prototxt"}
    (run.folder / "run.json").write_text(json.dumps(stored))
    for name in ("metrics.csv", "checkpoint.json"):
        text = (run.folder / name).read_text()
        (run.folder / name).write_text(text.replace("validation_", "test_"))
    result = json.loads((run.folder / "result.json").read_text())
    result |= {"test_accuracy": 0.45, "validation_accuracy": None}
    (run.folder / "result.json").write_text(json.dumps(result))
    return Run.open(run.folder)


def test_a_solvers_validation_figures_get_their_name_and_the_run_resumes(run):
    metrics, own = run.metrics(), as_own_solver(run)
    assert (own.result().validation_accuracy, own.result().test_accuracy) == (0.45, None)
    assert own.metrics() == metrics
    (own.folder / "result.json").unlink()
    resumed = rankcaffe.resume(own.folder, source="raw")
    assert (resumed.validation_accuracy, resumed.test_accuracy) == (0.45, 0.5)
    assert own.metrics() == metrics


def test_the_run_predicts_and_exports(run):
    images, labels = synthetic.write_idx(Path("raw"), 100, 20)["test"]
    for at, image in enumerate(images):
        Image.fromarray(image[0]).save(f"{at}.png")
    predictions = rankcaffe.predict(run.folder, [f"{at}.png" for at in range(20)])
    assert sum(each.label == str(n) for each, n in zip(predictions, labels, strict=True)) == 10
    assert b"/tmp/stored" not in rankcaffe.export_model(run.folder, "net.onnx").read_bytes()


def test_the_sweep_goes_on_with_the_trial_that_it_has(run):
    """The name is the one that format 1 gave this trial."""
    trial = Path("sweep/runs/mnist-lenet-rankave-dropout-80d8a985b1-seed7")
    trial.parent.mkdir()
    run.folder.rename(trial)
    (trial / "result.json").unlink()
    options = {name: value for name, value in run.options.items() if name != "seed"}
    lines = [
        f"{name} = {json.dumps(value)}" for name, value in (options | {"source": "raw"}).items()
    ]
    Path("sweep.toml").write_text("\n".join(["seeds = [7]", "[options]", *lines]))
    assert rankcaffe.run_sweep("sweep.toml", "sweep") == {trial.absolute(): "finished"}
    assert Run.open(trial).result().test_accuracy == 0.5


def test_the_run_is_extended(run):
    metrics = run.metrics()
    longer = rankcaffe.resume(run.folder, source="raw", epochs=len(metrics) + 1)
    assert Run.open(longer).metrics()[:-1] == metrics
    assert longer.train_loss < metrics[-1]["train_loss"]

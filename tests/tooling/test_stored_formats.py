"""format1/ is a sweep of one shrunken LeNet, as release 0.1 wrote it. Never regenerate it."""

import shutil
from pathlib import Path

import pytest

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

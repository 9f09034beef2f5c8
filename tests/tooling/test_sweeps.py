import json
import math
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rankcaffe
from rankcaffe import DataSpec, RankcaffeError, Recipe, Run
from rankcaffe.options import HEADS, POOLS, to_values
from rankcaffe.runs.plan import Plan
from rankcaffe.sweeps.grid import read_grid
from rankcaffe.sweeps.trial import KILLED_FROM_OUTSIDE, run_trial
from support import synthetic

ROOT = Path(__file__).parents[2]


def write_sweep(digits, text, seeds=(1,)):
    options = f"dataset = 'mnist'\nsource = '{digits.source}'\narch = 'lenet'\nepochs = 2"
    Path("sweep.toml").write_text(f"seeds = {list(seeds)}\n[options]\n{options}\n{text}")
    return Path("sweep.toml")


def test_options_without_effect_do_not_multiply_trials(digits):
    grid = read_grid(write_sweep(digits, "[grid]\npool = ['MAX', 'rankave']\nselect-num = [2, 3]"))
    found = [(recipe.pool, recipe.select_num) for _, recipe in grid.configurations]
    assert found == [("max", None), ("rankave", 2), ("rankave", 3)]


@settings(max_examples=25)
@given(
    st.fixed_dictionaries(
        {
            name: st.lists(values, min_size=1, max_size=3, unique=True)
            for name, values in {
                "pool": st.sampled_from(POOLS),
                "head": st.sampled_from(HEADS),
                "epochs": st.integers(1, 99),
            }.items()
        }
    )
)
def test_a_grid_is_the_product_of_its_axes(digits, axes):
    text = "[grid]\n" + "\n".join(f"{name} = {values}" for name, values in axes.items())
    recipes = [recipe for _, recipe in read_grid(write_sweep(digits, text)).configurations]
    assert len(recipes) == math.prod(map(len, axes.values()))
    for name, values in axes.items():
        assert {getattr(recipe, name) for recipe in recipes} == set(values)


@given(
    st.sampled_from(["", "[options]", "[grid]", "[baseline]"]),
    st.sampled_from(["seeds", "grid", "title", "source", "pool", "p_a", "crop", "mirror", "folds"]),
    st.sampled_from(["-1", "nan", "true", "''", "[]", "[[1]]", "{}", "[{}]", "1979-05-27", "1e99"]),
)
def test_any_value_gives_a_grid_or_names_the_file(table, key, value):
    Path("odd.toml").write_text(f"{table}\n{key} = {value}\n[[grid]]\ndataset = 'norb'")
    try:
        outcome = read_grid(Path("odd.toml")).configurations[0][0].dataset
    except RankcaffeError as error:
        outcome = str(error)[:8]
    assert outcome in ("norb", "odd.toml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[grid]\npol = ['max']", "Did you mean pool?"),
        ("[grid]\npool = []", "pool is an empty list"),
        ("[grid]\np_a = [0.5, 2]", "p_a must be in"),
        ("[grid]\nepochs = [1, 2.5]", "epochs must be a whole number"),
        ("[grid]\ndropout_schedule = ['0.5', '0.5*']", "0.5*"),
        ("[grid]\ncrop = [16, 9]", "too small for lenet"),
        ("[grid]\nseed = [1, 2]", "takes no seed"),
        ("validation = 0", "validation must be above 0"),
        ("[baseline]\npool = 'ave'", "matches none"),
        ("[grid]\nhead = ['dense', 'drop']\n[baseline]\npool = 'max'", "must match one"),
        (f"[grid]\ncrop = {[*range(1, 200)]}\nepochs = {[*range(1, 200)]}", "limit of 10,000"),
        ("[grid\n", "line 7"),
        ("[grid]\np_a = 0.3\np-a = 0.7", "p_a and p-a are the same option"),
        ("solver = 'mine.prototxt'", "give arch or solver, not both"),
    ],
)
def test_a_bad_sweep_trains_nothing(digits, text, message):
    with pytest.raises(RankcaffeError) as error:
        rankcaffe.run_sweep(write_sweep(digits, text), "out")
    assert message in str(error.value)
    assert not Path("out/runs").exists()


@pytest.mark.parametrize("path", sorted(ROOT.glob("sweeps/*.toml")), ids=lambda path: path.name)
def test_shipped_sweeps_are_valid(path):
    grid = read_grid(path)
    trials = {str(at): to_values(*each) for at, each in enumerate(grid.configurations)}
    groups = Plan(grid.title, grid.baseline, trials).groups()
    assert groups
    assert all(len(group.configurations) >= 3 for group in groups)


def test_failures_are_recorded_and_running_again_resumes(cli, digits):
    sweep = write_sweep(digits, "[grid]\nlearning_rate = [1e9, 0.02, 0.01]")
    diverging, blocked, healthy = rankcaffe.run_sweep(sweep, "out", check_only=True)
    blocked.mkdir(parents=True)
    (blocked / ".lock").mkdir()
    printed = cli("sweep", sweep, "--out", "out", "--jobs", "2", exit_code=1).stdout
    assert "1 diverged, 1 failed, 1 finished" in printed
    assert ".lock" in json.loads((blocked / "failure.json").read_text())["message"]
    assert "seed 1: diverged" in Path("out/report.md").read_text()

    (blocked / ".lock").rmdir()
    stamps = [(folder / "train.log").stat().st_mtime_ns for folder in (diverging, healthy)]
    assert "1 diverged, 2 finished" in cli("sweep", sweep, "--out", "out").stdout
    assert stamps == [(folder / "train.log").stat().st_mtime_ns for folder in (diverging, healthy)]
    alone = rankcaffe.train(DataSpec("mnist", digits.source, 0.1), Recipe("lenet", epochs=2))
    assert Run.open(healthy).result().test_outputs == pytest.approx(alone.test_outputs, rel=1e-4)


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def test_a_dask_cluster_finishes_after_losing_a_worker(digits):
    distributed = pytest.importorskip("distributed")
    sweep = write_sweep(digits, "[grid]\nepochs = 12\nbatch_size = 10", seeds=(1, 2))
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}
    with ExitStack() as stack:
        cluster = stack.enter_context(distributed.LocalCluster(n_workers=0, **loopback))
        options = "--nthreads 1 --no-nanny --no-dashboard --host 127.0.0.1"
        options += " --dashboard-address 127.0.0.1:0"
        command = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address]
        workers = []
        for _ in range(2):
            worker = subprocess.Popen(
                [*command, *options.split()], env=os.environ | {"OMP_NUM_THREADS": "1"}
            )
            workers.append(stack.enter_context(worker))
            stack.callback(worker.kill)
        wait_for(lambda: len(cluster.scheduler.workers) == 2)
        running = ThreadPoolExecutor(1).submit(
            rankcaffe.run_sweep, sweep, "out", scheduler=cluster.scheduler_address
        )

        def is_training(worker):
            children = Path(f"/proc/{worker.pid}/task").glob("*/children")
            pids = "".join(path.read_text() for path in children).split()
            return any("train.log" in str(Path(f"/proc/{pid}/fd/2").resolve()) for pid in pids)

        wait_for(lambda: next(filter(is_training, workers), None)).kill()
        statuses = running.result(timeout=180)
    assert list(statuses.values()) == ["finished"] * 2
    assert all(Run.open(folder).result().epochs == 12 for folder in statuses)


def test_an_axis_without_effect_is_pointed_out(cli, digits):
    text = "p_a = 0.3\n[grid]\npool = ['max', 'ave']\nselect_num = [2, 3]\nbatch_size = [500, 600]"
    ended = cli("sweep", write_sweep(digits, text), "--out", "out", "--check")
    idle = [line.split()[0] for line in ended.stderr.splitlines() if "has no effect" in line]
    assert idle == ["p_a", "select_num", "batch_size"]  # Both batches exceed the 180 images.
    assert "2 trials" in ended.stdout


def test_a_trial_refuses_data_that_changed_during_the_sweep(tmp_path, monkeypatch):
    def convert(seed):
        synthetic.write_idx(tmp_path / "in", seed=seed)
        rankcaffe.prepare_data(DataSpec("mnist", "in", validation=0.1), "data")

    def convert_then_run(*arguments):
        convert(5)
        return run_trial(*arguments)

    convert(0)
    monkeypatch.setattr("rankcaffe.sweeps.executors.run_trial", convert_then_run)
    statuses = rankcaffe.run_sweep(write_sweep(DataSpec("mnist", "data"), ""), "out")
    ((folder, status),) = statuses.items()
    assert status == "failed"
    assert "changed since the sweep began" in (folder / "failure.json").read_text()


def test_a_trial_that_gets_sigterm_saves_and_says_so(digits):
    def terminate():
        wait_for(lambda: list(Path("out/runs").glob("*/.progress")))
        children = Path("/proc/self/task").glob("*/children")
        for pid in "".join(path.read_text() for path in children).split():
            if b"rankcaffe.sweeps.trial" in Path(f"/proc/{pid}/cmdline").read_bytes():
                os.kill(int(pid), signal.SIGTERM)

    ThreadPoolExecutor(1).submit(terminate)
    (folder,) = rankcaffe.run_sweep(write_sweep(digits, "[grid]\nepochs = 9999"), "out")
    assert json.loads((folder / "failure.json").read_text())["message"] in KILLED_FROM_OUTSIDE
    assert json.loads((folder / "checkpoint.json").read_text())["iteration"] > 0

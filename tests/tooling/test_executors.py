"""Which GPU a trial gets, and what follows a worker's death. The trials here train nothing."""

import asyncio
import socket
import threading
import time
from collections import Counter
from contextlib import ExitStack

import caffe
import pytest

from rankcaffe import RankcaffeError
from rankcaffe.runs.checkpoint import Checkpoint
from rankcaffe.sweeps import executors
from rankcaffe.sweeps.executors import DaskExecutor, LocalExecutor
from rankcaffe.sweeps.gpu_sharing import least_used
from rankcaffe.sweeps.trial import Trial

distributed = pytest.importorskip("distributed")
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(autouse=True)
def _gpus_of_its_own(monkeypatch, tmp_path):
    monkeypatch.setenv("SLURM_JOB_ID", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.fixture
def trials(tmp_path):
    return [Trial(tmp_path / str(number), {}, [], tmp_path) for number in range(8)]


def cluster_of(workers):
    return distributed.LocalCluster(
        n_workers=workers, threads_per_worker=1, processes=False, protocol="tcp", **LOOPBACK
    )


@pytest.mark.parametrize("on_dask", [False, True])
@pytest.mark.parametrize(
    ("device", "jobs", "shares"),
    [
        ("auto", 4, {"gpu:0": 1, "gpu:1": 1, "gpu:2": 1, "gpu:3": 1}),
        ("gpu", 2, {"gpu:0": 1, "gpu:1": 1}),
        ("gpu:3,1", 4, {"gpu:1": 2, "gpu:3": 2}),
        ("cpu", 2, {"cpu": 2}),
    ],
)
def test_trials_spread_over_the_gpus(monkeypatch, trials, on_dask, device, jobs, shares):
    together, used = threading.Barrier(jobs, timeout=60), []

    def pretend(trial, device, *_):
        used.append(device)
        together.wait()
        return ""

    monkeypatch.setattr("caffe.gpu_count", lambda: 4)
    monkeypatch.setattr(executors, "run_trial", pretend)
    with ExitStack() as stack:
        if on_dask:
            executor = DaskExecutor(device, stack.enter_context(cluster_of(jobs)).scheduler_address)
        else:
            executor = LocalExecutor(device, None if device == "auto" else jobs)
        for _ in range(2):  # The second time, every place is free again.
            used.clear()
            assert [failure for _, failure in executor.run(trials[:jobs])] == [""] * jobs
            assert Counter(used) == shares


@pytest.mark.parametrize("jobs", [0, -2])
def test_fewer_than_one_job_is_refused(jobs):
    with pytest.raises(RankcaffeError, match=f"1 or more, not {jobs}"):
        LocalExecutor("cpu", jobs)


def test_a_gpu_is_the_same_under_another_number(monkeypatch):
    with ExitStack() as held:

        def take(visible):
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
            return held.enter_context(least_used([0, 1]))

        assert [take("2,3"), take("2,5"), take("3,2")] == ["gpu:0", "gpu:1", "gpu:0"]


def test_a_worker_says_why_it_uses_the_cpu(monkeypatch, trials, capsys):
    def refuse():
        raise caffe.Error("the driver is too old")

    monkeypatch.setattr("caffe.gpu_count", lambda: 0)
    monkeypatch.setattr("caffe.build_info", lambda: {"cuda": "13.0"})
    monkeypatch.setattr("caffe.set_mode_gpu", refuse)
    monkeypatch.setattr(executors, "run_trial", lambda trial, device: time.sleep(0.1) or device)
    with cluster_of(1) as cluster:
        outcomes = [*DaskExecutor("auto", cluster.scheduler_address).run(trials[:4])]
    assert {device for _, device in outcomes} == {"cpu"}
    remark = f"{socket.gethostname()}: using the CPU: the driver is too old"
    assert capsys.readouterr().err.count(remark) == 1


def advance(trial):
    Checkpoint(Checkpoint.load(trial.folder).iteration + 1).write(trial.folder)


@pytest.fixture
def mortal_cluster():
    """Its address, and a function with which a task kills its worker. Another then joins."""
    with cluster_of(1) as cluster, ExitStack() as stack:

        async def replace(address):
            await cluster.scheduler.remove_worker(address, stimulus_id="death")
            worker = await distributed.Worker(cluster.scheduler_address, nthreads=1, **LOOPBACK)
            stack.callback(cluster.sync, worker.close)

        def die():
            replacing = replace(distributed.get_worker().address)
            asyncio.run_coroutine_threadsafe(replacing, cluster.loop.asyncio_loop).result()

        yield cluster.scheduler_address, die


@pytest.mark.parametrize("signalled", [False, True])
def test_only_a_trial_without_progress_is_given_up(monkeypatch, trials, mortal_cluster, signalled):
    (address, die), starts = mortal_cluster, Counter()
    lasting, deadly, waiting = trials[:3]

    def pretend(trial, device):
        starts[trial.folder] += 1
        if trial == lasting:
            advance(trial)
        if trial == waiting or starts[trial.folder] > 10:
            return ""
        return "killed by SIGTERM" if signalled else die()

    monkeypatch.setattr(executors, "run_trial", pretend)
    outcomes = {trial.folder: why for trial, why in DaskExecutor("cpu", address).run(trials[:3])}
    assert outcomes[lasting.folder] == outcomes[waiting.folder] == ""
    assert starts[lasting.folder] > 10
    assert "no new checkpoint" in outcomes[deadly.folder]
    assert 4 <= starts[deadly.folder] < 8
    assert not list(deadly.folder.iterdir())  # The next sweep counts afresh.


def test_workers_that_die_before_any_trial_starts_end_the_sweep(
    monkeypatch, trials, mortal_cluster
):
    address, die = mortal_cluster
    monkeypatch.setattr(executors, "record_start", lambda folder: die() or 1 / 0)
    ((_, failure),) = DaskExecutor("cpu", address).run(trials[:1])
    assert "its worker died" in failure

"""Build Caffe's solver for a job, on one device or on several GPUs."""

import multiprocessing
import multiprocessing.connection
import os
import signal
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from multiprocessing.process import BaseProcess
from pathlib import Path

import caffe
from caffe.proto.caffe_pb2 import NetParameter, SolverParameter

from rankcaffe.caffe_log import caffe_log
from rankcaffe.data.dataset import WHITENING, Dataset
from rankcaffe.devices import activate
from rankcaffe.errors import RankcaffeError
from rankcaffe.nets import prototxt, surgery
from rankcaffe.nets.classifiers import classifier_names
from rankcaffe.nets.job import MAX_ITERATIONS, Job
from rankcaffe.nets.weights import load_and_list_untrained
from rankcaffe.runs.scoring import for_scoring
from rankcaffe.terminal import note


def check(job: Job, dataset: Dataset | None) -> list[str]:
    """Raise whatever Caffe has against the job, and return what the user should know of it."""
    test_net = job.test_net()
    with caffe_log(), tempfile.TemporaryDirectory() as scratch:
        activate([])
        settings = _settings(job, [for_scoring(test_net)] if test_net else [], [], False)
        settings.snapshot_prefix = str(Path(scratch, "check"))
        solver = _build(prototxt.to_text(settings), None)
        getattr(solver, "lr", None)  # Caffe would not look at lr_policy before the first step.
        net = solver.net
        del solver  # Its test nets' threads would go on logging after this block.
        if dataset and (comparison := surgery.accuracy_or_class_loss(job.train_net())):
            scores, labels = (net.blobs[name].count for name in comparison.bottom)
            if scores // labels < len(dataset.classes):
                raise RankcaffeError(
                    f"{dataset.name} has {len(dataset.classes)} classes, "
                    f"but the net's {comparison.bottom[0]} has {scores // labels} outputs"
                )
        # The whitening filter is no attempt to fill the net.
        weights = [name for name in job.solver.weights if Path(name).name != WHITENING]
        untrained = load_and_list_untrained(net, job.solver.weights) if weights else []
    if not untrained:
        return []
    if set(untrained) <= set(classifier_names(job.train_net())):
        return [f"the weights have no classifier for these classes: {', '.join(untrained)} is new"]
    return [f"{', '.join(weights)} leaves these layers untrained: {', '.join(untrained)}"]


@contextmanager
def open_solver(
    job: Job, test_nets: list[NetParameter], gpus: list[int], state: Path | None
) -> Iterator[caffe.Solver]:
    """Yield a solver that tests only when asked, restored from `state` if that is given."""
    settings = prototxt.to_text(_settings(job, test_nets, gpus, restoring=state is not None))
    if len(gpus) > 1:
        with _leader(settings, state, gpus) as solver:
            yield solver
    else:
        activate(gpus)
        yield _build(settings, state)


def _settings(
    job: Job, test_nets: list[NetParameter], gpus: list[int], restoring: bool
) -> SolverParameter:
    settings, train_net = surgery.copy(job.solver), job.train_net()
    settings.ClearField("average_loss")
    settings.ClearField("device_id")
    if restoring and not all(map(Path.exists, map(Path, settings.weights))):
        settings.ClearField("weights")  # Format 1 kept no copy, and the state has the train net's.
    if settings.HasField("precision"):
        # Scores are those of the model that `eval`, `predict` and `export` give, on any device.
        train_net.precision = settings.precision
        settings.ClearField("precision")
    settings.train_net_param.CopyFrom(train_net)
    settings.test_net_param.extend(test_nets)
    settings.test_iter[:] = [*settings.test_iter] * len(test_nets)
    settings.test_interval, settings.test_initialization = MAX_ITERATIONS, False
    settings.solver_mode = settings.GPU if gpus else settings.CPU
    return settings


def _build(settings: str, state: Path | None) -> caffe.Solver:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".prototxt") as file:
        file.write(settings)
        file.flush()
        solver = caffe.get_solver(file.name)
    if state:
        solver.restore(str(state))
    return solver


@contextmanager
def _leader(settings: str, state: Path | None, gpus: list[int]) -> Iterator[caffe.Solver]:
    """Be rank 0 of Caffe's NCCL training, with one more process for each further GPU."""
    if not caffe.has_nccl():
        raise RankcaffeError("this build has no NCCL, so it trains on one GPU only")
    arguments = (settings, state, gpus, caffe.NCCL.new_uid())
    spawn, ending = multiprocessing.get_context("spawn"), threading.Event()
    followers = [
        spawn.Process(target=_follow, args=(*arguments, rank), daemon=True)
        for rank in range(1, len(gpus))
    ]
    with ExitStack() as cleanup:
        for follower in followers:
            follower.start()
            cleanup.callback(follower.kill)
        cleanup.callback(ending.set)
        _exit_when_any_ends(followers, unless=ending)
        solver = cleanup.enter_context(_rank(*arguments, 0))
        cleanup.callback(ending.set)  # Before the abort, which may end a follower.
        yield solver


def _follow(settings: str, state: Path | None, gpus: list[int], uid: bytes, rank: int) -> None:
    # The leader decides when to stop, and must not be left alone inside an all-reduce.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    leader = multiprocessing.parent_process()
    assert leader
    _exit_when_any_ends([leader], unless=threading.Event())
    with _rank(settings, state, gpus, uid, rank) as solver:
        solver.step(solver.param.max_iter - solver.iter)
        threading.Event().wait()


@contextmanager
def _rank(
    settings: str, state: Path | None, gpus: list[int], uid: bytes, rank: int
) -> Iterator[caffe.Solver]:
    activate(gpus[rank:])
    caffe.set_solver_count(len(gpus))
    caffe.set_solver_rank(rank)
    caffe.set_multiprocess(True)
    try:
        solver = _build(settings, state)
        nccl = caffe.NCCL(solver, uid)
        nccl.bcast()
        # Only the stubs of a build with NCCL know these two calls.
        solver.add_callback(nccl)  # type: ignore[arg-type, call-arg, unused-ignore]
        if solver.param.layer_wise_reduce:
            solver.net.after_backward(nccl)  # type: ignore[arg-type, unused-ignore]
        try:
            yield solver
        finally:
            nccl.abort()  # Destroying it would wait for the followers, which never finish.
    finally:
        caffe.set_solver_count(1)
        caffe.set_multiprocess(False)


def _exit_when_any_ends(processes: Sequence[BaseProcess], unless: threading.Event) -> None:
    """NCCL waits for a dead peer for ever and cannot be interrupted, so the process must go."""

    def watch() -> None:
        multiprocessing.connection.wait([process.sentinel for process in processes])
        if not unless.is_set():
            note("another GPU's process has ended: see train.log, then continue with --resume")
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()

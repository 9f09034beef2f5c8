"""Give a run more epochs than it was started with."""

import dataclasses

import caffe

from rankcaffe.caffe_log import caffe_log
from rankcaffe.errors import RankcaffeError
from rankcaffe.files import read_json, write_atomically
from rankcaffe.nets import prototxt
from rankcaffe.nets.job import Job, iterations_for
from rankcaffe.options import Recipe, options_of
from rankcaffe.runs.checkpoint import Checkpoint
from rankcaffe.runs.plan import PLAN
from rankcaffe.runs.result import RESULT
from rankcaffe.runs.run import Run


def is_needed(run: Run, epochs: int) -> bool:
    """Return whether the run would end elsewhere without it. Raise if it cannot be had."""
    options_of(Recipe)["epochs"].checked("epochs", epochs)
    length, checkpoint = iterations_for(epochs, run.epoch_iterations), Checkpoint.load(run.folder)
    if length == run.job().solver.max_iter and not checkpoint.stopped_by:
        return False
    if length <= checkpoint.iteration:
        done = int(checkpoint.iteration / run.epoch_iterations)
        raise RankcaffeError(
            f"{run.folder} has had {done} epochs already, and --epochs counts them too: give more"
        )
    plan = run.folder.parent.parent / PLAN
    if plan.exists() and f"{run.folder.parent.name}/{run.folder.name}" in read_json(plan)["trials"]:
        raise RankcaffeError(
            f"{run.folder} is compared with the other trials of its sweep: extend a copy of it"
        )
    checkpoint.solver_state(run.folder)
    return True


def extend(run: Run, job: Job, epochs: int) -> tuple[Run, Job]:
    """Only max_iter changes. It goes last, so that the same command mends a crash before it."""
    checkpoint, job = Checkpoint.load(run.folder), job.copy()
    (run.folder / RESULT).unlink(missing_ok=True)
    extended_at = sorted({*run.extended_at, checkpoint.iteration})
    run = dataclasses.replace(
        run, options=run.options | {"epochs": epochs}, extended_at=extended_at
    )
    run.save()
    checkpoint.stopped_by = None
    checkpoint.write(run.folder)
    with caffe_log():
        stored = caffe.read_solver(run.folder / prototxt.SOLVER)
    stored.max_iter = job.solver.max_iter = iterations_for(epochs, run.epoch_iterations)
    write_atomically(run.folder / prototxt.SOLVER, prototxt.to_text(stored))
    return run, job

"""Take a run from its checkpoint to its result."""

import itertools
import signal
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import FrameType

import caffe
from caffe.proto.caffe_pb2 import NetParameter

from rankcaffe.caffe_log import caffe_log
from rankcaffe.data.dataset import Dataset
from rankcaffe.errors import TrainingStopped
from rankcaffe.nets import feeding, surgery
from rankcaffe.nets.job import Job
from rankcaffe.nets.prototxt import SNAPSHOT_PREFIX
from rankcaffe.nets.weights import remove_folder_names
from rankcaffe.options import Values
from rankcaffe.runs import balance, format1
from rankcaffe.runs.checkpoint import Checkpoint
from rankcaffe.runs.result import COLUMN_PREFIXES, Result
from rankcaffe.runs.run import FAILURE, LOG, Run, save_failure
from rankcaffe.runs.run_data import require_original_sources
from rankcaffe.runs.scoring import Scores, for_scoring, score
from rankcaffe.runs.source_digests import reads_lists
from rankcaffe.runs.stored_job import BEST_WEIGHTS, LAST_WEIGHTS, WEIGHTS
from rankcaffe.terminal import note
from rankcaffe.training import curves
from rankcaffe.training.best_epoch import BestEpoch
from rankcaffe.training.progress import Progress
from rankcaffe.training.solvers import open_solver

_BURST_SECONDS = 0.2
_LONGEST_UNSAVED_SECONDS = 300
# A row's checkpoint is skipped if saving would otherwise take more of the time than this.
_SAVING_SHARE = 0.02


# It gets each row of metrics.csv, and ends the training by returning True.
EpochCallback = Callable[[Values], bool | None]


def train_to_end(
    run: Run, job: Job, dataset: Dataset | None, gpus: list[int], on_epoch: EpochCallback | None
) -> Result:
    """The job reads the run's data where that is now."""
    checkpoint, test_nets = Checkpoint.load(run.folder), _test_nets(run, job, dataset)
    checkpoint.epochs = [
        format1.upgraded_row(row, run.monitored_split) for row in checkpoint.epochs
    ]
    (run.folder / SNAPSHOT_PREFIX).parent.mkdir(exist_ok=True)
    (run.folder / FAILURE).unlink(missing_ok=True)
    state = checkpoint.solver_state(run.folder)
    try:
        with (
            _stop_signals() as signals,
            caffe_log(run.folder / LOG),
            open_solver(job, list(test_nets.values()), gpus, state) as solver,
            Progress.shown(run, job, checkpoint.iteration, solver.net.sample_count > 0) as progress,
            curves.writer(run, checkpoint.epochs) as draw,
        ):
            training = _Training(run, job, test_nets, solver, checkpoint, progress)
            return training.finish([draw, on_epoch] if on_epoch else [draw], signals)
    except caffe.DivergedError as error:
        save_failure(run.folder, "diverged", str(error))
        raise
    finally:
        run.save_metrics(checkpoint.epochs)


def _test_nets(run: Run, job: Job, dataset: Dataset | None) -> dict[str, NetParameter]:
    """By split: the one that each row scores, and the held-out ones for the result."""
    test_net = job.test_net()
    if test_net is None or run.monitored_split is None:
        return {}
    nets = {run.monitored_split: for_scoring(test_net)}
    for split in ("validation", "test"):
        if dataset and split in dataset.counts and split not in nets:
            nets[split] = surgery.copy(nets[run.monitored_split])
            feeding.feed(nets[split], dataset.lmdb(split))
    return nets


class _Training:
    def __init__(
        self,
        run: Run,
        job: Job,
        test_nets: dict[str, NetParameter],
        solver: caffe.Solver,
        checkpoint: Checkpoint,
        progress: Progress,
    ) -> None:
        self._run, self._job, self._test_nets = run, job, test_nets
        self._solver, self._checkpoint, self._progress = solver, checkpoint, progress
        self._best = BestEpoch(run, checkpoint)
        self._scores: dict[str, Scores] = {}  # At the end of the last row.
        self._saved_at, self._saving_seconds = time.monotonic(), 0.0

    def finish(self, callbacks: list[EpochCallback], signals: list[int]) -> Result:
        checkpoint = self._checkpoint
        while not self._is_over():
            start = checkpoint.epochs[-1]["iteration"] if checkpoint.epochs else 0
            end = self._progress.end_of_row_after(start)
            self._step_briefly(end, signals)
            self._progress.advance(checkpoint.iteration, end, self._solver.loss)
            if checkpoint.iteration == end:
                self._close_row(end - start)
                self._decide_whether_to_stop(callbacks)
            if signals or self._save_is_due(checkpoint.iteration == end):
                self._save()
            if signals:
                raise TrainingStopped(
                    f"stopped at iteration {checkpoint.iteration}; continue with: "
                    f"rankcaffe train --resume {self._run.folder}",
                    signals[0],
                )
        return self._result()

    def _is_over(self) -> bool:
        checkpoint = self._checkpoint
        return bool(checkpoint.stopped_by) or checkpoint.iteration >= self._job.solver.max_iter

    def _decide_whether_to_stop(self, callbacks: list[EpochCallback]) -> None:
        checkpoint = self._checkpoint
        try:
            answers = [callback(dict(checkpoint.epochs[-1])) for callback in callbacks]
        except Exception:
            self._save()  # A pruner stops a trial by raising.
            raise
        if self._is_over():
            return
        if any(answers):
            checkpoint.stopped_by = "callback"
        elif self._best.has_run_out_of_patience():
            checkpoint.stopped_by = "patience"

    def _step_briefly(self, end: int, signals: list[int]) -> None:
        """On a small net, a bar update after each step would be costly."""
        checkpoint, start = self._checkpoint, time.perf_counter()
        while checkpoint.iteration < end and not signals:
            self._step()
            if time.perf_counter() - start > _BURST_SECONDS:
                break
        checkpoint.seconds += time.perf_counter() - start

    def _step(self) -> None:
        checkpoint = self._checkpoint
        rates = checkpoint.dropout_rates = self._solver.net.dropout_rates
        self._solver.step(1)
        checkpoint.iteration += 1
        checkpoint.loss += self._solver.loss
        checkpoint.dropout_rate += sum(rates.values()) / (len(rates) or 1)

    def _close_row(self, iterations: int) -> None:
        checkpoint, split = self._checkpoint, self._run.monitored_split
        self._scores.clear()
        scores = self._score(split) if split else None
        prefix = COLUMN_PREFIXES[split or "test"]
        row = {
            "epoch": self._progress.epochs_at(checkpoint.iteration),
            "iteration": checkpoint.iteration,
            "train_loss": checkpoint.loss / iterations,
            f"{prefix}_loss": scores.loss if scores else None,
            f"{prefix}_accuracy": scores.accuracy if scores else None,
            "dropout_rate": round(checkpoint.dropout_rate / iterations, 6),
            "seconds": round(checkpoint.seconds, 3),
        }
        if scores and self._run.options.get("balance_classes"):
            row[f"{prefix}_balanced_accuracy"] = balance.balanced_accuracy(scores.samples)
        checkpoint.epochs.append(row)
        self._best.consider(self._solver.net)
        checkpoint.loss = checkpoint.dropout_rate = checkpoint.seconds = 0.0
        line = f"{self._progress.name(checkpoint.iteration)}: loss {row['train_loss']:.4f}"
        if scores and scores.accuracy is not None:
            line += f", {split} accuracy {scores.accuracy:.2%}"
        elif scores and scores.loss is not None:
            line += f", {split} loss {scores.loss:.4f}"
        note(f"{line} ({row['seconds']:.1f} s{self._progress.time_left()})")
        caffe.log(line)

    def _save_is_due(self, ends_row: bool) -> bool:
        if self._is_over():
            return True
        unsaved = time.monotonic() - self._saved_at
        is_cheap = unsaved * _SAVING_SHARE >= self._saving_seconds
        return is_cheap and (ends_row or unsaved > _LONGEST_UNSAVED_SECONDS)

    def _save(self) -> None:
        start = time.monotonic()
        self._require_unchanged_files()
        self._checkpoint.save(self._run.folder, self._solver, self._job.solver.snapshot)
        self._best.mark_saved()
        self._run.save_metrics(self._checkpoint.epochs)
        self._saved_at = time.monotonic()
        self._saving_seconds = self._saved_at - start

    def _require_unchanged_files(self) -> None:
        """Listed files cannot be held, so nothing is saved that may have come from others."""
        if reads_lists(self._job.net):
            nets = {"train": self._job.train_net(), "test": self._job.test_net()}
            roles = tuple(role for role, net in nets.items() if net and reads_lists(net))
            require_original_sources(self._run, self._job, roles)

    def _score(self, split: str) -> Scores | None:
        if split in self._test_nets and split not in self._scores:
            at = list(self._test_nets).index(split)
            net, loop = self._solver.test_nets[at], partial(self._solver.score, at)
            test_iter = self._job.solver.test_iter[0]
            self._scores[split] = score(self._test_nets[split], net, loop, test_iter)
        return self._scores.get(split)

    def _result(self) -> Result:
        folder, checkpoint, rows = self._run.folder, self._checkpoint, self._checkpoint.epochs
        best = self._best.publish()
        keeps_best = bool(best) and self._run.options.get("keep") == "best"
        if keeps_best:
            _save_weights(self._solver.net, folder / LAST_WEIGHTS)
            self._solver.net.copy_from(folder / BEST_WEIGHTS)
            self._scores.clear()
        _save_weights(self._solver.net, folder / WEIGHTS)
        for weights in (folder / SNAPSHOT_PREFIX).parent.glob("*.caffemodel"):
            remove_folder_names(weights)
        validation, test = self._score("validation"), self._score("test")
        if test:
            test.samples.save(folder)
        self._run.save_metrics(rows)
        spans = itertools.pairwise([0, *(row["epoch"] for row in rows)])
        result = Result(
            folder,
            test_accuracy=test.accuracy if test else None,
            test_samples=test.count if test else None,
            test_outputs=test.outputs if test else {},
            validation_accuracy=validation.accuracy if validation else None,
            train_loss=(best if best and keeps_best else rows[-1])["train_loss"],
            epochs=rows[-1]["epoch"],
            iterations=checkpoint.iteration,
            seconds_per_epoch=statistics.median(
                row["seconds"] / (end - start or 1e-4)
                for row, (start, end) in zip(rows, spans, strict=True)
            ),
            dropout_rates=checkpoint.best_dropout_rates if keeps_best else checkpoint.dropout_rates,
            seed=self._run.seed,
            test_loss=test.loss if test else None,
            validation_loss=validation.loss if validation else None,
            test_dropout_rates=self._solver.test_nets[0].dropout_rates if self._test_nets else {},
            test_balanced_accuracy=balance.if_uneven(test),
            validation_balanced_accuracy=balance.if_uneven(validation),
            best_epoch=best["epoch"] if best else None,
            kept="best" if keeps_best else "last",
            stopped_by=checkpoint.stopped_by,
            warnings=balance.warnings(test or validation),
        )
        result.save()
        return result


def _save_weights(net: caffe.Net, path: Path) -> None:
    net.save(path)
    remove_folder_names(path)


@contextmanager
def _stop_signals() -> Iterator[list[int]]:
    """Collect SIGINT and SIGTERM, so that training stops between iterations."""
    received: list[int] = []

    def collect(number: int, _: FrameType | None) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt  # A second Ctrl-C does not wait.
        received.append(number)

    can_handle = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if can_handle else ()
    previous = {number: signal.signal(number, collect) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)

"""Where a run stands: its epoch and the time left, on a bar and in a file that a sweep reads."""

import contextlib
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from rankcaffe.nets.job import Job
from rankcaffe.runs.run import Run
from rankcaffe.terminal import Bar, progress_bar, rough_duration

_FILE = ".progress"
_SECONDS_BETWEEN_WRITES = 1


def read_progress(run_folder: Path) -> str:
    """Return the line of a run that is training, or nothing."""
    try:
        return (run_folder / _FILE).read_text()
    except OSError:
        return ""


def forget_progress(run_folder: Path) -> None:
    (run_folder / _FILE).unlink(missing_ok=True)


class Progress:
    def __init__(self, run: Run, length: int, done: int, has_epochs: bool, bar: Bar) -> None:
        self._run, self._length, self._has_epochs, self._bar = run, length, has_epochs, bar
        self._first = self._done = done
        self._started_at, self._written_at = time.monotonic(), -math.inf

    @classmethod
    @contextlib.contextmanager
    def shown(cls, run: Run, job: Job, done: int, has_epochs: bool) -> Iterator[Self]:
        try:
            with progress_bar("training", job.solver.max_iter, done) as bar:
                yield cls(run, job.solver.max_iter, done, has_epochs, bar)
        finally:
            forget_progress(run.folder)

    def end_of_row_after(self, iteration: int) -> int:
        interval = self._run.row_iterations
        return min(math.ceil((iteration // interval + 1) * interval), self._length)

    def epochs_at(self, iteration: int) -> float:
        """An epoch that ends inside a batch is whole once that batch is done."""
        epoch = self._run.epoch_iterations
        whole = iteration // epoch
        if self._run.row_iterations == epoch and math.ceil(whole * epoch) == iteration:
            return whole
        return round(float(iteration / epoch), 4)

    def name(self, row_end: int) -> str:
        epochs = self.epochs_at(row_end)
        if isinstance(epochs, int) and self._has_epochs:
            return f"epoch {epochs} of {self.epochs_at(self._length):g}"
        return f"iteration {row_end} of {self._length}"

    def time_left(self) -> str:
        if self._done == self._length:
            return ""
        pace = (time.monotonic() - self._started_at) / max(1, self._done - self._first)
        return f", {rough_duration(pace * (self._length - self._done))} left"

    def advance(self, iteration: int, row_end: int, loss: float) -> None:
        status = f"{self.name(row_end)}, loss {loss:.4f}"
        self._bar.advance(iteration - self._done, status=status)
        self._done = iteration
        if time.monotonic() - self._written_at > _SECONDS_BETWEEN_WRITES:
            (self._run.folder / _FILE).write_text(status + self.time_left())
            self._written_at = time.monotonic()

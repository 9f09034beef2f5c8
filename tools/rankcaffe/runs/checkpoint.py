"""The point that a run resumes from: a snapshot of Caffe's, and the metrics up to it."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import caffe

from rankcaffe.errors import RankcaffeError
from rankcaffe.files import read_json, write_json
from rankcaffe.nets.prototxt import SNAPSHOT_PREFIX
from rankcaffe.options import Values

_FILE = "checkpoint.json"


@dataclass
class Checkpoint:
    iteration: int = 0
    epochs: list[Values] = field(default_factory=list)  # The rows of metrics.csv.
    # Sums over the iterations of the row in progress.
    loss: float = 0.0
    dropout_rate: float = 0.0
    seconds: float = 0.0
    dropout_rates: dict[str, float] = field(default_factory=dict)  # Of the last iteration.
    best_iteration: int = 0  # That of the best row on the validation split, if there is one.
    best_dropout_rates: dict[str, float] = field(default_factory=dict)
    stopped_by: str | None = None  # `patience` or `callback`, if training is over before its end.

    @classmethod
    def load(cls, run_folder: Path) -> Self:
        path = run_folder / _FILE
        return cls(**read_json(path)) if path.exists() else cls()

    def solver_state(self, run_folder: Path) -> Path | None:
        if self.iteration == 0:
            return None
        state = run_folder / f"{SNAPSHOT_PREFIX}_iter_{self.iteration}.solverstate"
        for path in (state, state.with_suffix(".solverstate.h5")):
            if path.exists():
                return path
        raise RankcaffeError(f"{state} is missing, so the run cannot be resumed")

    def row_at(self, iteration: int) -> Values | None:
        return next((row for row in reversed(self.epochs) if row["iteration"] == iteration), None)

    def write(self, run_folder: Path) -> None:
        write_json(run_folder / _FILE, vars(self))

    def save(self, run_folder: Path, solver: caffe.Solver, keep_every: int) -> None:
        """The file names a snapshot only once that is whole; older ones go only after that."""
        solver.snapshot()
        self.write(run_folder)
        for path in (run_folder / SNAPSHOT_PREFIX).parent.iterdir():
            if match := re.search(r"_iter_(\d+)\.", path.name):
                iteration = int(match[1])
                if iteration != self.iteration and (not keep_every or iteration % keep_every):
                    path.unlink()

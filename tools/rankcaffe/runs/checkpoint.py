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

    def save(self, run_folder: Path, solver: caffe.Solver, keep_every: int) -> None:
        """The file names a snapshot only once that is whole; older ones go only after that."""
        solver.snapshot()
        write_json(run_folder / _FILE, vars(self))
        for path in (run_folder / SNAPSHOT_PREFIX).parent.iterdir():
            if match := re.search(r"_iter_(\d+)\.", path.name):
                iteration = int(match[1])
                if iteration != self.iteration and (not keep_every or iteration % keep_every):
                    path.unlink()

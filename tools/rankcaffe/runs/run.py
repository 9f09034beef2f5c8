"""A run's folder: what it holds, and how one is made without ever overwriting another."""

import csv
import dataclasses
import io
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Self

from rankcaffe.data.dataset import Dataset
from rankcaffe.errors import RankcaffeError
from rankcaffe.files import (
    FORMAT_VERSION,
    locked,
    read_json,
    read_versioned,
    visible_entries,
    write_atomically,
    write_json,
)
from rankcaffe.nets.job import Job
from rankcaffe.options import PathLike, Values
from rankcaffe.runs import format1
from rankcaffe.runs.images import Images
from rankcaffe.runs.result import RESULT, Result
from rankcaffe.runs.stored_job import KeptFiles, read_job

DESCRIPTION = "run.json"
FAILURE = "failure.json"
# Training such a run again would change nothing.
SETTLED = ("finished", "diverged")
METRICS = "metrics.csv"
LOG = "train.log"
_CREATING = ".creating"
_FRACTIONS = ("epoch_iterations", "row_iterations")


@dataclass(frozen=True)
class Run:
    folder: Path
    options: Values  # Of a DataSpec and a Recipe.
    seed: int
    solvers: int  # How many devices share each batch.
    epoch_iterations: Fraction  # Those of a row, if the size of the data is unknown.
    data_folder: str | None  # If the nets read the splits of converted data.
    data: Values | None  # The manifest of the converted data that the test net reads.
    environment: Values
    data_digest: str
    net_digest: str  # Of the net and the solver, less seed, paths and device.
    row_iterations: Fraction  # From one row of metrics to the next.
    monitored_split: str | None  # What the rows score, if there is a test net.
    # Of data that is not converted: what the `train` net and the `test` net read.
    source_digests: dict[str, str] = field(default_factory=dict)
    unchanged_digest: str = ""  # The net_digest of the user's files, before any option.
    changes: list[str] = field(default_factory=list)  # What the options made of those files.
    kept_files: KeptFiles = field(default_factory=dict)
    images: Images | None = None
    extended_at: list[int] = field(default_factory=list)  # The iterations at which it was extended.

    @classmethod
    def open(cls, folder: PathLike) -> Self:
        path = Path(folder).absolute()
        if not is_run(path):
            raise RankcaffeError(f"{folder} holds no run: it has no {DESCRIPTION}")
        try:
            version, stored = read_versioned(path / DESCRIPTION, FORMAT_VERSION)
            if version == 1:
                stored = format1.upgraded_run(path, stored)
            stored |= {name: Fraction(stored[name]) for name in _FRACTIONS}
            if images := stored.get("images"):
                shape = images["shape"] and tuple(images["shape"])
                stored["images"] = Images(**{**images, "shape": shape})
            return cls(path, **stored)
        except (KeyError, TypeError, ValueError) as error:
            raise RankcaffeError(f"{path / DESCRIPTION} is damaged: {error}") from error

    def create(self, write_files: Callable[[], None]) -> None:
        """Claim the folder and fill it. The description comes last and makes it a run."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with locked(self.folder):
            require_unused(self.folder)
            (self.folder / _CREATING).touch()
            write_files()
            self.save()
            (self.folder / _CREATING).unlink()

    def save(self) -> None:
        stored = dataclasses.asdict(self)
        stored |= {name: str(stored[name]) for name in _FRACTIONS}
        del stored["folder"]
        write_json(self.folder / DESCRIPTION, stored)

    def job(self) -> Job:
        """Return the net and the solver. The data is named where it was when the run began."""
        return read_job(self.folder, self.kept_files)

    @property
    def dataset(self) -> Dataset | None:
        """The converted data as it was recorded. Its folder may hold other data by now."""
        if self.data is None:
            return None
        return Dataset.from_manifest(Path(self.data_folder or ""), self.data)

    def class_names(self, count: int) -> list[str]:
        """A class that the data does not name goes by its number."""
        names: list[str] = self.data["classes"][:count] if self.data else []
        return names + [f"#{n}" if names else str(n) for n in range(len(names), count)]

    def result(self) -> Result | None:
        path = self.folder / RESULT
        if not path.exists():
            return None
        version, stored = read_versioned(path, FORMAT_VERSION)
        if version == 1:
            stored = format1.upgraded_result(stored, self.monitored_split, "solver" in self.options)
        return Result(self.folder, **stored)

    def finished_result(self) -> Result:
        result = self.result()
        if result is None:
            raise RankcaffeError(
                f"{self.folder} has not finished training: rankcaffe train --resume {self.folder}"
            )
        return result

    def save_metrics(self, rows: Sequence[Mapping[str, float | None]]) -> None:
        if rows:
            text = io.StringIO()
            writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
            write_atomically(self.folder / METRICS, text.getvalue())

    def metrics(self) -> list[dict[str, float]]:
        """Return the rows of metrics.csv, without their empty cells."""
        with (self.folder / METRICS).open(newline="", encoding="utf-8-sig") as file:
            rows = [format1.upgraded_row(row, self.monitored_split) for row in csv.DictReader(file)]
        return [{name: float(cell) for name, cell in row.items() if cell} for row in rows]


def is_run(folder: Path) -> bool:
    return (folder / DESCRIPTION).is_file()


def require_no_run(folder: Path) -> None:
    if is_run(folder):
        raise RankcaffeError(
            f"{folder} already holds a run: choose another --out (`train --resume` continues a run)"
        )


def require_unused(folder: Path) -> None:
    require_no_run(folder)
    if folder.exists() and visible_entries(folder) and not (folder / _CREATING).exists():
        raise RankcaffeError(f"{folder} is not empty: choose another --out")


def new_run_folder(name: str) -> Path:
    """Make and return runs/NAME-N, for the first free N."""
    for number in itertools.count(1):
        folder = Path("runs", f"{name}-{number}")
        folder.parent.mkdir(exist_ok=True)
        try:
            folder.mkdir()
            break
        except FileExistsError:
            continue
    return folder


def save_failure(folder: Path, status: str, message: str) -> None:
    """Record why training ended early; the status is `diverged` or `failed`."""
    folder.mkdir(parents=True, exist_ok=True)
    if not is_run(folder):
        (folder / _CREATING).touch()  # The record must not keep a later attempt out.
    write_json(folder / FAILURE, {"status": status, "message": message})


def read_status(folder: Path) -> tuple[str, str]:
    """Return `finished`, `diverged`, `failed` or `unfinished`, and the cause of a failure."""
    if (folder / RESULT).exists():
        return "finished", ""
    if (folder / FAILURE).exists():
        failure = read_json(folder / FAILURE)
        return failure["status"], failure["message"]
    return "unfinished", ""

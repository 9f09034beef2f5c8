"""The tables in results/, which collect a study's trials from any number of machines."""

from pathlib import Path

from rankcaffe import run_sweep
from rankcaffe.errors import RankcaffeError
from rankcaffe.report import trial_table
from rankcaffe.report.gathering import gather
from rankcaffe.report.study import Outcome, Study
from rankcaffe.runs.labels import PATH_OPTIONS
from rankcaffe.runs.run import SETTLED

KEPT = Path("results")


def read_all() -> dict[str, Study]:
    tables = sorted(KEPT.glob(f"*/{trial_table.TRIALS}"), key=lambda path: path.parent.name)
    return {table.parent.name: trial_table.read(table) for table in tables}


def train(folder: Path, jobs: int | None, device: str) -> None:
    """Run the trials whose outcome is not kept yet."""
    file = _sweep_file(folder)
    planned = run_sweep(file, folder, device=device, check_only=True)
    kept = _settled(folder, {path.relative_to(folder.absolute()).as_posix() for path in planned})
    run_sweep(file, folder, jobs=jobs, device=device, skip=kept)


def keep(folder: Path) -> None:
    """Add a sweep's trials to its table. Paths are left out: they mean nothing elsewhere."""
    _sweep_file(folder)
    study = gather(folder)
    rows = [row for comparison in study.comparisons for row in comparison.rows]
    kept = _settled(folder, {each.folder for row in rows for each in row.outcomes})
    for row in rows:
        row.options = {name: x for name, x in row.options.items() if name not in PATH_OPTIONS}
        row.outcomes = [
            each if each.status in SETTLED else kept.get(each.folder, each) for each in row.outcomes
        ]
    if not all(comparison.finished for comparison in study.comparisons):
        raise RankcaffeError(f"{folder} has no finished trial to show")
    (KEPT / folder.name).mkdir(parents=True, exist_ok=True)
    for name, text in trial_table.files(study).items():
        (KEPT / folder.name / name).write_text(text.replace("\r\n", "\n"))


def _sweep_file(folder: Path) -> Path:
    file = Path("sweeps", f"{folder.name}.toml")
    if not file.exists():
        raise RankcaffeError(f"{folder} must have the name of a file in sweeps/")
    return file


def _settled(folder: Path, planned: set[str]) -> dict[str, Outcome]:
    """A trial's name holds a hash of its data and options, so it is the same on any machine."""
    table = KEPT / folder.name / trial_table.TRIALS
    comparisons = trial_table.read(table).comparisons if table.exists() else []
    outcomes = (each for group in comparisons for row in group.rows for each in row.outcomes)
    kept = {each.folder: each for each in outcomes if each.status in SETTLED}
    if strangers := sorted(kept.keys() - planned):
        raise RankcaffeError(
            f"{table} holds {strangers[0]}, which is no trial of {folder}: the data or the sweep "
            f"file differs. Delete {table.parent} to start the study again"
        )
    return kept

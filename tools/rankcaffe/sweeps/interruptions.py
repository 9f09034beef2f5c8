"""Tell a trial that outlives its workers' time limits from one that kills its workers."""

from collections import Counter
from pathlib import Path

from rankcaffe.runs.checkpoint import Checkpoint

_STARTS = ".starts"  # The checkpoint's iteration at each start in this sweep, a line each.
_MOST_IN_VAIN = 4


def record_start(run_folder: Path) -> None:
    run_folder.mkdir(parents=True, exist_ok=True)
    with (run_folder / _STARTS).open("a") as file:
        print(Checkpoint.load(run_folder).iteration, file=file)


def _starts(run_folder: Path) -> list[str]:
    path = run_folder / _STARTS
    return path.read_text().split() if path.exists() else []


class Interruptions:
    """Dask's own count would blame trials that made progress, or only waited on a dying worker."""

    def __init__(self, run_folders: list[Path]) -> None:
        self._folders = run_folders
        self._all_starts_at: dict[Path, int] = {}
        self._unexplained: Counter[Path] = Counter()
        self.close()

    def should_give_up(self, run_folder: Path) -> bool:
        """Call it each time that the trial is interrupted."""
        # Workers may also die before they can start anything, say while they import Caffe.
        all_starts = sum(len(_starts(folder)) for folder in self._folders)
        if all_starts == self._all_starts_at.get(run_folder, 0):
            self._unexplained[run_folder] += 1
        else:
            self._all_starts_at[run_folder], self._unexplained[run_folder] = all_starts, 0
        in_vain = _starts(run_folder).count(str(Checkpoint.load(run_folder).iteration))
        return max(in_vain, self._unexplained[run_folder]) >= _MOST_IN_VAIN

    def close(self) -> None:
        for folder in self._folders:
            (folder / _STARTS).unlink(missing_ok=True)

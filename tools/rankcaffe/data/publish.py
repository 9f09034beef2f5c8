"""Replace a folder's parts so that one whole copy stays, wherever the process is stopped.

`parts` names the entries, with the manifest last. It leaves first and arrives last, so a folder
that has it is whole. Until the new one has arrived, `_roll_back` can bring the old parts back.
"""

import contextlib
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rankcaffe.errors import RankcaffeError
from rankcaffe.files import flush_to_disk, locked

_STAGING = ".converting"
# Inside the stage: the old parts while they are leaving, and once all have left.
_LEAVING, _LEFT = "leaving", "left"
_PATIENCE_SECONDS = 3600


@contextlib.contextmanager
def staging(folder: Path, parts: Sequence[str]) -> Iterator[Path]:
    """Lock the folder and yield an empty one inside it, which is removed afterwards."""
    stage, created = folder / _STAGING, not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder, _PATIENCE_SECONDS):
        _roll_back(stage, parts)
        present = [name for name in parts if (folder / name).exists()]
        if present and parts[-1] not in present:
            raise RankcaffeError(
                f"{folder / present[0]} was not written by rankcaffe: move it or use another --out"
            )
        shutil.rmtree(stage, ignore_errors=True)
        stage.mkdir()
        try:
            yield stage
        finally:
            _roll_back(stage, parts)
            # On a network disk, old files that are still being read cannot be removed yet.
            shutil.rmtree(stage, ignore_errors=True)
            if created and not (folder / parts[-1]).exists():
                (folder / ".lock").unlink()
                with contextlib.suppress(OSError):
                    folder.rmdir()


def publish(stage: Path, parts: Sequence[str]) -> None:
    """Replace the old parts by the staged ones."""
    folder = stage.parent
    for path in stage.iterdir():
        flush_to_disk(path)
    (stage / _LEAVING).mkdir()
    _move(reversed(parts), folder, stage / _LEAVING)
    (stage / _LEAVING).rename(stage / _LEFT)
    _move(parts, stage, folder)


def is_published(folder: Path, parts: Sequence[str]) -> bool:
    """Wait for a replacement that is under way, or undo one that was killed."""
    stage, manifest = folder / _STAGING, folder / parts[-1]
    if manifest.is_file():
        return True
    if (stage / _LEAVING).exists() or (stage / _LEFT).exists():
        with locked(folder, _PATIENCE_SECONDS):
            _roll_back(stage, parts)
    return manifest.is_file()


def _roll_back(stage: Path, parts: Sequence[str]) -> None:
    folder = stage.parent
    if (folder / parts[-1]).exists():
        return
    if (stage / _LEFT).exists():
        _move(parts, folder, stage)
        (stage / _LEFT).rename(stage / _LEAVING)
    if (stage / _LEAVING).exists():
        _move(parts, stage / _LEAVING, folder)
        (stage / _LEAVING).rmdir()


def _move(names: Iterable[str], source: Path, target: Path) -> None:
    for name in names:
        if (source / name).exists():
            (source / name).rename(target / name)
    flush_to_disk(target)

"""Keep reading the very same data while its folder is converted anew or deleted."""

import dataclasses
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rankcaffe.data.dataset import LMDB_NAMES, MANIFEST, MEAN, WHITENING, Dataset, is_converted
from rankcaffe.errors import RankcaffeError


@contextmanager
def pinned(dataset: Dataset, at: Path | None = None) -> Iterator[Dataset]:
    """Yield the data set in a folder of its own, `at` or a temporary one. Nothing is copied.

    Published files are never written to, so holding on to them is enough. Whatever is at `at` is
    taken for the leftovers of a killed process, and removed.
    """
    files = [f"{LMDB_NAMES[split]}/data.mdb" for split in dataset.counts]
    folder = at.absolute() if at else Path(tempfile.mkdtemp(prefix="rankcaffe-data-"))
    if at:
        shutil.rmtree(folder, ignore_errors=True)
    with ExitStack() as held:
        held.callback(shutil.rmtree, folder, ignore_errors=True)
        _require_in_place(dataset)
        for name in (*files, MEAN, WHITENING, MANIFEST):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            _hold(dataset.folder / name, folder / name, held)
        _require_in_place(dataset)  # A conversion may have ended between two of the files.
        yield dataclasses.replace(dataset, folder=folder)


def _require_in_place(dataset: Dataset) -> None:
    if not is_converted(dataset.folder) or Dataset.open(dataset.folder).digest != dataset.digest:
        raise RankcaffeError(f"the data in {dataset.folder} has been replaced or removed")


def _hold(file: Path, link: Path, held: ExitStack) -> None:
    try:
        # On a shared disk, only a hard link keeps the file when another host removes it.
        link.hardlink_to(file.resolve())
    except OSError:
        # The file is on another disk, or another user's. An open file outlives its name too.
        descriptor = held.enter_context(file.open("rb")).fileno()
        link.symlink_to(Path("/proc/self").resolve() / "fd" / str(descriptor))

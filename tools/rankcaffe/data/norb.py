"""The binary matrix files of NORB and small NORB."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rankcaffe.data import records
from rankcaffe.data.records import Chunk, Contents, Pixels
from rankcaffe.data.sources import FileIndex
from rankcaffe.errors import RankcaffeError

_TYPES = {
    0x1E3D4C55: "u1",
    0x1E3D4C54: "<i4",
    0x1E3D4C51: "<f4",
    0x1E3D4C53: "<f8",
    0x1E3D4C56: "<i2",
}


def file_names(small: bool, folds: Sequence[int] = ()) -> list[str]:
    """Return images and labels in turn, for each training fold and then each test fold."""
    if small:
        stems = [
            "smallnorb-5x46789x9x18x6x2x96x96-training",
            "smallnorb-5x01235x9x18x6x2x96x96-testing",
        ]
    else:
        stems = [f"norb-5x46789x9x18x6x2x108x108-training-{fold:02}" for fold in folds]
        stems += [f"norb-5x01235x9x18x6x2x108x108-testing-{fold:02}" for fold in (1, 2)]
    return [f"{stem}-{part}.mat.gz" for stem in stems for part in ("dat", "cat")]


def read(folder: Path, names: Sequence[str], classes: Sequence[str]) -> Contents:
    files = FileIndex(folder).require(names)
    training = 2 * sum("-training-" in name for name in names[::2])
    train, test = (_split(part, len(classes)) for part in (files[:training], files[training:]))
    return Contents(files, classes, train, test)


def _split(files: Sequence[Path], classes: int) -> Iterator[Chunk]:
    for image_file, label_file in zip(files[::2], files[1::2], strict=True):
        stored = np.concatenate(list(read_matrix(label_file, axes=1)))
        labels = records.checked_labels(stored, classes, label_file)
        yield from records.pair_up(_images(image_file), labels, image_file, label_file)


def _images(path: Path) -> Iterator[Pixels]:
    for block in read_matrix(path, axes=4):
        if block.dtype != np.uint8 or block.shape[1] != 2:
            raise RankcaffeError(f"{path} does not hold pairs of 8-bit images")
        yield block.view(np.uint8)


def read_matrix(path: Path, axes: int) -> Iterator[NDArray[np.generic]]:
    with records.open_records(path) as stream:
        magic, found_axes = records.read_header(stream, path, "<u4", 2)
        if magic not in _TYPES:
            raise RankcaffeError(f"{path} has the magic number {magic:#x}, which is not NORB's")
        if found_axes != axes:
            raise RankcaffeError(f"{path} has {found_axes} axes, not {axes}")
        shape = records.read_header(stream, path, "<u4", max(3, axes))[:axes]
        yield from records.read_body(stream, path, shape, _TYPES[magic])

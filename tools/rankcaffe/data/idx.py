"""The IDX files of MNIST and Fashion-MNIST."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from rankcaffe.data import records
from rankcaffe.data.records import Chunk, Contents, Pixels
from rankcaffe.data.sources import FileIndex
from rankcaffe.errors import RankcaffeError

FILES = (
    "train-images-idx3-ubyte.gz",
    "train-labels-idx1-ubyte.gz",
    "t10k-images-idx3-ubyte.gz",
    "t10k-labels-idx1-ubyte.gz",
)
# Both data sets use these names. Each file is known by the SHA-256 of its first image or labels,
# which stays the same however it is compressed or shortened.
_FIRST_LABELS, _IMAGE_BYTES = 20, 28 * 28
_BEGINNINGS = {
    "mnist": ("23ceaef5eb61f0e7", "4026e6ca12bb4de1", "8f6a418c9a639f9e", "1929c13233099d38"),
    "fashion-mnist": (
        "5bd44e331a6d6998",
        "15b6c27f69d58982",
        "ffc7351ed0f8bae5",
        "5caf5451896b2383",
    ),
}
_PUBLISHED_TRAINING_IMAGES = 60_000


def read(folder: Path, name: str, classes: Sequence[str]) -> Contents:
    files = FileIndex(folder).require(FILES)
    _require_identity(files, name)
    train, test = (_split(files[at], files[at + 1], len(classes)) for at in (0, 2))
    return Contents(files, classes, train, test)


def _require_identity(files: Sequence[Path], name: str) -> None:
    owners = [_owner(path, axes) for path, axes in zip(files, (3, 1, 3, 1), strict=True)]
    for path, owner in zip(files, owners, strict=True):
        if owner not in (name, None):
            raise RankcaffeError(f"{path} is a file of {owner}, not of {name}")
    # Look-alikes such as KMNIST pass for mnist, whose classes are only numbered.
    if name != "mnist" and not any(owners) and len(_labels(files[1])) == _PUBLISHED_TRAINING_IMAGES:
        raise RankcaffeError(
            f"{files[0].parent} holds another data set than {name}: "
            "give it as mnist, whose classes are the numbers 0 to 9"
        )


def _owner(path: Path, axes: int) -> str | None:
    with records.open_records(path) as stream:
        records.read_header(stream, path, ">u4", 1 + axes)
        beginning = stream.read(_FIRST_LABELS if axes == 1 else _IMAGE_BYTES)
    digest = hashlib.sha256(beginning).hexdigest()
    return next((name for name, known in _BEGINNINGS.items() if digest.startswith(known)), None)


def _labels(path: Path) -> Pixels:
    return np.concatenate(list(read_array(path, axes=1)))


def _split(image_file: Path, label_file: Path, classes: int) -> Iterator[Chunk]:
    labels = records.checked_labels(_labels(label_file), classes, label_file)
    images = (block[:, np.newaxis] for block in read_array(image_file, axes=3))
    yield from records.pair_up(images, labels, image_file, label_file)


def read_array(path: Path, axes: int) -> Iterator[Pixels]:
    with records.open_records(path) as stream:
        magic, *shape = records.read_header(stream, path, ">u4", 1 + axes)
        if magic != 0x800 + axes:
            raise RankcaffeError(f"{path} has the magic number {magic:#x}, not {0x800 + axes:#x}")
        yield from (block.view(np.uint8) for block in records.read_body(stream, path, shape, "u1"))

"""What every reader returns, and the byte-level reading that they share."""

import gzip
import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rankcaffe.data.depth import PixelRange
from rankcaffe.errors import RankcaffeError
from rankcaffe.options import MAX_IMAGE_SIDE

Pixels = NDArray[np.uint8]
Labels = NDArray[np.integer]
CHUNK_BYTES = 1 << 22
MAX_RECORDS = 100_000_000


class Chunk(NamedTuple):
    images: Pixels  # (count, channels, height, width)
    labels: Labels


@dataclass(frozen=True)
class Contents:
    """A data set whose files were found. Nothing large is read until the chunks are."""

    files: Sequence[Path]
    classes: Sequence[str]
    train: Iterator[Chunk]
    test: Iterator[Chunk] | None  # None if it is to be drawn from the training images.
    count: int | None = None
    validation: Iterator[Chunk] | None = None  # If the source has such a split of its own.
    pixel_range: Callable[[], PixelRange | None] = lambda: None
    stratified: bool = False  # A validation split is drawn class by class.


@contextmanager
def open_records(path: Path) -> Iterator[BufferedIOBase]:
    """Open a file that may be gzipped, whatever its name says."""
    with path.open("rb") as plain:
        gzipped = plain.peek(3)[:3] == b"\x1f\x8b\x08"
        try:
            yield gzip.GzipFile(fileobj=plain) if gzipped else plain
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise RankcaffeError(f"{path} is truncated or damaged: {error}") from error


def read_header(stream: BufferedIOBase, path: Path, dtype: str, count: int) -> list[int]:
    header = stream.read(4 * count)
    if len(header) < 4 * count:
        raise RankcaffeError(f"{path} is truncated: it ends inside its header")
    return [int(value) for value in np.frombuffer(header, dtype)]


def read_body(
    stream: BufferedIOBase, path: Path, shape: Sequence[int], dtype: str
) -> Iterator[NDArray[np.generic]]:
    """Yield the array that fills the rest of the file, in slices along its first axis."""
    count, *record = shape
    if not 0 < count <= MAX_RECORDS or not 0 < math.prod(record) <= 4 * MAX_IMAGE_SIDE**2:
        raise RankcaffeError(
            f"{path} declares the shape {tuple(shape)}: the limits are 1 to {MAX_RECORDS:,} "
            f"records of up to 4 x {MAX_IMAGE_SIDE} x {MAX_IMAGE_SIDE} values"
        )
    record_bytes = math.prod(record) * np.dtype(dtype).itemsize
    step = max(1, CHUNK_BYTES // record_bytes)
    for start in range(0, count, step):
        wanted = min(step, count - start) * record_bytes
        block = stream.read(wanted)
        if len(block) < wanted:
            found = start + len(block) // record_bytes
            raise RankcaffeError(f"{path} is truncated: it holds {found} of {count} records")
        yield np.frombuffer(block, dtype).reshape(-1, *record)
    if stream.read(1):
        raise RankcaffeError(f"{path} holds more than the {count} records that it declares")


def checked_labels(labels: NDArray[np.generic], classes: int, path: Path) -> NDArray[np.int64]:
    bad = ~np.isin(labels, np.arange(classes))
    if bad.any():
        raise RankcaffeError(f"{path} has the label {labels[bad][0]}, outside 0 to {classes - 1}")
    return labels.astype(np.int64)


def pair_up(
    images: Iterator[Pixels], labels: Labels, image_file: Path, label_file: Path
) -> Iterator[Chunk]:
    """Join images with the labels from a file of their own."""
    count = 0
    for block in images:
        count += len(block)
        if count <= len(labels):
            yield Chunk(block, labels[count - len(block) : count])
    if count != len(labels):
        raise RankcaffeError(
            f"{image_file} has {count} images, but {label_file} has {len(labels)} labels"
        )

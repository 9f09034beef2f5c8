"""CIFAR-10 and CIFAR-100, in their binary and Python versions."""

import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rankcaffe.data import records
from rankcaffe.data.records import Chunk, Contents
from rankcaffe.data.sources import FileIndex
from rankcaffe.errors import RankcaffeError

SHAPE = (3, 32, 32)
_IMAGE_BYTES = 3072
_PICKLED_NAMES = {
    ("numpy", "ndarray"),
    ("numpy", "dtype"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.numeric", "_frombuffer"),
    ("_codecs", "encode"),
}


@dataclass(frozen=True)
class _Layout:
    stems: tuple[str, ...]  # The last is the test set.
    label_bytes: int
    label_at: int
    label_key: str


_LAYOUTS = {
    None: _Layout((*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"), 1, 0, "labels"),
    "coarse": _Layout(("train", "test"), 2, 0, "coarse_labels"),
    "fine": _Layout(("train", "test"), 2, 1, "fine_labels"),
}


def read(folder: Path, labels: str | None, classes: Sequence[str]) -> Contents:
    """Read CIFAR-100 with its `fine` or `coarse` labels, or CIFAR-10 if that is None."""
    index, layout = FileIndex(folder), _LAYOUTS[labels]
    pickled = index.find(layout.stems[0]) and not index.find(f"{layout.stems[0]}.bin")
    files = index.require([stem if pickled else f"{stem}.bin" for stem in layout.stems])
    if labels:
        classes = _class_names(index, labels, len(classes)) or classes

    def split(paths: Sequence[Path]) -> Iterator[Chunk]:
        for path in paths:
            for images, values in (_read_pickled if pickled else _read_binary)(path, layout):
                yield Chunk(images, records.checked_labels(values, len(classes), path))

    return Contents(files, classes, split(files[:-1]), split(files[-1:]))


def _class_names(index: FileIndex, labels: str, count: int) -> list[str]:
    if path := index.find(f"{labels}_label_names.txt"):
        names = path.read_text("utf-8-sig", errors="replace").split()
    elif path := index.find("meta"):
        stored = _unpickle(path).get(f"{labels}_label_names")
        names = [_text(name) for name in stored] if isinstance(stored, list | tuple) else []
    else:
        return []
    if len(names) != count:
        raise RankcaffeError(f"{path} names {len(names)} {labels} classes, not {count}")
    return names


def _read_binary(path: Path, layout: _Layout) -> Iterator[Chunk]:
    size, total = layout.label_bytes + _IMAGE_BYTES, 0
    with records.open_records(path) as stream:
        while block := stream.read(records.CHUNK_BYTES // size * size):
            total += len(block)
            if total % size:
                break
            rows = np.frombuffer(block, np.uint8).reshape(-1, size)
            yield Chunk(rows[:, layout.label_bytes :].reshape(-1, *SHAPE), rows[:, layout.label_at])
    if total % size or not total:
        raise RankcaffeError(
            f"{path} is truncated or of another format: {total} bytes are not records of {size}"
        )


def _read_pickled(path: Path, layout: _Layout) -> Iterator[Chunk]:
    batch = _unpickle(path)
    images, labels = np.asarray(batch.get("data")), np.asarray(batch.get(layout.label_key))
    if images.dtype != np.uint8 or images.shape[1:] != (_IMAGE_BYTES,) or labels.ndim != 1:
        raise RankcaffeError(f"{path} lacks CIFAR's `data` or `{layout.label_key}`")
    yield from records.pair_up(iter([images.reshape(-1, *SHAPE)]), labels, path, path)


class _ArrayUnpickler(pickle.Unpickler):
    """Loads arrays and plain values, and runs no other code."""

    def find_class(self, module: str, name: str) -> object:
        module = module.replace("numpy.core", "numpy._core")
        if (module, name) not in _PICKLED_NAMES:
            raise pickle.UnpicklingError(f"it refers to {module}.{name}, which is not allowed")
        return super().find_class(module, name)


def _unpickle(path: Path) -> dict[str, object]:
    with records.open_records(path) as stream:
        try:
            batch = _ArrayUnpickler(stream, encoding="latin1").load()
            return {_text(key): value for key, value in batch.items()}
        except Exception as error:  # A damaged pickle can raise nearly anything.
            raise RankcaffeError(f"{path} is truncated or not a CIFAR pickle: {error}") from error


def _text(value: object) -> str:
    return value.decode("latin1") if isinstance(value, bytes) else str(value)

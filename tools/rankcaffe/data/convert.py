"""Write a data set's records as shuffled LMDBs, in bounded memory."""

import hashlib
import math
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import lmdb
import numpy as np
from caffe.proto import caffe_pb2
from numpy.typing import NDArray

from rankcaffe.data import whitening
from rankcaffe.data.dataset import LMDB_NAMES, MEAN, WHITENING, Dataset
from rankcaffe.data.images import Shape, resize
from rankcaffe.data.records import CHUNK_BYTES, Chunk, Contents
from rankcaffe.errors import RankcaffeError
from rankcaffe.files import write_atomically
from rankcaffe.options import DataSpec, to_values
from rankcaffe.terminal import Bar, progress_bar

_Indices = NDArray[np.int64]


class _Spool:
    """Records on disk, to be read back in any order."""

    def __init__(self, file: IO[bytes], side: int | None) -> None:
        self._file, self._side = file, side
        self.labels: _Indices = np.empty(0, np.int64)
        self.shape: Shape = (0, 0, 0)

    def append(self, chunks: Iterator[Chunk], bar: Bar) -> _Indices:
        """Store the records and return their indices."""
        labels, first = [self.labels], len(self.labels)
        for chunk in chunks:
            images = resize(chunk.images, self._side) if self._side else chunk.images
            if any(self.shape) and images.shape[1:] != self.shape:
                raise RankcaffeError(
                    f"the files hold images of two shapes, {self.shape} and {images.shape[1:]}"
                )
            self.shape = images.shape[1:]
            self._file.write(np.ascontiguousarray(images).data)
            labels.append(chunk.labels.astype(np.int64))
            bar.advance(len(images))
        self._file.flush()
        self.labels = np.concatenate(labels)
        return np.arange(first, len(self.labels))

    def read(self, indices: _Indices) -> Iterator[Chunk]:
        size, descriptor = math.prod(self.shape), self._file.fileno()
        step = max(1, CHUNK_BYTES // size)
        for start in range(0, len(indices), step):
            part = indices[start : start + step]
            pixels = b"".join(os.pread(descriptor, size, index * size) for index in part.tolist())
            yield Chunk(np.frombuffer(pixels, np.uint8).reshape(-1, *self.shape), self.labels[part])


def held_out_count(count: int, share: float | None) -> int:
    held_out = max(1, round(count * share)) if share else 0
    if held_out >= count:
        raise RankcaffeError(f"validation {share} leaves none of the {count} images to train on")
    return held_out


def convert(contents: Contents, spec: DataSpec, folder: Path) -> Dataset:
    """Fill an empty folder."""
    with tempfile.TemporaryFile(dir=folder) as file:
        spool = _Spool(file, spec.size)
        with progress_bar(f"reading {spec.dataset}", contents.count) as bar:
            train, test = spool.append(contents.train, bar), spool.append(contents.test, bar)
            validation = spool.append(contents.validation or iter(()), bar)
        # RandomState's stream is frozen, so every release holds out the same images.
        np.random.RandomState(0).shuffle(train)
        if contents.validation is None:
            validation, train = np.split(train, [held_out_count(len(train), spec.validation)])
        splits = {"train": train, "validation": validation, "test": test}
        splits = {name: indices for name, indices in splits.items() if len(indices)}

        digest = hashlib.sha256()
        with progress_bar(f"writing {spec.dataset}", len(spool.labels)) as bar:
            for name, indices in splits.items():
                digest.update(f"{name} {len(indices)} {spool.shape}".encode())
                mean = _write_lmdb(folder / LMDB_NAMES[name], spool, indices, digest.update, bar)
                if name == "train":
                    write_atomically(folder / MEAN, _blob(mean[np.newaxis]).SerializeToString())
        _write_whitening(folder / WHITENING, next(spool.read(splits["train"])))

    options = {key: value for key, value in to_values(spec).items() if key != "source"}
    counts = {name: len(indices) for name, indices in splits.items()}
    dataset = Dataset(
        folder,
        options,
        spool.shape,
        list(contents.classes),
        counts,
        digest.hexdigest(),
        contents.pixel_range(),
        own_validation=contents.validation is not None,
    )
    dataset.save_manifest()
    return dataset


def _write_lmdb(
    path: Path, spool: _Spool, indices: _Indices, digest: Callable[[bytes], None], bar: Bar
) -> NDArray[np.float64]:
    """Write the records in the order given, and return their mean."""
    channels, height, width = spool.shape
    datum = caffe_pb2.Datum(channels=channels, height=height, width=width)
    total, written = np.zeros(spool.shape, np.int64), 0
    # Rounding up to pages at most doubles a record.
    map_size = len(indices) * 2 * (math.prod(spool.shape) + 128) + (16 << 20)
    try:
        with lmdb.open(str(path), map_size=map_size, sync=False, lock=False) as store:
            for images, labels in spool.read(indices):
                with store.begin(write=True) as transaction:
                    for image, label in zip(images, labels.tolist(), strict=True):
                        datum.data, datum.label = image.tobytes(), label
                        record = datum.SerializeToString()
                        transaction.put(b"%08d" % written, record, append=True)
                        digest(record)
                        written += 1
                total += images.sum(axis=0, dtype=np.uint32)
                bar.advance(len(images))
            store.sync(True)
    except lmdb.Error as error:
        raise RankcaffeError(f"cannot write {path}: {error}") from error
    return total / written


def _write_whitening(path: Path, sample: Chunk) -> None:
    weights = _blob(whitening.fit_filter(sample.images))
    layer = caffe_pb2.LayerParameter(name=whitening.LAYER_NAME, type="Convolution", blobs=[weights])
    write_atomically(path, caffe_pb2.NetParameter(layer=[layer]).SerializeToString())


def _blob(array: NDArray[np.float64]) -> caffe_pb2.BlobProto:
    # The legacy axes are the ones that every version of Caffe reads a mean from.
    num, channels, height, width = array.shape
    data = array.ravel().tolist()
    return caffe_pb2.BlobProto(num=num, channels=channels, height=height, width=width, data=data)

"""Write a data set's records as shuffled LMDBs, in bounded memory."""

import hashlib
import math
import os
import tempfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import numpy as np
from caffe.proto import caffe_pb2
from numpy.typing import NDArray

from rankcaffe.data import whitening
from rankcaffe.data.databases import write_lmdb
from rankcaffe.data.dataset import LMDB_NAMES, MEAN, WHITENING, Dataset
from rankcaffe.data.images import Shape, resize
from rankcaffe.data.records import CHUNK_BYTES, Chunk, Contents
from rankcaffe.data.splits import TEST_SHARE, Indices, held_out_count, stratified_draw
from rankcaffe.errors import RankcaffeError
from rankcaffe.files import write_atomically
from rankcaffe.options import DataSpec, to_values
from rankcaffe.terminal import Bar, note, progress_bar


class _Spool:
    """Records on disk, to be read back in any order."""

    def __init__(self, file: IO[bytes], side: int | None) -> None:
        self._file, self._side = file, side
        self.labels: Indices = np.empty(0, np.int64)
        self.shape: Shape = (0, 0, 0)

    def append(self, chunks: Iterator[Chunk], bar: Bar) -> Indices:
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

    def read(self, indices: Indices) -> Iterator[Chunk]:
        size, descriptor = math.prod(self.shape), self._file.fileno()
        step = max(1, CHUNK_BYTES // size)
        for start in range(0, len(indices), step):
            part = indices[start : start + step]
            pixels = b"".join(os.pread(descriptor, size, index * size) for index in part.tolist())
            yield Chunk(np.frombuffer(pixels, np.uint8).reshape(-1, *self.shape), self.labels[part])

    def checksums(self, indices: Indices) -> Indices:
        images = (image for chunk in self.read(indices) for image in chunk.images)
        return np.fromiter((zlib.crc32(image.data) for image in images), np.int64)


def convert(contents: Contents, spec: DataSpec, folder: Path) -> Dataset:
    """Fill an empty folder."""
    with tempfile.TemporaryFile(dir=folder) as file:
        spool = _Spool(file, spec.size)
        with progress_bar(f"reading {spec.dataset}", contents.count) as bar:
            given = {
                name: spool.append(chunks, bar)
                for name in ("train", "test", "validation")
                if (chunks := getattr(contents, name)) is not None
            }
        splits = _all_splits(given, spool, spec, contents.stratified)

        digest = hashlib.sha256()
        with progress_bar(f"writing {spec.dataset}", len(spool.labels)) as bar:
            for name, indices in splits.items():
                digest.update(f"{name} {len(indices)} {spool.shape}".encode())
                mean = _write_split(folder / LMDB_NAMES[name], spool, indices, digest.update, bar)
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


def _all_splits(
    given: dict[str, Indices], spool: _Spool, spec: DataSpec, stratified: bool
) -> dict[str, Indices]:
    """Draw the splits that the source lacks from its training images, and shuffle the rest."""
    splits, train = dict(given), given["train"]
    # The test split comes first, so that it is the same with any validation share.
    shares = {"test": TEST_SHARE, "validation": spec.validation if stratified else None}
    for name, share in shares.items():
        if name in given or not share:
            continue
        drawn = stratified_draw(spool.labels[train], spool.checksums(train), share)
        if not drawn.any():
            raise RankcaffeError(
                f"{spec.source or 'the data'} has too few images to draw a {name} split from: "
                "no class has two left"
            )
        splits[name], train = train[drawn], train[~drawn]
    if made := [f"{len(splits[name]):,} {name}" for name in splits if name not in given]:
        note(
            f"drew {' and '.join(made)} images at random, the same share of each class, "
            f"which leaves {len(train):,} to train on"
        )
    # RandomState's stream is frozen, so every release holds out the same images.
    np.random.RandomState(0).shuffle(train)
    if "validation" not in splits:
        splits["validation"], train = np.split(train, [held_out_count(len(train), spec.validation)])
    splits["train"] = train
    return {name: splits[name] for name in LMDB_NAMES if len(splits[name])}


def _write_split(
    path: Path, spool: _Spool, indices: Indices, digest: Callable[[bytes], None], bar: Bar
) -> NDArray[np.float64]:
    """Write the records in the order given, and return their mean."""
    total = np.zeros(spool.shape, np.int64)

    def summed() -> Iterator[Chunk]:
        for chunk in spool.read(indices):
            yield chunk
            np.add(total, chunk.images.sum(axis=0, dtype=np.uint32), out=total)
            bar.advance(len(chunk.images))

    write_lmdb(path, summed(), len(indices), spool.shape, digest)
    return total / len(indices)


def _write_whitening(path: Path, sample: Chunk) -> None:
    weights = _blob(whitening.fit_filter(sample.images))
    layer = caffe_pb2.LayerParameter(name=whitening.LAYER_NAME, type="Convolution", blobs=[weights])
    write_atomically(path, caffe_pb2.NetParameter(layer=[layer]).SerializeToString())


def _blob(array: NDArray[np.float64]) -> caffe_pb2.BlobProto:
    # The legacy axes are the ones that every version of Caffe reads a mean from.
    num, channels, height, width = array.shape
    data = array.ravel().tolist()
    return caffe_pb2.BlobProto(num=num, channels=channels, height=height, width=width, data=data)

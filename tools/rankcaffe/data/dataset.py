"""A converted data set: LMDBs, a mean, a whitening filter and dataset.json."""

import dataclasses
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import lmdb
import numpy as np
from caffe.proto import caffe_pb2

from rankcaffe.data.depth import FULL_16_BITS, PixelRange
from rankcaffe.data.images import Shape
from rankcaffe.data.publish import is_published
from rankcaffe.data.records import CHUNK_BYTES, Chunk, Contents
from rankcaffe.errors import RankcaffeError
from rankcaffe.files import read_json, write_json

MANIFEST = "dataset.json"
MEAN = "mean.binaryproto"
WHITENING = "whitening.caffemodel"
LMDB_NAMES = {"train": "train_lmdb", "validation": "validation_lmdb", "test": "test_lmdb"}
PARTS = (*LMDB_NAMES.values(), MEAN, WHITENING, MANIFEST)
DATA_FORMAT = 2


@dataclass(frozen=True)
class Dataset:
    folder: Path
    options: dict[str, Any]  # The DataSpec that made it, less the source.
    shape: Shape
    classes: list[str]
    counts: dict[str, int]  # Images by split.
    digest: str = ""  # Of the stored records.
    pixel_range: PixelRange | None = None  # What brought its deep images to bytes, if it had any.
    own_validation: bool = False  # The validation split is the source's, and not a share drawn.

    def __fspath__(self) -> str:
        return str(self.folder)

    @classmethod
    def open(cls, folder: Path) -> Self:
        if not is_published(folder, PARTS):
            raise RankcaffeError(f"{folder} holds no converted data: it has no {MANIFEST}")
        try:
            return cls.from_manifest(folder, read_json(folder / MANIFEST, DATA_FORMAT))
        except (KeyError, TypeError) as error:
            raise RankcaffeError(f"{folder / MANIFEST} is damaged: {error}") from error

    @classmethod
    def from_manifest(cls, folder: Path, manifest: dict[str, Any]) -> Self:
        # Format 1 scaled every deep image of a folder alike, and did not record it.
        is_folder = manifest["options"]["dataset"] == "folder"
        stored = manifest.get("pixel_range", FULL_16_BITS if is_folder else None)
        typed = {"shape": tuple(manifest["shape"]), "pixel_range": stored and PixelRange(*stored)}
        return cls(folder, **{**manifest, **typed})

    def manifest(self) -> dict[str, Any]:
        return {key: value for key, value in dataclasses.asdict(self).items() if key != "folder"}

    def save_manifest(self) -> None:
        write_json(self.folder / MANIFEST, self.manifest(), DATA_FORMAT)

    @property
    def name(self) -> str:
        return str(self.options["dataset"])

    @property
    def monitored_split(self) -> str:
        """The split that is scored during training."""
        return "validation" if "validation" in self.counts else "test"

    def lmdb(self, split: str) -> Path:
        if split not in self.counts:
            raise RankcaffeError(f"{self.folder} has no {split} split (see --validation)")
        return self.folder / LMDB_NAMES[split]

    def contents(self) -> Contents:
        """Read the records back, with validation images that were drawn among the training ones."""
        apart = ("validation", "test") if self.own_validation else ("test",)
        train = (self.chunks(split) for split in self.counts if split not in apart)
        return Contents(
            [self.folder / MANIFEST],
            self.classes,
            itertools.chain.from_iterable(train),
            self.chunks("test"),
            sum(self.counts.values()),
            self.chunks("validation") if self.own_validation else None,
            lambda: self.pixel_range,
            stratified=self.name == "folder",
        )

    def chunks(self, split: str) -> Iterator[Chunk]:
        step = max(1, CHUNK_BYTES // int(np.prod(self.shape)))
        with _open_lmdb(self.lmdb(split)) as store, store.begin() as transaction:
            datums = map(caffe_pb2.Datum.FromString, transaction.cursor().iternext(keys=False))
            while block := list(itertools.islice(datums, step)):
                pixels = np.frombuffer(b"".join(datum.data for datum in block), np.uint8)
                labels = np.array([datum.label for datum in block])
                yield Chunk(pixels.reshape(-1, *self.shape), labels)


def is_converted(folder: Path) -> bool:
    return is_published(folder, PARTS) and (folder / LMDB_NAMES["train"]).is_dir()


def count_records(path: Path) -> int:
    with _open_lmdb(path) as store:
        return int(store.stat()["entries"])


def _open_lmdb(path: Path) -> lmdb.Environment:
    try:
        return lmdb.open(str(path), readonly=True, lock=False)
    except lmdb.Error as error:
        raise RankcaffeError(f"cannot open the LMDB {error}") from error

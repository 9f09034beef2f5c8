"""Write images and labels as an LMDB of Caffe's records."""

import math
from collections.abc import Callable, Iterable
from pathlib import Path

import lmdb
from caffe.proto import caffe_pb2

from rankcaffe.data.images import Shape
from rankcaffe.data.records import Chunk
from rankcaffe.errors import RankcaffeError


def write_lmdb(
    path: Path,
    chunks: Iterable[Chunk],
    count: int,
    shape: Shape,
    on_record: Callable[[bytes], None] = lambda record: None,
) -> None:
    """Write `count` records in the order given."""
    channels, height, width = shape
    datum, written = caffe_pb2.Datum(channels=channels, height=height, width=width), 0
    # Rounding up to pages at most doubles a record.
    map_size = count * 2 * (math.prod(shape) + 128) + (16 << 20)
    try:
        with lmdb.open(str(path), map_size=map_size, sync=False, lock=False) as store:
            for images, labels in chunks:
                with store.begin(write=True) as transaction:
                    for image, label in zip(images, labels.tolist(), strict=True):
                        datum.data, datum.label = image.tobytes(), label
                        record = datum.SerializeToString()
                        transaction.put(b"%08d" % written, record, append=True)
                        on_record(record)
                        written += 1
            store.sync(True)
    except lmdb.Error as error:
        raise RankcaffeError(f"cannot write {path}: {error}") from error

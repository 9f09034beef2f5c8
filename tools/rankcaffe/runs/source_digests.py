"""Identify data that rankcaffe did not convert by its content, whatever its path."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from caffe.proto.caffe_pb2 import DataParameter, LayerParameter, NetParameter

from rankcaffe.files import file_digest
from rankcaffe.nets import paths, surgery
from rankcaffe.runs.images import records

_Stamps = tuple[tuple[str, int, int, int], ...]
# The data is read once in a process, and again only when its files have changed.
_digests: dict[_Stamps, str] = {}


def digest_sources(net: NetParameter) -> str:
    digests = " ".join(map(_digest_layer, surgery.data_layers(net)))
    return hashlib.sha256(digests.encode()).hexdigest()


def reads_lists(net: NetParameter) -> bool:
    """A database stays open, while listed files are opened again in each epoch."""
    return any(not isinstance(fields, DataParameter) for fields in paths.sources(net))


def _digest_layer(layer: LayerParameter) -> str:
    fields = paths.source_fields(layer)
    if fields is None:
        return layer.type  # What such a layer makes up follows from the net.
    source = Path(fields.source)
    if isinstance(fields, DataParameter):
        # Opening a database touches its lock, and a LevelDB's logs.
        files = sorted(
            file for kind in ("data.mdb", "*.ldb", "*.sst") for file in source.glob(kind)
        )
        files += sorted(file for file in source.glob("*.log") if file.stat().st_size)
        parts = _records(fields)
    else:
        entries = list(_listed_files(fields))
        files = [source, *(file for file, _ in entries if file)]
        parts = (f"{file and file_digest(file)} {rest}".encode() for file, rest in entries)
    stamps = tuple(map(_stamp, files))
    if stamps not in _digests or not stamps:
        summed = hashlib.sha256()
        for part in parts:
            summed.update(len(part).to_bytes(8, "little"))
            summed.update(part)
        _digests[stamps] = summed.hexdigest()
    return _digests[stamps]


def _records(fields: DataParameter) -> Iterator[bytes]:
    """A generator, so that the database is opened only if it is read."""
    yield from records(fields)


def _listed_files(fields: paths.SourceFields) -> Iterator[tuple[Path | None, str]]:
    """Yield each line's file, if it names one, and the rest of the line."""
    source = Path(fields.source)
    for name, label in paths.list_entries(fields):
        named = getattr(fields, "root_folder", "") + name
        file = next(filter(os.path.isfile, (Path(named), source.parent / named)), None)
        yield file, label if file else ascii((name, label))


def _stamp(file: Path) -> tuple[str, int, int, int]:
    status = file.stat()
    return str(file), status.st_ino, status.st_size, status.st_mtime_ns

"""Files that survive a crash: atomic writes, locks and versioned JSON."""

import fcntl
import hashlib
import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rankcaffe.errors import RankcaffeError

# Of the JSON files of runs and sweeps.
FORMAT_VERSION = 2


def flush_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace the file: after a crash it holds the old content or the new, whole."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
        flush_to_disk(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    flush_to_disk(path.parent)


def write_json(path: Path, content: Mapping[str, Any], version: int = FORMAT_VERSION) -> None:
    write_atomically(path, json.dumps({"format": version, **content}, indent=2) + "\n")


def read_json(path: Path, newest: int = FORMAT_VERSION) -> dict[str, Any]:
    return read_versioned(path, newest)[1]


def read_versioned(path: Path, newest: int) -> tuple[int, dict[str, Any]]:
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
        version = int(content.pop("format"))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise RankcaffeError(f"{path} is damaged or was not written by rankcaffe") from error
    if version > newest:
        raise RankcaffeError(
            f"{path} has format {version}, and this release reads up to {newest}: upgrade rankcaffe"
        )
    return version, content


def short_hash(value: object) -> str:
    """Name a JSON value in a folder's name."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def visible_entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


@contextmanager
def locked(folder: Path, patience: float = 0) -> Iterator[None]:
    """Hold the folder for this process, waiting up to `patience` seconds for another holder."""
    deadline = time.monotonic() + patience
    with (folder / ".lock").open("w") as lock:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise RankcaffeError(f"{folder} is in use by another process") from None
                time.sleep(0.1)
        yield

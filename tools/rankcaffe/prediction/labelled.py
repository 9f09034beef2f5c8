"""Score a run on any labelled images: a folder, an archive, a CSV file or an .npz file."""

import re
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rankcaffe.data.arrays import Arrays, LabelledArrays, is_npz
from rankcaffe.data.databases import write_lmdb
from rankcaffe.data.dataset import Dataset
from rankcaffe.data.layouts import UNSPLIT
from rankcaffe.data.own_images import list_images
from rankcaffe.data.pixel_arrays import range_for_model
from rankcaffe.data.records import Chunk, Pixels
from rankcaffe.data.sources import is_archive, unpacked
from rankcaffe.errors import RankcaffeError
from rankcaffe.prediction.inputs import ArrayImage, View, read_pixels
from rankcaffe.runs.model import Preprocessing, centre
from rankcaffe.runs.run import Run
from rankcaffe.terminal import note, progress_bar

_CHUNK_IMAGES = 64
# Which split stands in for a missing test split.
_PREFERENCE = ("test", UNSPLIT, "validation", "train")


@dataclass(frozen=True)
class Labelled:
    name: str
    splits: dict[str, list[tuple[View, str]]]  # Each image, with the name of its class.
    root: Path  # Where its files lie: an archive's are elsewhere.

    @property
    def count(self) -> int:
        return sum(map(len, self.splits.values()))

    def best_split(self) -> str:
        return next(split for split in _PREFERENCE if split in self.splits)


@contextmanager
def opened(
    source: Path | Arrays, classes: Sequence[str], prepare: Preprocessing
) -> Iterator[Labelled]:
    if not isinstance(source, Path) or is_npz(source):
        yield _of_arrays(LabelledArrays(source), prepare)
        return
    if not source.exists():
        raise RankcaffeError(f"the source {source} does not exist")
    scratch = Path(tempfile.gettempdir())
    with unpacked(source, scratch) if is_archive(source) else nullcontext(source) as root:
        splits: dict[str, list[tuple[View, str]]] = {
            split: [(path, name) for name in by_class for path in by_class[name]]
            for split, by_class in list_images(root, classes).items()
        }
        yield Labelled(str(source), splits, root if root.is_dir() else root.parent)


def _of_arrays(arrays: LabelledArrays, prepare: Preprocessing) -> Labelled:
    splits: dict[str, list[tuple[View, str]]] = {}
    for split, labels in arrays.labels.items():
        images = arrays.images(split)
        scale = range_for_model(images, prepare.pixel_range, arrays.name)
        splits[split] = [
            (ArrayImage(image, scale), arrays.classes[label])
            for image, label in zip(images, labels, strict=True)
        ]
    return Labelled(arrays.name, splits, Path())


def write_database(
    path: Path, images: Labelled, split: str, run: Run, classes: list[str], prepare: Preprocessing
) -> None:
    """Write the split in its order, with the run's labels, as `predict` reads each image."""
    entries = images.splits[split]
    labels = _labels({name for _, name in entries}, run, classes, images.name)
    shape = prepare.image_shape or prepare.mean.shape
    checksums: list[tuple[int, int]] = []

    def chunks() -> Iterator[Chunk]:
        with progress_bar(f"reading {images.name}", len(entries)) as bar:
            for start in range(0, len(entries), _CHUNK_IMAGES):
                block = entries[start : start + _CHUNK_IMAGES]
                pixels = np.stack(
                    [centre(read_pixels([each], prepare), shape) for each, _ in block]
                )
                checksums.extend(map(_checksum, pixels))
                yield Chunk(pixels, np.array([labels[name] for _, name in block]))
                bar.advance(len(block))

    write_lmdb(path, chunks(), len(entries), (shape[0], shape[1], shape[2]))
    if split != "train" and (known := _trained_on(run, checksums)):
        note(f"{run.folder.name} was trained on {known:,} of these {len(entries):,} images")


def _labels(names: Iterable[str], run: Run, classes: list[str], source: str) -> dict[str, int]:
    """A folder cannot be called T-shirt/top, and a published set's classes have numbers too."""
    labels = {name: at for at, name in enumerate(classes)}
    alike: dict[str, set[int]] = {}
    for name, at in labels.items():
        alike.setdefault(_plain(name), set()).add(at)
        if run.dataset and run.dataset.name != "folder":
            alike.setdefault(str(at), set()).add(at)
    for name in set(names) - labels.keys():
        if _plain(name) and len(matches := alike.get(_plain(name), set())) == 1:
            labels[name] = min(matches)
    if unknown := sorted(set(names) - labels.keys()):
        raise RankcaffeError(
            f"{source} has the classes {unknown}, but the run was trained with {classes}"
        )
    return labels


def _plain(name: str) -> str:
    return re.sub(r"[\s/_]", "", name.casefold()).replace("-", "" if name[:1] != "-" else "-")


def _checksum(pixels: Pixels) -> tuple[int, int]:
    content = pixels.tobytes()
    return zlib.crc32(content), zlib.adler32(content)


def _trained_on(run: Run, checksums: list[tuple[int, int]]) -> int:
    """Return 0 too if the run's converted data is no longer at hand."""
    with suppress(RankcaffeError):
        if run.data_folder and (data := Dataset.open(Path(run.data_folder))):
            chunks = data.chunks("train") if data.digest == run.data_digest else ()
            seen = {_checksum(image) for chunk in chunks for image in chunk.images}
            return sum(each in seen for each in checksums)
    return 0


def files_of(
    images: Labelled, split: str, wanted: list[tuple[int, str, Pixels]], prepare: Preprocessing
) -> dict[int, Path]:
    """Converted data keeps no file names, so look for the files that give these pixels."""
    found: dict[int, Path] = {}
    missing: dict[str, dict[bytes, list[int]]] = {}
    for at, name, pixels in wanted:
        missing.setdefault(name, {}).setdefault(pixels.tobytes(), []).append(at)
    entries = images.splits.get(split) or images.splits.get("train") or images.splits[UNSPLIT]
    with progress_bar("finding the mistakes' files", len(entries)) as bar:
        for path, name in entries:
            if isinstance(path, Path) and any(missing.get(name, {}).values()):
                with suppress(RankcaffeError):
                    if positions := missing[name].get(read_pixels([path], prepare).tobytes()):
                        found[positions.pop()] = path
            bar.advance()
    return found

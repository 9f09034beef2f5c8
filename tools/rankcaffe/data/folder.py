"""Read the user's own image files, once they are listed by split and class."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from rankcaffe.data.class_folders import Listing
from rankcaffe.data.decoding import deep_values
from rankcaffe.data.depth import PixelRange, measure_range
from rankcaffe.data.images import Shape, load_image, read_header
from rankcaffe.data.layouts import UNSPLIT
from rankcaffe.data.records import Chunk, Contents
from rankcaffe.errors import RankcaffeError
from rankcaffe.terminal import note, progress_bar

LARGEST_KEPT_SIDE = 128
DEFAULT_SIDE = 64
_CHUNK_IMAGES = 32


def read(
    source: Path,
    listing: Listing,
    side: int | None,
    pixel_range: PixelRange | None,
    in_numeric_order: bool,
) -> Contents:
    filled = {split: {name for name in each if each[name]} for split, each in listing.items()}
    train = require_trainable(str(source), filled)
    classes = sorted(listing[train])
    if in_numeric_order and all(re.fullmatch("-?[0-9]{1,18}", name) for name in classes):
        classes.sort(key=int)
    files = [path for split in listing.values() for name in classes for path in split.get(name, [])]
    survey = functools.cache(lambda: _survey(files, side, pixel_range))

    def chunks(split: str) -> Iterator[Chunk]:
        for label, name in enumerate(classes):
            paths = listing[split].get(name, [])
            for start in range(0, len(paths), _CHUNK_IMAGES):
                block = [
                    load_image(path, *survey()) for path in paths[start : start + _CHUNK_IMAGES]
                ]
                yield Chunk(np.stack(block), np.full(len(block), label))

    return Contents(
        [*files, source] if source.is_file() else files,
        classes,
        chunks(train),
        chunks("test") if "test" in listing else None,
        len(files),
        chunks("validation") if "validation" in listing else None,
        lambda: survey()[1],
        stratified=True,
    )


def require_trainable(source: str, classes: Mapping[str, set[str]]) -> str:
    """Check the classes that have images in each split, and return the split to train on."""
    train = UNSPLIT if UNSPLIT in classes else "train"
    if train not in classes:
        raise RankcaffeError(f"{source} has {' and '.join(classes)} images, but none to train on")
    if len(classes[train]) < 2:
        raise RankcaffeError(
            f"{source} needs training images of at least two classes, "
            f"and has only {sorted(classes[train])}"
        )
    for split, names in classes.items():
        if unknown := sorted(names - classes[train]):
            raise RankcaffeError(
                f"in {source}, {split} has classes with no training images: {unknown}"
            )
    return train


def _survey(
    files: Sequence[Path], side: int | None, pixel_range: PixelRange | None
) -> tuple[Shape, PixelRange | None]:
    shapes, deep = set(), []
    for path in _with_progress("checking images", files):
        header = read_header(path)
        shapes.add(header.shape)
        if header.is_deep:
            deep.append(path)
    if deep and pixel_range is None:
        values = map(deep_values, _with_progress("measuring deep images", deep))
        pixel_range = measure_range(values, len(deep))
        note(
            f"{len(deep):,} images have more than 8 bits: "
            f"{pixel_range.black:g} becomes black and {pixel_range.white:g} white"
        )
    return common_shape(shapes, side), pixel_range


def _with_progress(description: str, paths: Sequence[Path]) -> Iterator[Path]:
    with progress_bar(description, len(paths)) as bar:
        for path in paths:
            yield path
            bar.advance()


def common_shape(shapes: set[Shape], side: int | None) -> Shape:
    channels = max(shape[0] for shape in shapes)
    (height, width), *other_sizes = {shape[1:] for shape in shapes}
    if side is None and not other_sizes and max(height, width) <= LARGEST_KEPT_SIDE:
        return channels, height, width
    if side is None:
        note(f"the images are large or of mixed size: using {DEFAULT_SIDE} pixels (see --size)")
    return channels, side or DEFAULT_SIDE, side or DEFAULT_SIDE

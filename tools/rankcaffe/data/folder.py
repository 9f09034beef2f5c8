"""The user's own images, in train/CLASS/ and test/CLASS/, and perhaps val/CLASS/."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from rankcaffe.data.class_folders import folders_and_files, images_by_class, real_path
from rankcaffe.data.decoding import deep_values
from rankcaffe.data.depth import PixelRange, measure_range
from rankcaffe.data.images import Shape, load_image, read_header
from rankcaffe.data.records import Chunk, Contents
from rankcaffe.data.sources import MissingFilesError
from rankcaffe.errors import RankcaffeError
from rankcaffe.terminal import note, progress_bar

LARGEST_KEPT_SIDE = 128
DEFAULT_SIDE = 64
_CHUNK_IMAGES = 32
_SPLIT_OF_FOLDER = {
    "train": "train",
    "test": "test",
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
}


def read(folder: Path, side: int | None, pixel_range: PixelRange | None) -> Contents:
    """Deep images are scaled by `pixel_range`, or else by the range that they all span."""
    folders = _split_folders(folder)
    splits = {split: images_by_class(path) for split, path in folders.items()}
    _check_classes(splits, folders)
    classes = sorted(splits["train"])
    files = [path for split in splits.values() for paths in split.values() for path in paths]
    survey = functools.cache(lambda: _survey(files, side, pixel_range))

    def chunks(split: str) -> Iterator[Chunk]:
        for label, name in enumerate(classes):
            paths = splits[split].get(name, [])
            for start in range(0, len(paths), _CHUNK_IMAGES):
                block = [
                    load_image(path, *survey()) for path in paths[start : start + _CHUNK_IMAGES]
                ]
                yield Chunk(np.stack(block), np.full(len(block), label))

    return Contents(
        files,
        classes,
        chunks("train"),
        chunks("test"),
        len(files),
        chunks("validation") if any(splits.get("validation", {}).values()) else None,
        lambda: survey()[1],
    )


def _split_folders(folder: Path) -> dict[str, Path]:
    children, _ = folders_and_files(folder)
    splits: dict[str, Path] = {}
    for path in children:
        split = _SPLIT_OF_FOLDER.get(path.name.lower())
        if split and splits.setdefault(split, path) != path:
            raise RankcaffeError(f"both {splits[split]} and {path} could be the {split} split")
    if (
        not splits
        and len(children) == 1
        and not real_path(folder).is_relative_to(real_path(children[0]))
    ):
        return _split_folders(children[0])
    if "train" not in splits or "test" not in splits:
        raise MissingFilesError(
            f"{folder} needs the folders train/CLASS/ and test/CLASS/ with images"
        )
    if others := [path.name for path in children if path not in splits.values()]:
        note(f"skipping what is not train, val or test in {folder}: {', '.join(others)}")
    return splits


def _check_classes(splits: dict[str, dict[str, list[Path]]], folders: dict[str, Path]) -> None:
    filled = {split: {name for name in splits[split] if splits[split][name]} for split in splits}
    if len(filled["train"]) < 2:
        raise RankcaffeError(
            f"{folders['train']} needs at least two folders of images, one a class"
        )
    if not filled["test"]:
        raise RankcaffeError(f"{folders['test']} has no folders of images")
    for split, names in filled.items():
        if unknown := sorted(names - filled["train"]):
            raise RankcaffeError(f"{folders[split]} has classes with no training images: {unknown}")
        if not names:
            note(f"skipping {folders[split]}: it has no folders of images")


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
    return _common_shape(shapes, side), pixel_range


def _with_progress(description: str, paths: Sequence[Path]) -> Iterator[Path]:
    with progress_bar(description, len(paths)) as bar:
        for path in paths:
            yield path
            bar.advance()


def _common_shape(shapes: set[Shape], side: int | None) -> Shape:
    channels = max(shape[0] for shape in shapes)
    (height, width), *other_sizes = {shape[1:] for shape in shapes}
    if side is None and not other_sizes and max(height, width) <= LARGEST_KEPT_SIDE:
        return channels, height, width
    if side is None:
        note(f"the images are large or of mixed size: using {DEFAULT_SIDE} pixels (see --size)")
    return channels, side or DEFAULT_SIDE, side or DEFAULT_SIDE

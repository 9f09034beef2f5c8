"""Tell how a folder keeps its labelled images: in splits of classes, or in classes alone."""

from collections.abc import Collection
from pathlib import Path

from rankcaffe.data.class_folders import (
    Listing,
    folders_and_files,
    images_by_class,
    is_image_name,
    real_path,
)
from rankcaffe.data.splits import SPLIT_OF_WORD, split_among, words_of
from rankcaffe.errors import RankcaffeError
from rankcaffe.terminal import note

UNSPLIT = "all"


def list_folder(folder: Path, known_classes: Collection[str] = ()) -> Listing:
    """A folder without splits has the one split UNSPLIT."""
    children, _ = folders_and_files(folder)
    if splits := _split_folders(children):
        if others := [path.name for path in children if path not in splits.values()]:
            note(f"skipping what is not train, val or test in {folder}: {', '.join(others)}")
        return _without_empty({split: images_by_class(at) for split, at in splits.items()}, splits)
    if len(children) == 1 and _only_wraps(folder, children[0], known_classes):
        return list_folder(children[0], known_classes)
    names = {path.name.lower(): path for path in children}
    if len({SPLIT_OF_WORD[name] for name in names.keys() & SPLIT_OF_WORD}) > 1:
        raise RankcaffeError(
            f"the splits in {folder} have no folders of classes: sort their images into "
            "train/CLASS/ and test/CLASS/, or give a CSV file of paths and labels"
        )
    classes = {name: paths for name, paths in images_by_class(folder).items() if paths}
    return _splits_inside_classes(folder, classes) or {UNSPLIT: classes}


def _split_folders(children: list[Path]) -> dict[str, Path]:
    """A class may be called `train` or `valid` too, but it holds images and not classes."""
    exact = {path: SPLIT_OF_WORD.get(path.name.lower()) for path in children}
    loose = {path: split_among(words_of(path.name)) for path in children}
    for named in (exact, loose):
        candidates = {path: split for path, split in named.items() if split}
        are_several = {"train", "test"} <= set(candidates.values())
        if not any(_holds_classes(path, among_images=are_several) for path in candidates):
            continue
        splits: dict[str, Path] = {}
        for path, split in candidates.items():
            if splits.setdefault(split, path) != path:
                raise RankcaffeError(f"both {splits[split]} and {path} could be the {split} split")
        return splits
    return {}


def _holds_classes(folder: Path, among_images: bool = False) -> bool:
    folders, files = folders_and_files(folder)
    return bool(folders) and (among_images or not any(map(is_image_name, files)))


def _only_wraps(folder: Path, child: Path, known_classes: Collection[str]) -> bool:
    is_loop = real_path(folder).is_relative_to(real_path(child))
    return not is_loop and child.name not in known_classes and bool(folders_and_files(child)[0])


def _without_empty(listing: Listing, folders: dict[str, Path]) -> Listing:
    for split in [split for split, classes in listing.items() if not any(classes.values())]:
        note(f"skipping {folders[split]}: it has no folders of images")
        del listing[split]
    return listing


def _splits_inside_classes(folder: Path, classes: dict[str, list[Path]]) -> Listing:
    """Read CLASS/train/ and CLASS/test/, if every image lies in such a folder."""
    listing: Listing = {}
    for name, paths in classes.items():
        for path in paths:
            split = SPLIT_OF_WORD.get(path.parts[len(folder.parts) + 1].lower())
            if split is None:
                return {}
            listing.setdefault(split, {}).setdefault(name, []).append(path)
    return listing

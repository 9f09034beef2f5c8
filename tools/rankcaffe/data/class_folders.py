"""List the images of a split's class folders. Whatever is left out is named."""

import functools
import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from rankcaffe.data.sources import is_hidden
from rankcaffe.errors import RankcaffeError
from rankcaffe.terminal import note

Listing = dict[str, dict[str, list[Path]]]  # Image files by split, then by class.

_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "@eadir")


def folders_and_files(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return the entries in sorted order, without what operating systems put there.

    A broken link counts as a folder, since it may stand for one.
    """
    if folder.is_symlink() and not folder.exists():
        raise RankcaffeError(f"{folder} is a broken link, to {folder.readlink()}")
    folders: list[Path] = []
    files: list[Path] = []
    try:
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if not _is_clutter(entry.name):
                path = folder / entry.name
                is_file = path.is_file() if entry.is_symlink() else not entry.is_dir()
                (files if is_file else folders).append(path)
    except OSError as error:
        raise RankcaffeError(f"cannot list {folder}: {error.strerror}") from error
    return folders, files


def real_path(path: Path) -> Path:
    """Path.resolve raises for a link to itself before Python 3.13."""
    return Path(os.path.realpath(path))


def _is_clutter(name: str) -> bool:
    return is_hidden(name) or name.lower() in _SYSTEM_FILES


@functools.cache
def _image_endings() -> frozenset[str]:
    kinds = Image.registered_extensions()
    return frozenset(ending for ending, kind in kinds.items() if kind in Image.OPEN)


def is_image_name(path: Path | str) -> bool:
    return os.path.splitext(path)[1].lower() in _image_endings()  # noqa: PTH122


def images_below(folder: Path) -> list[Path]:
    """A broken link, or a folder that cannot be listed, counts as an image that cannot be read."""
    images: list[Path] = []
    skipped: list[Path] = []
    for path in _Walk(None, [folder]).files_of(folder, yields_unlistable=True):
        is_wanted = is_image_name(path) or path.is_dir() or not path.exists()
        (images if is_wanted else skipped).append(path)
    if skipped:
        note(f"skipping {len(skipped)} files that are no images, such as {skipped[0]}")
    return images


def images_by_class(split: Path) -> dict[str, list[Path]]:
    """Every folder is a class, even an empty one, so that no other class changes its label."""
    images: dict[str, list[Path]] = {}
    class_folders, skipped = folders_and_files(split)
    walk = _Walk(split, class_folders)
    for class_folder in class_folders:
        # macOS stores accents apart from their letters.
        name = unicodedata.normalize("NFC", class_folder.name.encode(errors="replace").decode())
        found = images.setdefault(name, [])
        for path in walk.files_of(class_folder):
            (found if is_image_name(path) else skipped).append(path)
        if not found:
            note(f"the class folder {class_folder} has no images")
    if skipped:
        note(f"skipping {len(skipped)} files that are no images of a class, such as {skipped[0]}")
    return images


class _Walk:
    """Follows links, and enters each real folder of a split once."""

    def __init__(self, split: Path | None, class_folders: list[Path]) -> None:
        self._above = (real_path(split),) if split else ()
        self._class_of: dict[Path, Path] = {}  # By real folder.
        for class_folder in class_folders:
            self._claim(class_folder, class_folder)

    def files_of(self, class_folder: Path, yields_unlistable: bool = False) -> Iterator[Path]:
        entered: set[Path] = set()
        waiting: list[tuple[Path, tuple[Path, ...]]] = [(class_folder, self._above)]
        while waiting:
            folder, above = waiting.pop()
            real = real_path(folder)
            if any(each.is_relative_to(real) for each in above):
                note(f"skipping {folder}: it is a link to a folder above it, which makes a loop")
            elif real in entered:
                note(f"skipping {folder}: a link leads to its images already")
            else:
                entered.add(real)
                self._claim(folder, class_folder)
                try:
                    folders, files = folders_and_files(folder)
                except RankcaffeError:
                    if not yields_unlistable:
                        raise
                    folders, files = [], [folder]
                waiting += [(child, (*above, real)) for child in reversed(folders)]
                yield from files

    def _claim(self, folder: Path, class_folder: Path) -> None:
        owner = self._class_of.setdefault(real_path(folder), class_folder)
        if owner != class_folder:
            raise RankcaffeError(
                f"links put the images of {folder} in two classes, "
                f"{owner.name} and {class_folder.name}"
            )

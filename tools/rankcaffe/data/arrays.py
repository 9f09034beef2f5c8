"""Labelled images as arrays, in memory or in an .npz file."""

import functools
import hashlib
import itertools
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rankcaffe.data.depth import PixelRange, measure_range
from rankcaffe.data.folder import common_shape, require_trainable
from rankcaffe.data.images import Shape
from rankcaffe.data.layouts import UNSPLIT
from rankcaffe.data.pixel_arrays import BYTE_RANGE, ImageArray, as_numbers, channels_last, to_pixels
from rankcaffe.data.records import CHUNK_BYTES, Chunk, Contents
from rankcaffe.data.splits import SPLIT_OF_WORD, split_among, words_of
from rankcaffe.errors import RankcaffeError
from rankcaffe.terminal import note

Pair = tuple[ArrayLike, ArrayLike]
# (images, labels), (training pair, test pair), or arrays under the names that an .npz file takes.
Arrays = Pair | tuple[Pair, Pair] | Mapping[str, ArrayLike]

_ROLE_OF_NAME = {
    **dict.fromkeys(("x", "images", "image", "imgs", "data", "arr0"), "images"),
    **dict.fromkeys(("y", "labels", "label", "targets", "target", "arr1"), "labels"),
    **dict.fromkeys(("classes", "classnames", "labelnames", "targetnames"), "classes"),
}
_DAMAGE = (ValueError, EOFError, zipfile.BadZipFile, zlib.error)


def is_npz(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() == ".npz"


class LabelledArrays:
    """The labels are read at once, and the images when they are needed."""

    def __init__(self, arrays: Arrays | Path) -> None:
        self._origin = arrays if isinstance(arrays, Path) else _by_name(arrays)
        self.name = str(arrays) if isinstance(arrays, Path) else "the data"
        self._keys = self._find_keys()
        values = {
            split: self._label_values(key)
            for (split, role), key in self._keys.items()
            if role == "labels"
        }
        names = {value: str(value) for value in np.unique(np.concatenate([*values.values()]))}
        if key := self._keys.get((UNSPLIT, "classes")):
            names = self._named(names, self._array(key))
        self.classes = list(names.values())
        order = np.array(list(names))
        self.labels = {split: np.searchsorted(order, each) for split, each in values.items()}
        self._images: dict[str, ImageArray] = {}

    def images(self, split: str) -> ImageArray:
        if split not in self._images:
            images = as_numbers(self._array(self._keys[split, "images"]), self.name)
            if len(images := channels_last(images, self.name)) != len(self.labels[split]):
                raise RankcaffeError(
                    f"{self.name}: {self._keys[split, 'images']} has {len(images)} images, but "
                    f"{self._keys[split, 'labels']} has {len(self.labels[split])} labels"
                )
            self._images[split] = images
        return self._images[split]

    def chunks(self, split: str, shape: Shape, pixel_range: PixelRange) -> Iterator[Chunk]:
        images = self.images(split)
        step = max(1, CHUNK_BYTES // max(images[0].size, int(np.prod(shape))))
        for part in (slice(start, start + step) for start in range(0, len(images), step)):
            yield Chunk(to_pixels(images[part], shape, pixel_range), self.labels[split][part])

    def digest(self) -> str:
        digest = hashlib.sha256(repr(self.classes).encode())
        for split, labels in self.labels.items():
            images = self.images(split)
            digest.update(f"{split} {images.shape} {images.dtype}".encode() + labels.tobytes())
            for image in images:
                digest.update(image.tobytes())
        return digest.hexdigest()

    def contents(self, side: int | None, pixel_range: PixelRange | None) -> Contents:
        present = {
            split: {self.classes[label] for label in np.unique(labels)}
            for split, labels in self.labels.items()
        }
        train = require_trainable(self.name, present)
        survey = functools.cache(lambda: self._survey(side, pixel_range))

        def chunks(split: str) -> Iterator[Chunk]:
            shape, scale = survey()
            yield from self.chunks(split, shape, scale or BYTE_RANGE)

        return Contents(
            [self._origin] if isinstance(self._origin, Path) else [],
            self.classes,
            chunks(train),
            chunks("test") if "test" in present else None,
            sum(map(len, self.labels.values())),
            chunks("validation") if "validation" in present else None,
            lambda: survey()[1],
            stratified=True,
        )

    def _survey(
        self, side: int | None, scale: PixelRange | None
    ) -> tuple[Shape, PixelRange | None]:
        splits = list(map(self.images, self.labels))
        shapes = {(min(each.shape[3], 3), each.shape[1], each.shape[2]) for each in splits}
        deep = [images for images in splits if images.dtype != np.uint8]
        if deep and scale is None:
            values = (image.astype(np.float64) for image in itertools.chain(*deep))
            scale = measure_range(values, sum(map(len, deep)))
            if scale != BYTE_RANGE:
                note(f"in {self.name}, {scale.black:g} becomes black and {scale.white:g} white")
        return common_shape(shapes, side), None if scale == BYTE_RANGE else scale

    def _array(self, key: str) -> ArrayLike:
        if not isinstance(self._origin, Path):
            return self._origin[key]
        try:
            with np.load(self._origin) as file:
                return np.asarray(file[key])
        except _DAMAGE as error:
            raise RankcaffeError(f"cannot read {key} in {self.name}: {error}") from error

    def _find_keys(self) -> dict[tuple[str, str], str]:
        """Return each array's name by its split and role."""
        names = _names_in(self._origin) if isinstance(self._origin, Path) else list(self._origin)
        keys: dict[tuple[str, str], str] = {}
        for name in names:
            words = words_of(name)
            role = _ROLE_OF_NAME.get("".join(word for word in words if word not in SPLIT_OF_WORD))
            if role and keys.setdefault((split_among(words) or UNSPLIT, role), name) != name:
                raise RankcaffeError(
                    f"{self.name} has two arrays that could be the {role}: {names}"
                )
        images, labels = (
            {at for at, role in keys if role == each} for each in ("images", "labels")
        )
        if not images or images != labels or {UNSPLIT, "train"} <= images:
            raise RankcaffeError(
                f"{self.name} has {', '.join(names) or 'nothing'}: name the arrays images and "
                "labels, or x_train, y_train, x_test and y_test"
            )
        if others := [name for name in names if name not in keys.values()]:
            note(f"skipping what is no images or labels in {self.name}: {', '.join(others)}")
        return keys

    def _label_values(self, key: str) -> NDArray[np.generic]:
        """Take whole numbers or names, as a column too, and one-hot rows."""
        labels = np.asarray(self._array(key))
        if labels.dtype == object:  # From pandas.
            labels = np.array(labels.tolist())
        if labels.ndim == 2 and labels.shape[1] == 1:
            labels = labels[:, 0]
        elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all():
            labels = labels.argmax(1)
        if labels.ndim == 1 and labels.dtype.kind in "SU":
            return np.char.decode(labels, errors="replace") if labels.dtype.kind == "S" else labels
        is_numbers = labels.ndim == 1 and labels.dtype.kind in "buif"
        if is_numbers and np.isfinite(labels).all() and (labels == labels.astype(np.int64)).all():
            return labels.astype(np.int64)
        raise RankcaffeError(
            f"{self.name}: {key} must hold one whole number or name for each image, "
            f"and it is {labels.dtype} of the shape {labels.shape}"
        )

    def _named(self, values: Mapping[object, str], given: ArrayLike) -> dict[object, str]:
        names: dict[object, str] = dict(enumerate(np.asarray(given).astype(str).ravel().tolist()))
        if all(isinstance(value, str) for value in values):
            return dict(values)
        if len(set(names.values())) < len(names) or not all(value in names for value in values):
            raise RankcaffeError(
                f"{self.name}: the {len(names)} class names must differ, "
                f"and the labels be from 0 to {len(names) - 1}"
            )
        return names


def _names_in(path: Path) -> list[str]:
    try:
        with zipfile.ZipFile(path) as file:
            return [name.removesuffix(".npy") for name in file.namelist()]
    except _DAMAGE as error:
        raise RankcaffeError(f"{path} is damaged, or numpy.savez did not write it") from error


def _by_name(arrays: object) -> Mapping[str, ArrayLike]:
    if isinstance(arrays, Mapping):
        return arrays
    if not isinstance(arrays, Sequence) or len(arrays) != 2:
        raise RankcaffeError(
            "data must be a data set's name, a DataSpec, a Dataset or (images, labels), "
            f"not {type(arrays).__name__}"
        )
    if all(isinstance(part, tuple) and len(part) == 2 for part in arrays):
        return dict(zip(("x_train", "y_train", "x_test", "y_test"), sum(arrays, ()), strict=True))
    return {"images": arrays[0], "labels": arrays[1]}

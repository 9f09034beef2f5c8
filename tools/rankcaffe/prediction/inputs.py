"""Read files, PIL images and arrays into a net's pixels, just as its training data was read."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import caffe
import numpy as np
from caffe.proto.caffe_pb2 import LayerParameter
from numpy.typing import NDArray
from PIL import Image, ImageOps

from rankcaffe.data.class_folders import images_below
from rankcaffe.data.depth import PixelRange, range_of_one
from rankcaffe.data.images import Shape, fitted, load_image
from rankcaffe.data.pixel_arrays import (
    CHANNEL_COUNTS,
    as_numbers,
    channels_last,
    range_for_model,
    to_pixels,
)
from rankcaffe.data.records import Pixels
from rankcaffe.errors import RankcaffeError
from rankcaffe.nets import feeding
from rankcaffe.options import PathLike
from rankcaffe.runs.model import Preprocessing

_One = PathLike | Image.Image | NDArray[np.generic]
Images = _One | Iterable[_One]


@dataclass(frozen=True)
class ArrayImage:
    values: NDArray[np.generic]  # (height, width, channels)
    pixel_range: PixelRange


View = Path | Image.Image | ArrayImage  # One image, or one half of a stereo pair.


def views_of(images: Images, prepare: Preprocessing) -> Iterator[View]:
    """A folder stands for the images below it, and an array for each image that it holds."""
    is_one = isinstance(images, str | os.PathLike | Image.Image) or _holds_pixels(images)
    for each in images if isinstance(images, Iterable) and not is_one else [images]:
        if isinstance(each, Image.Image):
            yield each
        elif isinstance(each, str | os.PathLike):
            yield from _files(Path(each).expanduser())
        elif hasattr(each, "__array__"):
            yield from _array_images(as_numbers(np.asarray(each), "the array"), prepare)
        else:
            raise RankcaffeError(
                f"an image must be a path, a PIL image or an array, not {type(each).__name__}"
            )


def _holds_pixels(images: object) -> bool:
    """An array may hold paths instead, as a column of pandas does."""
    return hasattr(images, "__array__") and np.asarray(images).dtype.kind not in "OUT"


def name_of(view: View, position: int) -> str:
    name = view if isinstance(view, Path) else getattr(view, "filename", "")
    return os.fsdecode(name) or f"image {position}"


def _files(path: Path) -> list[Path]:
    files = images_below(path) if path.is_dir() else [path]
    if not files:
        raise RankcaffeError(f"{path} has no images")
    return files


def _array_images(array: NDArray[np.generic], prepare: Preprocessing) -> Iterator[ArrayImage]:
    channels = len(prepare.mean)
    # To a grey model, (3, height, width) is three images.
    is_one = array.ndim == 3 and (array.shape[2] in CHANNEL_COUNTS or len(array) == channels == 3)
    if array.ndim == 2 or is_one:
        array = array[np.newaxis]
    elif array.ndim == 4 and channels == 2 and 2 in array.shape[1::2]:
        pairs = array if array.shape[1] == 2 else array.transpose(0, 3, 1, 2)
        array = pairs.reshape(-1, *pairs.shape[2:])
    images = channels_last(array, "the array")
    pixel_range = range_for_model(images, prepare.pixel_range, "the array")
    return (ArrayImage(image, pixel_range) for image in images)


def read_pixels(views: Sequence[View], prepare: Preprocessing) -> Pixels:
    """Take one image, or the two of a stereo pair."""
    if prepare.decoded_by_caffe:
        return _decoded_by_caffe(views[0], prepare)
    assert prepare.image_shape
    channels, height, width = prepare.image_shape
    shape = (channels // len(views), height, width)
    pixels = np.concatenate([_converted(view, shape, prepare.pixel_range) for view in views])
    return pixels[::-1] if channels == 3 and prepare.channel_order == "BGR" else pixels


def _converted(view: View, shape: Shape | None, pixel_range: PixelRange | None) -> Pixels:
    """An image in memory keeps its size if no shape is given."""
    if isinstance(view, Path):
        assert shape
        return load_image(view, shape, pixel_range)
    if isinstance(view, Image.Image):
        try:
            upright = ImageOps.exif_transpose(view)
            if upright.mode[0] not in "IF":
                return fitted(upright, shape or (3, upright.height, upright.width))
        except (OSError, ValueError) as error:
            raise RankcaffeError(f"cannot read a PIL image: {error}") from error
        values = as_numbers(np.asarray(upright), "a PIL image").astype(np.float64)[..., np.newaxis]
        view = ArrayImage(values, pixel_range or range_of_one(values))
    height, width, _ = view.values.shape
    batch = to_pixels(view.values[np.newaxis], shape or (3, height, width), view.pixel_range)
    return batch.squeeze(0)


def _decoded_by_caffe(view: View, prepare: Preprocessing) -> Pixels:
    """OpenCV decodes and resizes a little differently from Pillow, so an ImageData layer does."""
    channels, *crop = prepare.mean.shape
    name = view if isinstance(view, Path) else "in memory"
    layer = LayerParameter(name="image", type="ImageData", top=["image", "label"])
    fields = layer.image_data_param
    fields.is_color = channels == 3
    if prepare.image_shape:
        _, fields.new_height, fields.new_width = prepare.image_shape
    with tempfile.TemporaryDirectory() as scratch:
        # A list cannot hold every file name.
        if isinstance(view, Path):
            Path(scratch, "image").symlink_to(view.absolute())
        else:
            rgb = _converted(view, None, None).transpose(1, 2, 0)
            Image.fromarray(rgb).save(Path(scratch, "image"), "BMP")
        Path(scratch, "list").write_text("image 0\n")
        fields.source, fields.root_folder = f"{scratch}/list", f"{scratch}/"
        try:
            pixels: Pixels = feeding.data_only([layer]).forward()["image"][0].astype(np.uint8)
        except caffe.Error as error:
            raise RankcaffeError(f"cannot read the image {name}") from error
    if pixels.shape[1] < crop[0] or pixels.shape[2] < crop[1]:
        raise RankcaffeError(
            f"the image {name} is smaller than the net's crop of {crop[0]} x {crop[1]}"
        )
    return pixels

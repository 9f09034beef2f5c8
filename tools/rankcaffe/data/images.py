"""Turn image files into the pixels that a net takes, for conversion and prediction alike."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from rankcaffe.data.decoding import deep_values, is_deep, opened
from rankcaffe.data.depth import DeepValues, PixelRange, range_of_one
from rankcaffe.data.records import Pixels

Shape = tuple[int, int, int]  # channels, height, width


class Header(NamedTuple):
    shape: Shape  # Upright, with one channel if the image is grey and three if not.
    is_deep: bool  # It has more than 8 bits a value.


def read_header(path: Path) -> Header:
    with opened(path) as image:
        deep = is_deep(image)
        sideways = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        # Pillow gives a TIFF's size upright already.
        width, height = image.size[::-1] if sideways and image.format != "TIFF" else image.size
        return Header((1 if Image.getmodebase(image.mode) == "L" else 3, height, width), deep)


def load_image(path: Path, shape: Shape, pixel_range: PixelRange | None = None) -> Pixels:
    """Return the image upright, as grey or RGB, scaled to cover the shape and cropped to it.

    A deep image is scaled by the data set's `pixel_range`, if that has one.
    """
    with opened(path) as stored:
        # JPEG can decode a photo at a fraction of its size, many times faster.
        stored.draft(None, (2 * max(shape[1:]),) * 2)
        if not is_deep(stored):
            return fitted(ImageOps.exif_transpose(stored), shape)
        values = deep_values(path)
        return fitted(_to_8_bits(stored, values, pixel_range or range_of_one(values)), shape)


def fitted(image: Image.Image, shape: Shape) -> Pixels:
    """Lay an 8-bit image over white, and bring it to the shape."""
    channels, height, width = shape
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    image = image.convert("L" if channels == 1 else "RGB")
    if image.size != (width, height):
        image = ImageOps.fit(image, (width, height), Image.Resampling.BICUBIC)
    return np.asarray(image).reshape(height, width, channels).transpose(2, 0, 1)


def _to_8_bits(stored: Image.Image, values: DeepValues, pixel_range: PixelRange) -> Image.Image:
    image = Image.fromarray(pixel_range.to_bytes(values))
    if stored.mode == "RGBA":
        image.putalpha(ImageOps.exif_transpose(stored).getchannel("A"))
    return image


def resize(images: Pixels, side: int) -> Pixels:
    """Resize every plane of a batch bicubically."""
    if images.shape[2:] == (side, side):
        return images
    planes = [
        np.asarray(Image.fromarray(plane).resize((side, side), Image.Resampling.BICUBIC))
        for plane in images.reshape(-1, *images.shape[2:])
    ]
    return np.stack(planes).reshape(*images.shape[:2], side, side)

"""Decode image files for caffe.io, whatever their colour mode."""

import io
import os
import urllib.request
from contextlib import suppress
from typing import IO

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from skimage.color import rgb2gray
from skimage.io import imread
from skimage.util import img_as_float

_URL_STARTS = ("http://", "https://", "ftp://", "file://")


def load_pixels(source: str | os.PathLike[str] | IO[bytes], color: bool) -> NDArray[np.float32]:
    """Return the first frame, upright and without alpha: (H, W, 3) RGB, or (H, W, 1)."""
    name = source
    if isinstance(source, str) and source.startswith(_URL_STARTS):
        with urllib.request.urlopen(source) as response:
            source = io.BytesIO(response.read())
    try:
        pixels = img_as_float(_stored_values(source))  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        error.add_note(f"while reading the image {name}")
        raise
    if pixels.shape[2] < 3:
        return np.repeat(pixels[..., :1], 3 if color else 1, axis=2).astype(np.float32)
    rgb = pixels[..., :3]
    return np.asarray(rgb if color else rgb2gray(rgb)[..., np.newaxis]).astype(np.float32)


def decode_record(encoded: bytes) -> NDArray[np.uint8]:
    """Return an encoded Datum as the Data layer decodes it: planes of grey, BGR or BGRA."""
    with Image.open(io.BytesIO(encoded)) as image:
        if Image.getmodebase(image.mode) == "L" and not image.has_transparency_data:
            return np.array(image.convert("L"))[np.newaxis]
        planes = np.array(image.convert("RGBA")).transpose(2, 0, 1)
        return planes[[2, 1, 0, 3] if image.has_transparency_data else [2, 1, 0]]


def _stored_values(source: str | os.PathLike[str] | IO[bytes]) -> NDArray[np.generic]:
    try:
        with Image.open(source) as image:
            if not _needs_tifffile(image):
                return np.atleast_3d(_plain_values(ImageOps.exif_transpose(image)))
    except UnidentifiedImageError:
        if not str(source).lower().endswith((".tif", ".tiff")):
            with suppress(OSError, ValueError):  # imageio knows a few more formats, such as DICOM.
                return np.atleast_3d(imread(source))
            raise
    with tifffile.TiffFile(source, offset=0) as tiff:
        page = tiff.pages.first
        values = page.asarray()
        return np.moveaxis(values, 0, -1) if page.axes[0] == "S" else np.atleast_3d(values)


def _needs_tifffile(image: Image.Image) -> bool:
    """Pillow cuts deep colour to 8 bits, and forgets the type of signed and 32-bit values."""
    if image.format != "TIFF" or image.mode not in ("I", "RGB", "RGBA"):
        return False
    return bool(np.max(image.getexif()[ExifTags.Base.BitsPerSample]) > 8)


def _plain_values(image: Image.Image) -> NDArray[np.generic]:
    if image.mode.startswith("I"):
        return np.asarray(image).astype(np.uint16)
    if image.mode in ("L", "LA", "F", "RGB"):
        return np.asarray(image)
    return np.asarray(image.convert("RGBA"))

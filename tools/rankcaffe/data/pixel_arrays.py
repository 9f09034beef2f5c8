"""Images that come as arrays: which axis is which, and how their values become bytes."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from rankcaffe.data.depth import PixelRange, range_of_one
from rankcaffe.data.images import Shape, fitted
from rankcaffe.data.records import Pixels
from rankcaffe.errors import RankcaffeError

ImageArray = NDArray[np.generic]  # (count, height, width, channels), in any type of number.

CHANNEL_COUNTS = (1, 3, 4)  # Grey, RGB and RGBA.
BYTE_RANGE = PixelRange(0, 256)
# An array is on another scale if this share of its values lies this far outside the model's.
_STRAY_SHARE, _MARGIN = 0.05, 0.25


def as_numbers(images: ArrayLike, name: str) -> NDArray[np.generic]:
    try:
        array = np.asarray(images)
    except ValueError as error:
        raise RankcaffeError(f"the images of {name} are not all of one shape") from error
    if array.dtype.kind not in "buif":
        raise RankcaffeError(f"the images of {name} are not numbers, but {array.dtype}")
    if not array.size:
        raise RankcaffeError(f"{name} has no images: their shape is {array.shape}")
    if array.dtype.kind == "f" and not np.isfinite([array.min(), array.max()]).all():
        raise RankcaffeError(f"{name} has pixels that are NaN or infinite")
    return array


def channels_last(images: NDArray[np.generic], name: str) -> ImageArray:
    if images.ndim == 3:
        return images[..., np.newaxis]
    if images.ndim == 4 and (images.shape[1] in CHANNEL_COUNTS) != (
        is_last := images.shape[3] in CHANNEL_COUNTS
    ):
        return images if is_last else images.transpose(0, 2, 3, 1)
    raise RankcaffeError(
        f"the images of {name} have the shape {images.shape}: give (count, height, width), or "
        "(count, height, width, channels) or (count, channels, height, width) with 1, 3 or 4 "
        "channels and sides of 5 or more"
    )


def range_for_model(images: ImageArray, trained: PixelRange | None, name: str) -> PixelRange:
    """Return the scale of a model's training data, or else the one that such arrays have."""
    if images.dtype == np.uint8:
        return BYTE_RANGE
    low, high = float(images.min()), float(images.max())
    if trained:
        margin = _MARGIN * (trained.white - trained.black)
        darkest, brightest = trained.black - margin, trained.white + margin
        strays = np.less(images, darkest) | np.greater(images, brightest)
        if np.count_nonzero(strays) < _STRAY_SHARE * images.size:
            return trained
    elif low >= 0:
        if high <= 1 and images.dtype.kind in "bf":
            return PixelRange(0, 1)
        if high < 256:
            return BYTE_RANGE
        if images.dtype == np.uint16:
            return range_of_one(images.astype(np.float64))
    expected = f"{trained.black:g} to {trained.white:g}" if trained else "0 to 255, or 0 to 1"
    raise RankcaffeError(
        f"the pixels of {name} go from {low:g} to {high:g}, and the model takes {expected}: "
        "give them as they were before any normalisation"
    )


def to_pixels(images: ImageArray, shape: Shape, pixel_range: PixelRange) -> Pixels:
    """Return (count, *shape) bytes, as `load_image` gives for files of these images."""
    is_bytes = images.dtype == np.uint8
    pixels = images.view(np.uint8) if is_bytes else pixel_range.to_bytes(images.astype(np.float64))
    if (planar := pixels.transpose(0, 3, 1, 2)).shape[1:] == shape:
        return planar
    each_image = pixels[..., 0] if pixels.shape[3] == 1 else pixels
    return np.stack([fitted(Image.fromarray(image), shape) for image in each_image])

"""Open image files with Pillow, and read every bit of those with more than 8 a value."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps
from PIL.ImageFile import ImageFile

from rankcaffe.data.depth import DeepValues
from rankcaffe.errors import RankcaffeError

# Pillow keeps only the high bytes of 16-bit colour. Told the other byte order, it keeps the low.
_OTHER_ORDER = {"L": "B", "B": "L", "N": "B" if sys.byteorder == "little" else "L"}
_LOW_BYTE_MODES = {
    **{
        f"{bands};16{order}": f"{bands};16{other}"
        for bands in ("RGB", "RGBA", "RGBX", "R", "G", "B", "A")
        for order, other in _OTHER_ORDER.items()
    },
    "LA;16B": "ARGB",  # The low byte of grey lands in red.
}


@contextmanager
def opened(path: Path) -> Iterator[ImageFile]:
    try:
        with Image.open(path) as image:
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise RankcaffeError(f"cannot read the image {path}: {error}") from error


def is_deep(image: ImageFile) -> bool:
    """Ask before the image is loaded."""
    return image.mode[0] in "IF" or any(mode in _LOW_BYTE_MODES for mode in _raw_modes(image))


def deep_values(path: Path) -> DeepValues:
    """Return a deep image's values upright: (height, width) if it is grey, else with RGB last."""
    with opened(path) as stored:
        unsigned = stored.getexif().get(ExifTags.Base.SampleFormat, 1) == 1
        values = np.asarray(ImageOps.exif_transpose(stored))
        if stored.format == "TIFF" and stored.mode == "I" and unsigned:
            values = values.view(np.uint32)
        if values.ndim == 3:
            values = values[..., :3] * 256.0 + _low_bytes(path)
        if not np.isfinite(values).all():
            raise ValueError("it has pixels that are NaN or infinite")
        return values.astype(np.float64)


def _raw_modes(image: ImageFile) -> list[str]:
    """Return how the pixels of each tile are laid out in the file."""
    arguments = (tile[3] for tile in image.tile)
    return [str(each[0] if isinstance(each, tuple) and each else each) for each in arguments]


def _low_bytes(path: Path) -> DeepValues:
    with opened(path) as image:
        modes = _raw_modes(image)
        tags = image.getexif() if image.tile[0].codec_name == "libtiff" else Image.Exif()
        if tags.get(ExifTags.Base.PlanarConfiguration) == 2:
            import tifffile  # Slow to import, and seldom needed.

            # Pillow cannot be told a byte order for compressed planes.
            low = Image.fromarray(tifffile.imread(path, key=0)[:3].transpose(1, 2, 0).astype("u1"))
            low.getexif()[ExifTags.Base.Orientation] = tags.get(ExifTags.Base.Orientation, 1)
            return np.asarray(ImageOps.exif_transpose(low), np.float64)
        for at, (tile, mode) in enumerate(zip(image.tile, modes, strict=True)):
            rest = tile.args[1:] if isinstance(tile.args, tuple) else ()
            image.tile[at] = tile._replace(args=(_LOW_BYTE_MODES[mode], *rest))
        values = np.asarray(ImageOps.exif_transpose(image), np.float64)
        return values[..., : 1 if modes == ["LA;16B"] else 3]

"""Pick the reader for the user's own images: a folder, a CSV file or an .npz file."""

from collections.abc import Collection
from pathlib import Path

from rankcaffe.data import folder
from rankcaffe.data.arrays import LabelledArrays, is_npz
from rankcaffe.data.class_folders import Listing
from rankcaffe.data.depth import PixelRange
from rankcaffe.data.label_table import is_table, list_table
from rankcaffe.data.layouts import list_folder
from rankcaffe.data.records import Contents
from rankcaffe.errors import RankcaffeError

FORMS = "a folder with a folder of images for each class, an archive of one, a CSV or an .npz file"


def list_images(source: Path, known_classes: Collection[str] = ()) -> Listing:
    if is_table(source):
        return list_table(source)
    if not source.is_dir():
        raise RankcaffeError(f"{source} is not {FORMS}")
    listing = list_folder(source, known_classes)
    if not any(listing.values()):
        inside = sorted(path for path in source.iterdir() if is_table(path) or is_npz(path))
        hint = f". Did you mean {inside[0]}?" if inside else ""
        raise RankcaffeError(f"{source} has no folders of images, one a class{hint}")
    return listing


def read(source: Path, side: int | None, pixel_range: PixelRange | None) -> Contents:
    """Deep images are scaled by `pixel_range`, or else by the range that they all span."""
    if is_npz(source):
        return LabelledArrays(source).contents(side, pixel_range)
    listing = list_images(source)
    return folder.read(source, listing, side, pixel_range, in_numeric_order=is_table(source))

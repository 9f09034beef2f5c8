"""Read image files into a net's input, just as its training data was read."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import caffe
import numpy as np
from caffe.proto.caffe_pb2 import LayerParameter
from numpy.typing import NDArray

from rankcaffe.data.images import load_image
from rankcaffe.data.records import Pixels
from rankcaffe.errors import RankcaffeError
from rankcaffe.nets import feeding
from rankcaffe.runs.model import Preprocessing


def read_inputs(inputs: Sequence[Sequence[Path]], prepare: Preprocessing) -> NDArray[np.float32]:
    """Each input is one file, or the two of a stereo pair."""
    read = _decoded_by_caffe if prepare.decoded_by_caffe else _converted
    return np.stack([prepare(read(views, prepare)) for views in inputs])


def _converted(views: Sequence[Path], prepare: Preprocessing) -> Pixels:
    assert prepare.image_shape
    channels, height, width = prepare.image_shape
    shape = (channels // len(views), height, width)
    pixels = np.concatenate([load_image(path, shape, prepare.pixel_range) for path in views])
    return pixels[::-1] if channels == 3 and prepare.channel_order == "BGR" else pixels


def _decoded_by_caffe(views: Sequence[Path], prepare: Preprocessing) -> Pixels:
    """OpenCV decodes and resizes a little differently from Pillow, so an ImageData layer does."""
    (path,), (channels, *crop) = views, prepare.mean.shape
    layer = LayerParameter(name="image", type="ImageData", top=["image", "label"])
    fields = layer.image_data_param
    fields.is_color = channels == 3
    if prepare.image_shape:
        _, fields.new_height, fields.new_width = prepare.image_shape
    with tempfile.TemporaryDirectory() as scratch:
        # A list cannot hold every file name.
        Path(scratch, "image").symlink_to(path.absolute())
        Path(scratch, "list").write_text("image 0\n")
        fields.source, fields.root_folder = f"{scratch}/list", f"{scratch}/"
        try:
            pixels: Pixels = feeding.data_only([layer]).forward()["image"][0].astype(np.uint8)
        except caffe.Error as error:
            raise RankcaffeError(f"cannot read the image {path}") from error
    if pixels.shape[1] < crop[0] or pixels.shape[2] < crop[1]:
        raise RankcaffeError(f"{path} is smaller than the net's crop of {crop[0]} x {crop[1]}")
    return pixels

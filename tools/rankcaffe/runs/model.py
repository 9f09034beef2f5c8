"""A finished run as a model: its deploy net, weights, classes and preprocessing."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

import caffe
import numpy as np
from caffe.proto.caffe_pb2 import BlobProto, NetParameter
from numpy.typing import NDArray

from rankcaffe.caffe_log import caffe_log
from rankcaffe.data.dataset import MEAN
from rankcaffe.data.depth import PixelRange
from rankcaffe.data.images import Shape
from rankcaffe.data.records import Pixels
from rankcaffe.errors import RankcaffeError
from rankcaffe.nets import prototxt, surgery
from rankcaffe.nets.heads import mask_fields
from rankcaffe.options import CHANNEL_ORDERS, PathLike, choose
from rankcaffe.runs.images import Images, describe_images
from rankcaffe.runs.run import Run
from rankcaffe.runs.stored_job import WEIGHTS

_Value = TypeVar("_Value", bound=np.generic)

ASK_FOR_CHANNEL_ORDER = (
    "its database does not tell the order of its colours: give --channel-order bgr if "
    "convert_imageset or OpenCV wrote it, and rgb for most others"
)


@dataclass(frozen=True)
class Preprocessing:
    """What the test net's data layer does to an image: (centre crop - mean) x scale."""

    image_shape: Shape | None  # Before cropping; None if images keep their own size.
    mean: NDArray[np.float32]  # Of the cropped shape.
    scale: float
    channel_order: str | None  # RGB or BGR, if that is known.
    decoded_by_caffe: bool
    pixel_range: PixelRange | None

    def __call__(self, images: Pixels) -> NDArray[np.float32]:
        cropped = centre(images, self.mean.shape).astype(np.float32)
        return (cropped - self.mean) * np.float32(self.scale)


@dataclass(frozen=True)
class Model:
    run: Run
    deploy: NetParameter  # It samples no masks.
    weights: Path
    preprocessing: Preprocessing | None  # None if the net does not take images.

    @classmethod
    def open(cls, folder: PathLike, channel_order: str | None = None) -> Self:
        run = Run.open(folder := Path(folder))
        run.finished_result()
        if not (run.folder / prototxt.DEPLOY).exists():
            raise RankcaffeError(
                f"{folder} has no {prototxt.DEPLOY}: its net is not a classifier of one input"
            )
        if channel_order:
            channel_order = choose("channel order", channel_order, CHANNEL_ORDERS).upper()
        with caffe_log():
            deploy = caffe.read_net(run.folder / prototxt.DEPLOY)
            preprocessing = _preprocessing(run, deploy, channel_order)
        for fields in filter(None, map(mask_fields, deploy.layer)):
            if fields.sample_at_test:
                fields.sample_at_test = False
        return cls(run, deploy, run.folder / WEIGHTS, preprocessing)

    def image_preprocessing(self) -> Preprocessing:
        """Return how to give the net an image of the user's, or say why that cannot be done."""
        prepare = self.preprocessing
        if prepare is None or len(prepare.mean) > 3:
            raise RankcaffeError(f"the net of {self.run.folder} does not take images")
        if prepare.channel_order is None:
            raise RankcaffeError(
                f"{self.run.folder} cannot classify yet, since {ASK_FOR_CHANNEL_ORDER}"
            )
        return prepare

    @property
    def output(self) -> str:
        """The blob of probabilities. The net may have other outputs."""
        return self.deploy.layer[-1].top[0]


def _preprocessing(run: Run, deploy: NetParameter, order: str | None) -> Preprocessing | None:
    shape = tuple(deploy.layer[0].input_param.shape[0].dim[1:])
    net = run.job().inference_net()
    source = surgery.data_layer(net)
    if source is None or source.type not in ("Data", "ImageData") or len(shape) != 3:
        return None
    images = run.images or _unrecorded_images(run, net, shape)
    if images is None:
        return None
    if order and shape[0] == 3 and images.channel_order not in (None, order):
        raise RankcaffeError(f"{run.folder} was trained on {images.channel_order}, not {order}")
    transform = source.transform_param
    if transform.mean_file:
        mean = centre(_mean_image(run), shape)
    else:
        by_channel = np.array(transform.mean_value or [0], np.float32).reshape(-1, 1, 1)
        mean = np.broadcast_to(by_channel, shape)
    return Preprocessing(
        images.shape,
        mean,
        transform.scale,
        images.channel_order or order,
        images.decoded_by_caffe,
        run.dataset.pixel_range if run.dataset else None,
    )


def _mean_image(run: Run) -> NDArray[np.float32]:
    blob = BlobProto.FromString((run.folder / MEAN).read_bytes())
    shape = tuple(blob.shape.dim[-3:]) or (blob.channels, blob.height, blob.width)
    return np.array(blob.data or blob.double_data, np.float32).reshape(shape)


def _unrecorded_images(run: Run, net: NetParameter, shape: tuple[int, ...]) -> Images | None:
    """Format 1 did not describe them. The data tells, or if that is gone, most nets do."""
    if run.dataset:
        return Images(run.dataset.shape, "RGB", decoded_by_caffe=False)
    source = surgery.data_layers(net)[0]
    if Path(source.data_param.source or source.image_data_param.source).exists():
        return describe_images(net)
    if source.transform_param.mean_file:
        shape = _mean_image(run).shape
    elif source.image_data_param.new_height:
        shape = (shape[0], source.image_data_param.new_height, source.image_data_param.new_width)
    elif source.transform_param.crop_size:
        raise RankcaffeError(f"the data of {run.folder} is needed for the size of its images")
    is_list = source.type == "ImageData"
    order = "RGB" if shape[0] != 3 else "BGR" if is_list else None
    return Images((shape[0], shape[1], shape[2]), order, decoded_by_caffe=is_list)


def centre(images: NDArray[_Value], shape: tuple[int, ...]) -> NDArray[_Value]:
    height, width = shape[-2:]
    top, left = (images.shape[-2] - height) // 2, (images.shape[-1] - width) // 2
    return images[..., top : top + height, left : left + width]

"""What is known about the images that a net was trained on."""

from dataclasses import dataclass

import caffe
from caffe.proto.caffe_pb2 import DataParameter, Datum, LayerParameter, NetParameter

from rankcaffe.data.images import Shape
from rankcaffe.nets import feeding, paths, surgery

_PROBED_IMAGES = 100


@dataclass(frozen=True)
class Images:
    shape: Shape | None  # Before cropping. None if they differ, and the crop evens that out.
    channel_order: str | None  # RGB or BGR; None if the data does not tell.
    decoded_by_caffe: bool  # They are image files, which Caffe reads and stretches to the shape.


def describe_images(net: NetParameter) -> Images | None:
    """Look at the net's data. Return None if it is no images of bytes."""
    source = surgery.data_layer(net)
    if source is None or source.type not in ("Data", "ImageData"):
        return None
    if converted := feeding.converted_split(net):
        return Images(converted[0].shape, "RGB", decoded_by_caffe=False)
    decoded = True
    if source.type == "Data":
        first = Datum.FromString(next(records(source.data_param)))
        if not first.data:
            return None
        decoded = first.encoded
    shapes = _shapes(source, _PROBED_IMAGES if decoded else 1)
    channels = min(shapes)[0]
    # OpenCV decodes to BGR. Raw records are BGR from convert_imageset, but RGB from Caffe's CIFAR
    # converter and from most scripts.
    order = "RGB" if channels != 3 else "BGR" if decoded else None
    return Images(shapes.pop() if len(shapes) == 1 else None, order, decoded)


def records(fields: DataParameter) -> caffe.Records:
    return caffe.Records(fields.source, DataParameter.DB.Name(fields.backend).lower())


def without_transformation(source: LayerParameter) -> LayerParameter:
    """Return the layer that yields the images as they are, one at a time and in order."""
    layer = surgery.copy(source)
    surgery.clear(layer.transform_param, "scale", "mirror", "crop_size", "mean_file", "mean_value")
    fields = paths.source_fields(layer)
    assert fields is not None
    fields.batch_size = 1
    paths.clear_shuffling(fields)
    return layer


def _shapes(source: LayerParameter, count: int) -> set[Shape]:
    net = feeding.data_only([without_transformation(source)])
    shapes = (net.forward()[source.top[0]].shape for _ in range(count))
    return {(channels, height, width) for _, channels, height, width in shapes}

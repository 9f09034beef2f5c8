"""Rewrite a net so that stock Caffe and OpenCV's DNN module load it."""

import math
from collections.abc import Iterator

import numpy as np
from caffe.proto.caffe_pb2 import BlobShape, ConvolutionParameter, LayerParameter, NetParameter
from google.protobuf.message import Message
from numpy.typing import NDArray

from rankcaffe.export.trained import InexpressibleError, TrainedNet
from rankcaffe.export.windows import method_name, pooling_windows
from rankcaffe.nets import surgery

_Layers = Iterator[tuple[LayerParameter, list[NDArray[np.float32]]]]
_FIRST_OWN_FIELD = 1000


def to_stock(trained: TrainedNet) -> tuple[NetParameter, NetParameter]:
    """Return the deploy net, and the same net with its weights."""
    deploy, model = (NetParameter(name=trained.definition.name) for _ in range(2))
    for original in trained.definition.layer:
        for layer, blobs in _stock_layers(surgery.copy(original), trained):
            _clear_own_fields(layer)
            deploy.layer.append(layer)
            for blob in blobs:
                layer.blobs.add(shape=BlobShape(dim=blob.shape), data=blob.ravel().tolist())
            model.layer.append(layer)
    return deploy, model


def _stock_layers(layer: LayerParameter, trained: TrainedNet) -> _Layers:
    blobs = trained.weights(layer)
    if layer.type == "Pooling":
        yield from _pooling(layer, trained)
        return
    if layer.type == "PerNodeDrop":
        layer.type = "InnerProduct"
        for field, value in layer.per_node_drop_param.ListFields():
            if field.name in ("num_output", "bias_term", "axis"):
                setattr(layer.inner_product_param, field.name, value)
    yield layer, blobs


def _pooling(layer: LayerParameter, trained: TrainedNet) -> _Layers:
    fields, method, windows = (
        layer.pooling_param,
        method_name(layer),
        pooling_windows(layer, trained),
    )
    if not windows.counts.all():
        raise InexpressibleError(layer, "stock Caffe has no defined value for its empty windows")
    if method == "RANKAVE":
        takes_all = fields.select_num >= windows.counts.max()
        if takes_all and (windows.counts == windows.ave_divisors).all():
            method = "AVE"
        elif fields.select_num == 1:
            method = "MAX"
    elif method in ("RANKWEIGHTING", "RANKSTOCHASTIC") and fields.p_a == 1:
        method = "MAX"
    if method not in ("MAX", "AVE"):
        raise InexpressibleError(
            layer, f"stock Caffe has no {method} pooling on a CPU; use --format onnx"
        )
    fields.pool = fields.PoolMethod.Value(method)
    for name in ("select_num", "p_a", "round_mode"):
        fields.ClearField(name)

    # Caffe 1.0 and OpenCV do not know round_mode, and always round up.
    padded = windows.rows.pad or windows.columns.pad
    surplus = []
    for axis in (windows.rows, windows.columns):
        last = math.ceil((axis.size + 2 * axis.pad - axis.kernel) / axis.stride)
        dropped = bool(padded) and last * axis.stride >= axis.size + axis.pad
        surplus.append(last + 1 - dropped - axis.windows)
    if not any(surplus):
        yield layer, []
        return
    top, channels = layer.top[0], trained.shape(layer.top[0])[1]
    layer.top[0] = f"{top}_rounded_up"
    yield layer, []
    # A convolution that picks its top left cell cuts off the surplus row and column.
    picker = np.zeros((channels, 1, 1 + surplus[0], 1 + surplus[1]), np.float32)
    picker[:, :, 0, 0] = 1
    crop = LayerParameter(
        name=f"{layer.name}_crop", type="Convolution", bottom=layer.top, top=[top]
    )
    crop.convolution_param.MergeFrom(
        ConvolutionParameter(
            num_output=channels,
            group=channels,
            bias_term=False,
            kernel_h=picker.shape[2],
            kernel_w=picker.shape[3],
        )
    )
    crop.param.add(lr_mult=0, decay_mult=0)
    yield crop, [picker]


def _clear_own_fields(message: Message) -> None:
    for field, value in message.ListFields():
        if field.number >= _FIRST_OWN_FIELD:
            message.ClearField(field.name)
        elif field.message_type:
            for part in [value] if isinstance(value, Message) else value:
                _clear_own_fields(part)

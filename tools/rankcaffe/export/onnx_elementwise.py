"""Layers that compute each value from the values at the same place."""

import functools
import math

import numpy as np
from caffe.proto.caffe_pb2 import LayerParameter
from numpy.typing import NDArray

from rankcaffe.export.onnx_graph import Graph, Translation
from rankcaffe.export.trained import InexpressibleError, TrainedNet


def _from_axis(
    values: NDArray[np.float32], axis: int, shape: tuple[int, ...]
) -> NDArray[np.float32]:
    """Add trailing axes, so that the values broadcast from that axis of the shape."""
    return values.reshape(values.shape + (1,) * (len(shape) - axis - values.ndim))


def _relu(graph: Graph, layer: LayerParameter, trained: TrainedNet, x: str) -> str:
    slope = layer.relu_param.negative_slope
    return graph.op("LeakyRelu", x, alpha=slope) if slope else graph.op("Relu", x)


def _prelu(graph: Graph, layer: LayerParameter, trained: TrainedNet, x: str) -> str:
    slopes = trained.weights(layer)[0].ravel()
    return graph.op("PRelu", x, _from_axis(slopes, 1, trained.shape(layer.bottom[0])))


def _scale_or_bias(
    graph: Graph, layer: LayerParameter, trained: TrainedNet, x: str, given: str | None = None
) -> str:
    """A second bottom takes the place of the first learned blob."""
    scales, shape = layer.type == "Scale", trained.shape(layer.bottom[0])
    axis = (layer.scale_param if scales else layer.bias_param).axis % len(shape)
    kinds = iter(("Mul", "Add") if scales else ("Add",))
    if given:
        x = graph.op(next(kinds), x, _second_bottom(graph, layer, trained, given, axis))
    for kind, values in zip(kinds, trained.weights(layer), strict=False):
        if axis == 0 and values.shape[:1] > (1,):
            raise InexpressibleError(layer, "it has weights for each place in the batch")
        x = graph.op(kind, x, _from_axis(values, axis, shape))
    return x


def _second_bottom(
    graph: Graph, layer: LayerParameter, trained: TrainedNet, value: str, axis: int
) -> str:
    full, own = (len(trained.shape(bottom)) for bottom in layer.bottom)
    if axis or not own:
        # Then it is the same for every sample, and its first axis is not the batch.
        if value not in trained.net.inputs:
            raise InexpressibleError(
                layer, "its second bottom must start at axis 0, or be an input of the net"
            )
        graph.unbatched_inputs.add(value)
    added = list(range(own, full - axis))
    return graph.op("Unsqueeze", value, added) if own and added else value


def _affine(graph: Graph, x: str, scale: float, shift: float) -> str:
    return graph.op("Add", graph.op("Mul", x, scale), shift)


def _power(graph: Graph, layer: LayerParameter, trained: TrainedNet, x: str) -> str:
    fields = layer.power_param
    return graph.op("Pow", _affine(graph, x, fields.scale, fields.shift), fields.power)


def _log_of_base(base: float) -> float:
    return 1.0 if base == -1 else math.log(base)


def _exp(graph: Graph, layer: LayerParameter, trained: TrainedNet, x: str) -> str:
    fields = layer.exp_param
    exponent = _affine(graph, x, fields.scale, fields.shift)
    return graph.op("Exp", graph.op("Mul", exponent, _log_of_base(fields.base)))


def _log(graph: Graph, layer: LayerParameter, trained: TrainedNet, x: str) -> str:
    fields = layer.log_param
    natural = graph.op("Log", _affine(graph, x, fields.scale, fields.shift))
    return graph.op("Div", natural, _log_of_base(fields.base))


def _clip(graph: Graph, layer: LayerParameter, trained: TrainedNet, x: str) -> str:
    return graph.op("Clip", x, layer.clip_param.min, layer.clip_param.max)


def _swish(graph: Graph, layer: LayerParameter, trained: TrainedNet, x: str) -> str:
    return graph.op("Mul", x, graph.op("Sigmoid", graph.op("Mul", x, layer.swish_param.beta)))


def _threshold(graph: Graph, layer: LayerParameter, trained: TrainedNet, x: str) -> str:
    return graph.op("Where", graph.op("Greater", x, layer.threshold_param.threshold), 1.0, 0.0)


def _eltwise(graph: Graph, layer: LayerParameter, trained: TrainedNet, *parts: str) -> str:
    fields = layer.eltwise_param
    kind = {fields.PROD: "Mul", fields.SUM: "Add", fields.MAX: "Max"}[fields.operation]
    if fields.coeff:
        parts = tuple(graph.op("Mul", *pair) for pair in zip(parts, fields.coeff, strict=True))
    return functools.reduce(functools.partial(graph.op, kind), parts)


def same_operator(kind: str, field: str = "", attribute: str = "") -> Translation:
    """An operator of the same meaning, with at most one attribute of the same name."""

    def translate(graph: Graph, layer: LayerParameter, trained: TrainedNet, x: str) -> str:
        attributes = {attribute: getattr(getattr(layer, field), attribute)} if field else {}
        return graph.op(kind, x, **attributes)

    return translate


ELEMENTWISE_TRANSLATIONS: dict[str, Translation] = {
    "AbsVal": same_operator("Abs"),
    "BNLL": same_operator("Softplus"),
    "Bias": _scale_or_bias,
    "Clip": _clip,
    "ELU": same_operator("Elu", "elu_param", "alpha"),
    "Eltwise": _eltwise,
    "Exp": _exp,
    "Log": _log,
    "PReLU": _prelu,
    "Power": _power,
    "ReLU": _relu,
    "Scale": _scale_or_bias,
    "Sigmoid": same_operator("Sigmoid"),
    "Swish": _swish,
    "TanH": same_operator("Tanh"),
    "Threshold": _threshold,
}

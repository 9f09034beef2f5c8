"""Caffe's layers as ONNX operators."""

import math

import numpy as np
from caffe.proto.caffe_pb2 import LayerParameter

from rankcaffe.export.onnx_elementwise import ELEMENTWISE_TRANSLATIONS, same_operator
from rankcaffe.export.onnx_graph import Graph, Translation
from rankcaffe.export.onnx_pooling import pooling
from rankcaffe.export.onnx_shapes import SHAPE_TRANSLATIONS, sample_axis
from rankcaffe.export.trained import InexpressibleError, TrainedNet


def _convolution(
    graph: Graph, layer: LayerParameter, trained: TrainedNet, *bottoms: str
) -> list[str]:
    fields, blobs = layer.convolution_param, trained.weights(layer)
    axes, given = blobs[0].ndim - 2, {field.name for field, _ in fields.ListFields()}
    if fields.axis != 1:
        raise InexpressibleError(layer, "its channel axis is not 1")

    def by_axis(name: str, default: int) -> list[int]:
        if given & {f"{name}_h", f"{name}_w"}:
            return [getattr(fields, f"{name}_{side}") for side in "hw"]
        values = list(getattr(fields, name)) or [default]
        return values * axes if len(values) == 1 else values

    return [
        graph.op(
            "Conv" if layer.type == "Convolution" else "ConvTranspose",
            x,
            *blobs,
            kernel_shape=blobs[0].shape[2:],
            strides=by_axis("stride", 1),
            pads=by_axis("pad", 0) * 2,
            dilations=by_axis("dilation", 1),
            group=fields.group,
        )
        for x in bottoms
    ]


def _dense(graph: Graph, layer: LayerParameter, trained: TrainedNet, x: str) -> str:
    plain = layer.type == "InnerProduct"
    fields = layer.inner_product_param if plain else layer.per_node_drop_param
    shape, (weights, *bias) = trained.shape(layer.bottom[0]), trained.weights(layer)
    axis = sample_axis(layer, fields.axis, shape)
    flat = graph.op("Reshape", x, [0] * axis + [math.prod(shape[axis:])])
    y = graph.op(
        "MatMul", flat, weights if plain and layer.inner_product_param.transpose else weights.T
    )
    return graph.op("Add", y, *bias) if bias else y


def _lrn(graph: Graph, layer: LayerParameter, trained: TrainedNet, x: str) -> str:
    fields = layer.lrn_param
    size = fields.local_size
    if fields.norm_region == fields.ACROSS_CHANNELS:
        return graph.op("LRN", x, size=size, alpha=fields.alpha, beta=fields.beta, bias=fields.k)
    window = {"kernel_shape": [size] * 2, "pads": [size // 2] * 4}
    energy = graph.op("AveragePool", graph.op("Mul", x, x), count_include_pad=1, **window)
    # Within a channel, Caffe adds 1 whatever k is.
    base = graph.op("Add", graph.op("Mul", energy, fields.alpha), 1.0)
    return graph.op("Mul", x, graph.op("Pow", base, -fields.beta))


def _mvn(graph: Graph, layer: LayerParameter, trained: TrainedNet, x: str) -> str:
    fields = layer.mvn_param
    axes = list(range(1 if fields.across_channels else 2, len(trained.shape(layer.bottom[0]))))
    centred = graph.op("Sub", x, graph.op("ReduceMean", x, axes))
    if not fields.normalize_variance:
        return centred
    deviation = graph.op("Sqrt", graph.op("ReduceMean", graph.op("Mul", centred, centred), axes))
    return graph.op("Div", centred, graph.op("Add", deviation, fields.eps))


def _batch_norm(graph: Graph, layer: LayerParameter, trained: TrainedNet, x: str) -> str:
    fields = layer.batch_norm_param
    if fields.HasField("use_global_stats") and not fields.use_global_stats:
        raise InexpressibleError(layer, "it uses the statistics of the batch")
    *sums, weight = trained.weights(layer)
    mean, variance = (each / weight if weight.item() else 0 * each for each in sums)
    ones = np.ones_like(mean)
    return graph.op("BatchNormalization", x, ones, 0 * ones, mean, variance, epsilon=fields.eps)


def _reduction(graph: Graph, layer: LayerParameter, trained: TrainedNet, x: str) -> str:
    fields, shape = layer.reduction_param, trained.shape(layer.bottom[0])
    kind = {
        fields.SUM: "ReduceSum",
        fields.ASUM: "ReduceL1",
        fields.SUMSQ: "ReduceSumSquare",
        fields.MEAN: "ReduceMean",
    }[fields.operation]
    axes = list(range(sample_axis(layer, fields.axis, shape), len(shape)))
    return graph.op("Mul", graph.op(kind, x, axes, keepdims=0), fields.coeff)


TRANSLATIONS: dict[str, Translation] = {
    **ELEMENTWISE_TRANSLATIONS,
    **SHAPE_TRANSLATIONS,
    "BatchNorm": _batch_norm,
    "Convolution": _convolution,
    "Deconvolution": _convolution,
    "InnerProduct": _dense,
    "LRN": _lrn,
    "MVN": _mvn,
    "PerNodeDrop": _dense,
    "Pooling": pooling,
    "Reduction": _reduction,
    "Softmax": same_operator("Softmax", "softmax_param", "axis"),
}

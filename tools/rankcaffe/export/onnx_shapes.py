"""Layers that only move values: they reshape, join, cut or repeat."""

import itertools

from caffe.proto.caffe_pb2 import LayerParameter

from rankcaffe.export.onnx_graph import Graph, Translation
from rankcaffe.export.trained import InexpressibleError, TrainedNet


def sample_axis(layer: LayerParameter, axis: int, shape: tuple[int, ...]) -> int:
    """Return the axis counted from the front. It must not be the batch."""
    if axis % len(shape) == 0:
        raise InexpressibleError(layer, "it works across the batch, whose size is not fixed")
    return axis % len(shape)


def _reshape(graph: Graph, layer: LayerParameter, trained: TrainedNet, x: str) -> str:
    batch, *sample = trained.shape(layer.top[0])
    if batch != trained.shape(layer.bottom[0])[0]:
        raise InexpressibleError(layer, "it reshapes the batch, whose size is not fixed")
    return graph.op("Reshape", x, [0, *sample])


def _concat(graph: Graph, layer: LayerParameter, trained: TrainedNet, *parts: str) -> str:
    fields = layer.concat_param
    axis = fields.concat_dim if fields.HasField("concat_dim") else fields.axis
    return graph.op("Concat", *parts, axis=sample_axis(layer, axis, trained.shape(layer.top[0])))


def _crop(graph: Graph, layer: LayerParameter, trained: TrainedNet, x: str, _like: str) -> str:
    fields, shape = layer.crop_param, trained.shape(layer.top[0])
    if shape[0] != trained.shape(layer.bottom[0])[0]:
        raise InexpressibleError(layer, "it crops the batch, whose size is not fixed")
    axes = range(fields.axis % len(shape), len(shape))
    offsets = zip(axes, itertools.cycle(fields.offset or [0]), strict=False)
    for axis, start in offsets:
        x = graph.op("Slice", x, [start], [start + shape[axis]], [axis]) if axis else x
    return x


def _slice(graph: Graph, layer: LayerParameter, trained: TrainedNet, x: str) -> list[str]:
    fields = layer.slice_param
    given = fields.slice_dim if fields.HasField("slice_dim") else fields.axis
    axis = sample_axis(layer, given, trained.shape(layer.bottom[0]))
    ends = itertools.accumulate((trained.shape(top)[axis] for top in layer.top), initial=0)
    return [graph.op("Slice", x, [start], [end], [axis]) for start, end in itertools.pairwise(ends)]


def _tile(graph: Graph, layer: LayerParameter, trained: TrainedNet, x: str) -> str:
    fields, shape = layer.tile_param, trained.shape(layer.bottom[0])
    axis = sample_axis(layer, fields.axis, shape)
    return graph.op("Tile", x, [fields.tiles if at == axis else 1 for at in range(len(shape))])


def _pass_on(graph: Graph, layer: LayerParameter, trained: TrainedNet, *bottoms: str) -> list[str]:
    return [bottoms[0]] * len(layer.top)


SHAPE_TRANSLATIONS: dict[str, Translation] = {
    "Concat": _concat,
    "Crop": _crop,
    "Dropout": _pass_on,
    "Flatten": _reshape,
    "Reshape": _reshape,
    "Silence": _pass_on,
    "Slice": _slice,
    "Split": _pass_on,
    "Tile": _tile,
}

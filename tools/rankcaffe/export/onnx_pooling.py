"""Every pooling method at TEST, from standard operators."""

import numpy as np
from caffe.proto.caffe_pb2 import LayerParameter, PoolingParameter
from numpy.typing import NDArray

from rankcaffe.export.onnx_graph import Graph
from rankcaffe.export.trained import TrainedNet
from rankcaffe.export.windows import Windows, method_name, pooling_windows


def pooling(graph: Graph, layer: LayerParameter, trained: TrainedNet, x: str) -> str:
    method, windows = method_name(layer), pooling_windows(layer, trained)
    if method in ("MAX", "AVE") and windows.counts.all():
        return _native(graph, method, windows, x)
    if method in ("STOCHASTIC", "VALUEWEIGHTING"):
        positive = _gather(graph, windows, graph.op("Relu", x), outside=0.0)
        total = graph.sum_last_axis(positive)
        squares = graph.sum_last_axis(graph.op("Mul", positive, positive))
        return graph.op(
            "Where", graph.op("Greater", total, 0.0), graph.op("Div", squares, total), 0.0
        )
    if method == "EXPSTOCHASTIC":
        logits = _gather(graph, windows, x, outside=float(np.finfo(np.float32).min))
        shares = graph.op("Softmax", logits, axis=-1)
        return graph.sum_last_axis(graph.op("Mul", shares, _gather(graph, windows, x, outside=0.0)))
    weights = _weights_by_rank(method, layer.pooling_param, windows)
    ranked = graph.op("TopK", _gather(graph, windows, x, -np.inf), [weights.shape[-1]], axis=-1)
    if not weights.all():
        ranked = graph.op("Where", weights > 0, ranked, 0.0)
    return graph.sum_last_axis(graph.op("Mul", ranked, weights))


def _native(graph: Graph, method: str, windows: Windows, x: str) -> str:
    """Explicit end padding gives Caffe's overhanging windows without relying on ceil_mode."""
    axes = (windows.rows, windows.columns)
    pooled = graph.op(
        "MaxPool" if method == "MAX" else "AveragePool",
        x,
        kernel_shape=[axis.kernel for axis in axes],
        strides=[axis.stride for axis in axes],
        pads=[axis.pad for axis in axes] + [axis.end_pad for axis in axes],
    )
    share_real = windows.counts / windows.ave_divisors
    return (
        pooled if method == "MAX" or share_real.min() == 1 else graph.op("Mul", pooled, share_real)
    )


def _gather(graph: Graph, windows: Windows, x: str, outside: float) -> str:
    """Return (batch, channel, window row, window column, cell)."""
    planes = graph.op("Reshape", x, [0, 0, windows.rows.size * windows.columns.size])
    extended = graph.op("Pad", planes, [0, 0, 0, 0, 0, 1], outside)
    return graph.op("Gather", extended, windows.cells.astype(np.int32), axis=2)


def _weights_by_rank(
    method: str, fields: PoolingParameter, windows: Windows
) -> NDArray[np.float32]:
    """Return (window row, window column, rank), up to the last rank that has weight."""
    count = windows.counts[..., np.newaxis]
    rank = np.arange(max(1, count.max()))
    if method == "MAX":
        weights = 1.0 * (rank == 0)
    elif method == "AVE":
        weights = 1 / np.maximum(1, windows.ave_divisors[..., np.newaxis])
    elif method == "RANKAVE":
        weights = (rank < fields.select_num) / np.clip(count, 1, fields.select_num)
    else:
        weights = fields.p_a * (1 - fields.p_a) ** rank
        if method == "RANKSTOCHASTIC" or fields.normalize_weights:
            weights = weights / np.cumsum(weights)[np.maximum(count, 1) - 1]
    table = np.where(rank < count, weights, 0).astype(np.float32)
    return table[..., : max(1, int(table.any(axis=(0, 1)).sum()))]

"""The layers of the residual BatchNorm nets, `fast` and `resnet18`."""

import math

from caffe import params as P
from caffe.proto.caffe_pb2 import FillerParameter, NetParameter

from rankcaffe.data.dataset import Dataset
from rankcaffe.nets.builder import Fields, NetBuilder

# As in PyTorch, a batch has a tenth of the say in BatchNorm's statistics.
STATISTICS_KEPT = 0.9
GLOBAL_POOL = "global_pool"
_HE = {"type": "msra", "variance_norm": FillerParameter.FAN_OUT}
_NO_DECAY = {"decay_mult": 0}
# `fast` brings larger images down to this side before its costly layers.
_FAST_WORKING_SIDE = 48


def _fan_in_uniform(inputs: int) -> Fields:
    """Small first weights, which under BatchNorm learn quickly."""
    bound = float(f"{inputs**-0.5:.3g}")
    return {"type": "uniform", "min": -bound, "max": bound}


def _unit(
    net: NetBuilder,
    name: str,
    filters: int,
    filler: Fields,
    kernel: int = 3,
    stride: int = 1,
    relu: bool = True,
) -> None:
    """All in place on the convolution's top, which Caffe runs as one pass."""
    net.convolution(
        name, filters, kernel, kernel // 2, stride, bias_term=False, weight_filler=filler
    )
    net.add(f"{name}_bn", "BatchNorm", in_place=True, moving_average_fraction=STATISTICS_KEPT)
    net.add(f"{name}_scale", "Scale", in_place=True, bias_term=True, param=[_NO_DECAY] * 2)
    if relu:
        net.add(f"{name}_relu", "ReLU", in_place=True)


def _residual(net: NetBuilder, name: str, filters: int, filler: Fields, stride: int = 1) -> None:
    start = shortcut = net.end
    if stride > 1:
        _unit(net, f"{name}_shortcut", filters, filler, 1, stride, relu=False)
        shortcut, net.end = net.end, start
    _unit(net, f"{name}_conv1", filters, filler, stride=stride)
    _unit(net, f"{name}_conv2", filters, filler, relu=False)
    net.add(name, "Eltwise", shortcut)
    net.add(f"{name}_relu", "ReLU", in_place=True)


def _classifier(net: NetBuilder, dataset: Dataset, features: int) -> NetParameter:
    """These nets have no hidden dense layer, so the head acts on the classifier's inputs."""
    net.dropout(1)
    fields = {"weight_filler": _fan_in_uniform(features), "param": [{"decay_mult": 1}, _NO_DECAY]}
    net.dense("scores", len(dataset.classes), **fields)
    return net.finish()


def fast(net: NetBuilder, dataset: Dataset) -> NetParameter:
    """Its weights have the same shapes at every image size."""
    halvings = max(0, math.ceil(math.log2(net.end.side / _FAST_WORKING_SIDE)))
    stride = 2 if halvings > 1 else 1
    _unit(net, "conv0", 32, _fan_in_uniform(9 * dataset.shape[0]), stride=stride)
    if halvings:
        window = 2**halvings // stride
        net.pool("pool0", window, window)
    for stage, filters in enumerate((64, 128, 256), 1):
        _unit(net, f"conv{stage}", filters, _fan_in_uniform(9 * filters // 2))
        if net.end.side > 1:
            net.pool(f"pool{stage}", 2)
        if stage != 2:
            _residual(net, f"res{stage}", filters, _fan_in_uniform(9 * filters))
    net.add(GLOBAL_POOL, "Pooling", pool=P.Pooling.MAX, global_pooling=True)
    # Maxima are large, and the classifier must bear the rate of the normalised layers.
    net.add("features", "Power", scale=0.125)
    return _classifier(net, dataset, 256)


def resnet18(net: NetBuilder, dataset: Dataset) -> NetParameter:
    _unit(net, "conv1", 64, _HE, 7, 2)
    net.pool("pool1", 3, pad=1, round_mode=P.Pooling.FLOOR)
    for stage, filters in enumerate((64, 128, 256, 512), 1):
        _residual(net, f"layer{stage}_0", filters, _HE, stride=1 if stage == 1 else 2)
        _residual(net, f"layer{stage}_1", filters, _HE)
    net.add(GLOBAL_POOL, "Pooling", pool=P.Pooling.AVE, global_pooling=True)
    return _classifier(net, dataset, 512)

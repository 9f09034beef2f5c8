"""A generated Caffe net and its solver, in PyTorch."""

from collections.abc import Callable

import caffe
import numpy as np
import torch
from caffe.proto import caffe_pb2
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from benchmarks.peers.pernodedrop import tuned
from benchmarks.peers.pooling import pairwise

Function = Callable[[Tensor], Tensor]


class Twin:
    """The chain of layers from `data` to `scores`, with a copy of the Caffe net's weights."""

    def __init__(
        self,
        definition: caffe_pb2.NetParameter,
        net: caffe.Net,
        layout: torch.memory_format,
        train: bool,
    ) -> None:
        self.layout, self._train = layout, train
        self.weights: dict[str, list[Tensor]] = {}
        self._rates: list[tuple[Tensor, float, float]] = []
        self._functions: list[Function] = []
        self._hinge = any(layer.type == "HingeLoss" for layer in definition.layer)
        for layer in definition.layer:
            if len(layer.bottom) == 1 and layer.type != "Softmax":
                self._functions.append(self._function(layer, self._adopt(layer, net), net))

    def tensor(self, array: NDArray[np.float32]) -> Tensor:
        copy = torch.tensor(array)
        return copy.contiguous(memory_format=self.layout) if copy.ndim == 4 else copy

    def scores(self, x: Tensor) -> Tensor:
        for function in self._functions:
            x = function(x)
        return x.flatten(1)

    def predict(self, x: Tensor) -> dict[str, Tensor]:
        scores = self.scores(x)
        return {"scores": scores, "prob": scores.softmax(1)}

    def judge(self, x: Tensor, labels: Tensor) -> dict[str, Tensor]:
        scores = self.scores(x)
        return {"scores": scores, "loss": self._loss(scores, labels)}

    def loss(self, x: Tensor, labels: Tensor) -> Tensor:
        return self._loss(self.scores(x), labels)

    def _loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        if not self._hinge:
            return functional.cross_entropy(scores, labels)
        signs = 2 * functional.one_hot(labels, scores.shape[1]) - 1
        return (1 - signs * scores).relu().square().sum() / len(scores)

    def gradients(self) -> dict[str, list[Tensor]]:
        return {
            name: [torch.zeros_like(w) if w.grad is None else w.grad for w in weights]
            for name, weights in self.weights.items()
        }

    def optimizer(self, solver: caffe_pb2.SolverParameter) -> torch.optim.Optimizer:
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for weight, rate, decay in self._rates:
            groups.setdefault((rate, decay), []).append(weight)
        settings = [
            {"params": ws, "lr": solver.base_lr * rate, "weight_decay": solver.weight_decay * decay}
            for (rate, decay), ws in groups.items()
        ]
        if solver.type == "Adam":
            return torch.optim.Adam(settings, betas=(solver.momentum, solver.momentum2), fused=True)
        return torch.optim.SGD(settings, momentum=solver.momentum, fused=True)

    def _adopt(self, layer: caffe_pb2.LayerParameter, net: caffe.Net) -> list[Tensor]:
        weights = self.weights[layer.name] = []
        for index, blob in enumerate(net.params.get(layer.name, [])):
            spec = layer.param[index] if index < len(layer.param) else caffe_pb2.ParamSpec()
            weights.append(self.tensor(blob.data).requires_grad_(spec.lr_mult != 0))
            if spec.lr_mult:
                self._rates.append((weights[-1], spec.lr_mult, spec.decay_mult))
        return weights

    def _function(
        self, layer: caffe_pb2.LayerParameter, weights: list[Tensor], net: caffe.Net
    ) -> Function:
        train = self._train
        match layer.type:
            case "Convolution":
                pad = max(layer.convolution_param.pad, default=0)
                return lambda x: functional.conv2d(x, *weights, padding=pad)
            case "PerNodeDrop" if train:
                rate, (matrix, bias) = layer.per_node_drop_param.drop_rate, weights
                return lambda x: tuned(x.flatten(1), matrix, bias, rate)
            case "InnerProduct" | "PerNodeDrop":
                return lambda x: functional.linear(x.flatten(1), *weights)
            case "ReLU" if slope := layer.relu_param.negative_slope:
                return lambda x: functional.leaky_relu_(x, slope)
            case "ReLU":
                return lambda x: x.relu_()
            case "PReLU":
                return lambda x: functional.prelu(x, *weights)
            case "Dropout":
                rate = layer.dropout_param.dropout_ratio
                return lambda x: functional.dropout(x, rate, train)
            case "Pooling":
                return _pooling(layer.pooling_param, train, net.blobs[layer.top[0]].data.shape)
            case "LRN":
                return _lrn_within_channel(layer.lrn_param)
            case "MVN":
                return _standardised
        raise NotImplementedError(f"layer {layer.name}: no PyTorch form of {layer.type}")


def _pooling(
    param: caffe_pb2.PoolingParameter, train: bool, output_shape: tuple[int, ...]
) -> Function:
    method, kernel, stride = param.PoolMethod.Name(param.pool), param.kernel_size, param.stride
    ceil, select_num, p_a = param.round_mode == param.CEIL, param.select_num, param.p_a
    if param.global_pooling:
        return lambda x: x.mean((2, 3), keepdim=True)
    if method == "MAX":
        return lambda x: functional.max_pool2d(x, kernel, stride, ceil_mode=ceil)
    # PyTorch gets its random numbers for nothing.
    draws = None
    if train and method == "RANKSTOCHASTIC":
        draws = torch.rand(output_shape).contiguous(memory_format=torch.channels_last)
    return lambda x: pairwise(x, method, kernel, stride, select_num, p_a, draws=draws)


def _lrn_within_channel(param: caffe_pb2.LRNParameter) -> Function:
    size, alpha, beta = param.local_size, param.alpha, param.beta

    def normalised(x: Tensor) -> Tensor:
        mean = functional.avg_pool2d(x * x, (1, size), 1, (0, size // 2))
        base = 1 + alpha * functional.avg_pool2d(mean, (size, 1), 1, (size // 2, 0))
        if beta != 0.75:
            return x * base**-beta
        root = base.rsqrt()
        return x * root * root.sqrt()

    return normalised


def _standardised(x: Tensor) -> Tensor:
    centred = x - x.mean((1, 2, 3), keepdim=True)
    return centred / (centred.square().mean((1, 2, 3), keepdim=True).sqrt() + 1e-9)

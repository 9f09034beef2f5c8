"""A Caffe net and its solver, in PyTorch."""

from collections.abc import Callable

import caffe
import numpy as np
import torch
import torch._inductor.config
from caffe.proto import caffe_pb2
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from benchmarks.peers.pernodedrop import tuned
from benchmarks.peers.pooling import pairwise

# It acts on inference only, and on weights that are Parameters.
torch._inductor.config.freezing = True

Function = Callable[..., Tensor]


class Twin:
    """The layers from `data` to `scores`, with a copy of the Caffe net's weights."""

    def __init__(
        self,
        definition: caffe_pb2.NetParameter,
        net: caffe.Net,
        layout: torch.memory_format,
        train: bool,
        device: str = "cpu",
    ) -> None:
        self.layout, self._train, self._device = layout, train, device
        self.weights: dict[str, list[Tensor]] = {}
        self._rates: list[tuple[Tensor, float, float]] = []
        self._hinge = any(layer.type == "HingeLoss" for layer in definition.layer)
        smoothing = max(layer.loss_param.label_smoothing for layer in definition.layer)
        self._smoothing = smoothing if train else 0.0
        layers = [each for each in definition.layer if each.bottom and not _judges(each)]
        for layer in layers:
            self._adopt(layer, net)
        self._steps: list[tuple[Function, list[str], str]] = []
        for layer, after in zip(layers, [*layers[1:], None], strict=True):
            if layer.type == "BatchNorm" and after and after.type == "Scale":
                function = self._batch_norm(layer, self.weights[after.name])
            elif layer.type == "Scale":
                continue
            else:
                function = self._function(layer, self.weights[layer.name], net)
            self._steps.append((function, list(layer.bottom), layer.top[0]))

    def tensor(self, array: NDArray[np.float32]) -> Tensor:
        copy = torch.tensor(array, device=self._device)
        return copy.contiguous(memory_format=self.layout) if copy.ndim == 4 else copy

    def scores(self, x: Tensor) -> Tensor:
        blobs = {"data": x}
        for function, bottoms, top in self._steps:
            x = blobs[top] = function(*[blobs[name] for name in bottoms])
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
            return functional.cross_entropy(scores, labels, label_smoothing=self._smoothing)
        signs = 2 * functional.one_hot(labels, scores.shape[1]) - 1
        return (1 - signs * scores).relu().square().sum() / len(scores)

    def gradients(self) -> dict[str, list[Tensor]]:
        return {
            name: [torch.zeros_like(w) if w.grad is None else w.grad for w in weights]
            for name, weights in self.weights.items()
        }

    def stepper(
        self,
        solver: caffe_pb2.SolverParameter,
        net: caffe.Net,
        compiled: bool,
        bfloat16: bool = False,
    ) -> Callable[[], Tensor]:
        """One training step on the batch that `net` holds now. It returns the loss."""
        optimizer, batch = self._optimizer(solver), self.batch(net)
        loss_of = torch.compile(self.loss, dynamic=False) if compiled else self.loss

        def step() -> Tensor:
            optimizer.zero_grad()
            with torch.autocast("cpu", enabled=bfloat16):
                loss = loss_of(*batch)
            loss.backward()
            optimizer.step()
            return loss.detach()

        return step

    def predictor(
        self, images: NDArray[np.float32], compiled: bool
    ) -> Callable[[], dict[str, Tensor]]:
        """Compiled, its weights are frozen: Inductor folds BatchNorm and packs them once."""
        x, predict = self.tensor(images), self.predict
        if compiled:
            predict = torch.compile(predict, dynamic=False)

        def run() -> dict[str, Tensor]:
            with torch.no_grad():
                return predict(x)

        return run

    def batch(self, net: caffe.Net) -> tuple[Tensor, Tensor]:
        return self.tensor(net.blobs["data"].data), self.tensor(net.blobs["label"].data).long()

    def _optimizer(self, solver: caffe_pb2.SolverParameter) -> torch.optim.Optimizer:
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for weight, rate, decay in self._rates:
            groups.setdefault((rate, decay), []).append(weight)
        settings = [
            {"params": ws, "lr": solver.base_lr * rate, "weight_decay": solver.weight_decay * decay}
            for (rate, decay), ws in groups.items()
        ]
        if solver.type == "Adam":
            return torch.optim.Adam(settings, betas=(solver.momentum, solver.momentum2), fused=True)
        nesterov = solver.type == "Nesterov"
        return torch.optim.SGD(settings, momentum=solver.momentum, nesterov=nesterov, fused=True)

    def _adopt(self, layer: caffe_pb2.LayerParameter, net: caffe.Net) -> None:
        weights = self.weights[layer.name] = []
        for index, blob in enumerate(net.params.get(layer.name, [])):
            spec = layer.param[index] if index < len(layer.param) else caffe_pb2.ParamSpec()
            learns = spec.lr_mult != 0 and layer.type != "BatchNorm"
            weights.append(torch.nn.Parameter(self.tensor(blob.data), learns))
            if learns:
                self._rates.append((weights[-1], spec.lr_mult, spec.decay_mult))

    def _batch_norm(self, layer: caffe_pb2.LayerParameter, scale: list[Tensor]) -> Function:
        """BatchNorm together with the Scale after it, as PyTorch has them."""
        *sums, count = self.weights[layer.name]
        mean, variance = (torch.nn.Parameter(each / count.clamp_min(1), False) for each in sums)
        (weight, bias), train, eps = scale, self._train, layer.batch_norm_param.eps
        return lambda x: functional.batch_norm(x, mean, variance, weight, bias, train, eps=eps)

    def _function(
        self, layer: caffe_pb2.LayerParameter, weights: list[Tensor], net: caffe.Net
    ) -> Function:
        train = self._train
        match layer.type:
            case "Convolution":
                param = layer.convolution_param
                pad, stride = max(param.pad, default=0), max(param.stride, default=1)
                groups = param.group
                return lambda x: functional.conv2d(
                    x, *weights, stride=stride, padding=pad, groups=groups
                )
            case "Eltwise":
                return lambda x, y: x + y
            case "Concat":
                return lambda *parts: torch.cat(parts, 1)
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
                shape = net.blobs[layer.top[0]].data.shape
                return _pooling(layer.pooling_param, train, shape, self._device)
            case "Power" if (layer.power_param.power, layer.power_param.shift) == (1, 0):
                factor = layer.power_param.scale
                return lambda x: factor * x
            case "LRN":
                return _lrn_within_channel(layer.lrn_param)
            case "MVN":
                return _standardised
        raise NotImplementedError(f"layer {layer.name}: no PyTorch form of {layer.type}")


def _judges(layer: caffe_pb2.LayerParameter) -> bool:
    return layer.type == "Softmax" or "label" in layer.bottom


def _pooling(
    param: caffe_pb2.PoolingParameter, train: bool, output_shape: tuple[int, ...], device: str
) -> Function:
    method, kernel, stride = param.PoolMethod.Name(param.pool), param.kernel_size, param.stride
    ceil, select_num, p_a = param.round_mode == param.CEIL, param.select_num, param.p_a
    if param.global_pooling and method == "MAX":
        return lambda x: functional.max_pool2d(x, x.shape[2:])
    if param.global_pooling:
        return lambda x: x.mean((2, 3), keepdim=True)
    if method == "MAX":
        pad = param.pad
        return lambda x: functional.max_pool2d(x, kernel, stride, pad, ceil_mode=ceil)
    # PyTorch gets its random numbers for nothing.
    draws = None
    if train and method == "RANKSTOCHASTIC":
        draws = torch.rand(output_shape, device=device).contiguous(
            memory_format=torch.channels_last
        )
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

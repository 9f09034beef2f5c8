"""What a PyTorch user would train on a small set: a plain BatchNorm net, or ResNet-18."""

import math
from collections import OrderedDict

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

Labelled = tuple[NDArray[np.uint8], NDArray[np.int64]]  # Channels first.
_BATCH = 32
_MEAN, _DEVIATION = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


def _unit(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return [convolution, nn.BatchNorm2d(outputs)]


def plain_net(classes: int) -> nn.Module:
    layers = []
    for inputs, outputs in ((3, 32), (32, 64), (64, 128)):
        layers += [*_unit(inputs, outputs), nn.ReLU(True), *_unit(outputs, outputs), nn.ReLU(True)]
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, classes))


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = _unit(inputs, outputs, stride=stride)
        self.conv2, self.bn2 = _unit(outputs, outputs)
        self.downsample = nn.Sequential(*(_unit(inputs, outputs, 1, stride) if stride > 1 else []))

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return y.add_(self.downsample(x)).relu_()


def pretrained_resnet18(classes: int) -> nn.Module:
    layers = OrderedDict(zip(("conv1", "bn1"), _unit(3, 64, 7, 2), strict=True))
    layers |= {"relu": nn.ReLU(True), "maxpool": nn.MaxPool2d(3, 2, 1)}
    for stage, width in enumerate((64, 128, 256, 512), 1):
        blocks = _Residual(max(64, width // 2), width), _Residual(width, width)
        layers[f"layer{stage}"] = nn.Sequential(*blocks)
    layers |= {"pool": nn.AdaptiveAvgPool2d(1), "flat": nn.Flatten(), "fc": nn.Linear(512, 1000)}
    net = nn.Sequential(layers)
    net.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    net.fc = nn.Linear(512, classes)
    return net


def _normalised(images: NDArray[np.uint8]) -> Tensor:
    return (torch.tensor(images) / 255 - _MEAN) / _DEVIATION  # Grey becomes three channels.


def _flipped_and_shifted(images: Tensor) -> Tensor:
    side = images.shape[-1]
    padded = functional.pad(images, [side // 8] * 4, mode="reflect")
    corners = torch.randint(side // 8 * 2 + 1, (len(images), 2)).tolist()
    crops = (
        each[:, y : y + side, x : x + side] for each, (y, x) in zip(padded, corners, strict=True)
    )
    return torch.stack([each.flip(-1) if torch.rand(()) < 0.5 else each for each in crops])


def train_and_score(
    net: nn.Module, train: Labelled, test: Labelled, epochs: int, rate: float, decay: float
) -> float:
    """AdamW in one cycle, with flips and shifts. Return the last epoch's test accuracy."""
    layout = torch.channels_last
    net = net.to(memory_format=layout)
    images, labels = _normalised(train[0]), torch.tensor(train[1])
    optimizer = torch.optim.AdamW(net.parameters(), rate, weight_decay=decay, fused=True)
    steps = epochs * math.ceil(len(images) / _BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=steps)
    for _ in range(epochs):
        for batch in torch.randperm(len(images)).split(_BATCH):
            scores = net(_flipped_and_shifted(images[batch]).contiguous(memory_format=layout))
            optimizer.zero_grad()
            functional.cross_entropy(scores, labels[batch]).backward()
            optimizer.step()
            schedule.step()
    net.eval()
    with torch.inference_mode():
        batches = _normalised(test[0]).contiguous(memory_format=layout).split(_BATCH)
        answers = torch.cat([net(batch).argmax(1) for batch in batches])
    return float((answers.numpy() == test[1]).mean())

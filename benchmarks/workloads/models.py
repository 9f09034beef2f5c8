"""Well-known nets, written as people write them for Caffe. Their inputs are Input layers."""

from collections.abc import Callable
from dataclasses import dataclass

import caffe
import numpy as np
from caffe.proto.caffe_pb2 import NetParameter
from google.protobuf import text_format

from rankcaffe.nets import surgery


class Writer:
    def __init__(self) -> None:
        self.net = NetParameter()

    def add(self, kind: str, bottoms: list[str], fields: str = "", top: str = "") -> str:
        name = f"{kind.lower()}{len(self.net.layer)}"
        layer = self.net.layer.add(name=name, type=kind, bottom=bottoms, top=[top or name])
        text_format.Merge(fields, layer)
        return top or name

    def relu(self, x: str) -> str:
        return self.add("ReLU", [x], top=x)

    def unit(
        self, x: str, filters: int, size: int, stride: int = 1, groups: int = 1, relu: bool = True
    ) -> str:
        """Convolution, BatchNorm, Scale and ReLU."""
        fields = f"""convolution_param {{ num_output: {filters} kernel_size: {size} pad: {size // 2}
            stride: {stride} group: {groups} bias_term: false weight_filler {{ type: "msra" }} }}"""
        y = self.add("Convolution", [x], fields)
        self.add("BatchNorm", [y], top=y)
        self.add("Scale", [y], "scale_param { bias_term: true }", top=y)
        return self.relu(y) if relu else y

    def pool(self, x: str, size: int) -> str:
        window = f"kernel_size: {size} stride: 2 pad: {size % 2} round_mode: FLOOR"
        return self.add("Pooling", [x], f"pooling_param {{ pool: MAX {window} }}")

    def residual_stages(self, x: str, widths: list[int], blocks: int, expansion: int = 1) -> str:
        for stage, width in enumerate(widths):
            for block in range(blocks):
                stride, filters = 2 if stage and not block else 1, width * expansion
                y = self.unit(self.unit(x, width, 1) if expansion > 1 else x, width, 3, stride)
                y = self.unit(y, filters, 1 if expansion > 1 else 3, relu=False)
                if not block and (stage or expansion > 1):
                    x = self.unit(x, filters, 1, stride, relu=False)
                x = self.relu(self.add("Eltwise", [x, y]))
        return x


def _resnet20(write: Writer) -> str:
    return write.residual_stages(write.unit("data", 16, 3), [16, 32, 64], 3)


def _resnet18(write: Writer) -> str:
    return write.residual_stages(
        write.pool(write.unit("data", 64, 7, 2), 3), [64, 128, 256, 512], 2
    )


def _resnet26(write: Writer) -> str:
    stem = write.pool(write.unit("data", 64, 7, 2), 3)
    return write.residual_stages(stem, [64, 128, 256, 512], 2, expansion=4)


def _mobilenet(write: Writer) -> str:
    x, channels = write.unit("data", 32, 3, 2), 32
    for filters in (64, 128, 128, 256, 256, *[512] * 6, 1024, 1024):
        stride = 2 if filters > channels > 32 else 1
        x, channels = write.unit(write.unit(x, channels, 3, stride, channels), filters, 1), filters
    return x


def _three_blocks(write: Writer) -> str:
    x = "data"
    for filters in (64, 256, 256):
        x = write.unit(write.pool(write.unit(x, filters, 3), 2), filters, 3)
    return x


def _inception(write: Writer) -> str:
    x = write.unit("data", 48, 3)
    for width in (24, 40, 56):
        branches = [write.unit(write.unit(x, width, 1), 2 * width, size) for size in (3, 5)]
        x = write.pool(write.add("Concat", [write.unit(x, width, 1), *branches]), 3)
    return x


@dataclass(frozen=True)
class Model:
    name: str
    features: Callable[[Writer], str]
    size: int
    classes: int

    def __str__(self) -> str:
        return f"{self.name}, {self.size}x{self.size}"

    def definition(self, batch: int, with_loss: bool) -> NetParameter:
        write = Writer()
        shape = [batch, 3, self.size, self.size]
        write.add("Input", [], f"input_param {{ shape {{ dim: {shape} }} }}", "data")
        average = "pooling_param { pool: AVE global_pooling: true }"
        dense = (
            f'inner_product_param {{ num_output: {self.classes} weight_filler {{ type: "msra" }} }}'
        )
        write.add(
            "InnerProduct", [write.add("Pooling", [self.features(write)], average)], dense, "scores"
        )
        if with_loss:
            write.add("Input", [], f"input_param {{ shape {{ dim: {batch} }} }}", "label")
            write.add("SoftmaxWithLoss", ["scores", "label"], top="loss")
        return write.net

    def feed(self, net: caffe.Net) -> None:
        """Noise with a colour of its own in each image, so that the images' scores differ."""
        random, images = np.random.default_rng(0), net.blobs["data"].data
        images[...] = random.normal(random.normal(size=(len(images), 3, 1, 1)), 1, images.shape)
        if "label" in net.blobs:
            net.blobs["label"].data[...] = random.integers(self.classes, size=len(images))

    def with_statistics(self, batch: int) -> caffe.Net:
        """A net for inference, whose BatchNorm layers have seen one batch."""
        trained = caffe.Net.from_string(str(self.definition(8, False)), caffe.TRAIN)
        self.feed(trained)
        trained.forward()
        net = surgery.instantiate(self.definition(batch, False))
        net.share_with(trained)
        self.feed(net)
        return net


RESNET20 = Model("ResNet-20", _resnet20, 32, 10)
RESNET18 = Model("ResNet-18", _resnet18, 224, 1000)
RESNET26 = Model("ResNet-26 (bottlenecks)", _resnet26, 96, 100)
MOBILENET = Model("MobileNet v1", _mobilenet, 128, 1000)
THREE_BLOCKS = Model("three blocks (64, 256, 256)", _three_blocks, 32, 10)
INCEPTION = Model("three Inception modules", _inception, 40, 10)

"""One convolution layer, the same in PyTorch, and a way to force an algorithm."""

from contextlib import contextmanager
from dataclasses import dataclass

import caffe
from hypothesis import strategies as st
from torch.nn import functional

from support.torch_passes import one_layer

ALGORITHMS = ["spectral", "winograd", "unfolded", "gathered", "onednn"]  # For dense 3x3 kernels.
DIRECT = {"depthwise", "unfolded", "gathered", "onednn"}


@dataclass(frozen=True)
class Convolution:
    shape: tuple
    filters: int
    kernel: tuple
    pad: tuple = (0, 0)
    stride: tuple = (1, 1)
    dilation: tuple = (1, 1)
    groups: int = 1
    bias: bool = True
    kind: str = "Convolution"
    engine: str = "DEFAULT"

    def param(self):
        return f"""convolution_param {{ num_output: {self.filters} group: {self.groups}
            kernel_size: {list(self.kernel)} pad: {list(self.pad)} stride: {list(self.stride)}
            dilation: {list(self.dilation)} bias_term: {self.bias} engine: {self.engine} }}"""

    def net(self, extra=""):
        return one_layer(self.kind, self.shape, self.param() + extra)

    def __call__(self, *tensors):
        run = functional.conv2d if self.kind == "Convolution" else functional.conv_transpose2d
        return run(
            *tensors,
            stride=self.stride,
            padding=self.pad,
            dilation=self.dilation,
            groups=self.groups,
        )


@st.composite
def convolutions(draw, most_stride=1, most_dilation=1, most_groups=1):
    def pair(least, most):
        return draw(st.integers(least, most)), draw(st.integers(least, most))

    kind = draw(st.sampled_from(["Convolution", "Convolution", "Deconvolution"]))
    kernel = draw(st.sampled_from([(1, 1), (3, 3), (5, 5), (11, 2), pair(1, 7)]))
    dilation, groups = pair(1, most_dilation), draw(st.integers(1, most_groups))
    extents = [gap * (size - 1) + 1 for size, gap in zip(kernel, dilation, strict=True)]
    pad = tuple(draw(st.integers(0, extent - (most_stride == 1))) for extent in extents)
    size = [extent + draw(st.integers(2, 21)) for extent in extents]
    channels, filters = (groups * count for count in pair(1, 70 // most_groups))
    shape = (draw(st.integers(1, 3)), channels, *size)
    stride, bias = pair(1, most_stride), draw(st.booleans())
    return Convolution(shape, filters, kernel, pad, stride, dilation, groups, bias, kind)


@contextmanager
def forced(name, only=True):
    """Fails unless the algorithm ran. Without `only`, images may go to a direct sum instead."""
    caffe.convolution_counts()
    caffe.set_convolution_algorithm(name)
    try:
        yield
    finally:
        caffe.set_convolution_algorithm("auto")
    ran = set(caffe.convolution_counts())
    assert ran == {name} if only else ran and (name in ran or ran <= DIRECT), ran

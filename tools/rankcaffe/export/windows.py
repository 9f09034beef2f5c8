"""Where a pooling layer's windows lie."""

from dataclasses import dataclass

import numpy as np
from caffe.proto.caffe_pb2 import LayerParameter
from numpy.typing import NDArray

from rankcaffe.export.trained import TrainedNet


@dataclass(frozen=True)
class Axis:
    size: int
    kernel: int
    stride: int
    pad: int
    windows: int

    @property
    def positions(self) -> NDArray[np.int64]:
        """The coordinates of each window's cells, inside the image or not."""
        starts = np.arange(self.windows) * self.stride - self.pad
        return starts[:, np.newaxis] + np.arange(self.kernel)

    @property
    def is_real(self) -> NDArray[np.bool_]:
        return (self.positions >= 0) & (self.positions < self.size)

    @property
    def end_pad(self) -> int:
        return max(0, int(self.positions[-1, -1]) + 1 - self.size)


@dataclass(frozen=True)
class Windows:
    rows: Axis
    columns: Axis

    @property
    def counts(self) -> NDArray[np.int64]:
        """The real cells of each window."""
        return np.outer(self.rows.is_real.sum(1), self.columns.is_real.sum(1))

    @property
    def ave_divisors(self) -> NDArray[np.int64]:
        """Caffe's AVE counts the padding, but not the overhang beyond it."""
        rows, columns = (
            (axis.positions < axis.size + axis.pad).sum(1) for axis in (self.rows, self.columns)
        )
        return np.outer(rows, columns)

    @property
    def cells(self) -> NDArray[np.int64]:
        """By window row, window column and cell: the index in the plane, or the plane's size."""
        rows, columns = self.rows, self.columns
        index = rows.positions[:, None, :, None] * columns.size + columns.positions[None, :, None]
        is_real = rows.is_real[:, None, :, None] & columns.is_real[None, :, None]
        cells = np.where(is_real, index, rows.size * columns.size)
        return cells.reshape(rows.windows, columns.windows, -1)


def pooling_windows(layer: LayerParameter, trained: TrainedNet) -> Windows:
    fields = layer.pooling_param
    sizes, counts = trained.shape(layer.bottom[0])[2:], trained.shape(layer.top[0])[2:]
    return Windows(
        *(
            Axis(
                size,
                size
                if fields.global_pooling
                else fields.kernel_size or getattr(fields, f"kernel_{x}"),
                getattr(fields, f"stride_{x}") or fields.stride,
                getattr(fields, f"pad_{x}") or fields.pad,
                count,
            )
            for x, size, count in zip("hw", sizes, counts, strict=True)
        )
    )


def method_name(layer: LayerParameter) -> str:
    return str(layer.pooling_param.PoolMethod.Name(layer.pooling_param.pool))

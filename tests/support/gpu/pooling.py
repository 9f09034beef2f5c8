"""Pooling through the C interface, on arrays that show what a kernel leaves unwritten."""

import ctypes
import math
from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from rankcaffe.reference.pooling import METHODS, Pooling
from rankcaffe.torch.binding import PoolCall
from support.gpu.kernels import Array, GpuKernels, address

Uploaded = TypeVar("Uploaded", bound=Array)


class GpuPooling(Generic[Uploaded]):
    """One problem and its arrays. `upload` copies a NumPy array to where the kernels run."""

    def __init__(
        self,
        kernels: GpuKernels,
        upload: Callable[[NDArray[np.generic]], Uploaded],
        pooling: Pooling,
        x: NDArray[np.floating],
        train: bool,
        key: int,
    ) -> None:
        self.kernels, self.key = kernels, key
        size = x.shape[2], x.shape[3]
        counts = pooling.output_size(size)
        rows, cols = zip(
            size, pooling.kernel or size, pooling.stride, pooling.pad, counts, strict=True
        )
        self.call = PoolCall(
            (math.prod(x.shape[:2]), *rows, *cols),
            METHODS.index(pooling.method),
            train,
            pooling.select_num,
            pooling.p_a,
            pooling.normalize_weights,
            x.dtype == np.float64,
        )
        kernels.run("pool_plan", self.call)
        values = np.empty(self.call.table_values, x.dtype)
        kernels.run("pool_table", self.call, values, values)
        self.table = upload(values)
        kernels.run("pool_table", self.call, values, self.table)
        self.workspace = upload(np.full(max(self.call.workspace_bytes, 8), 0xFF, np.uint8))
        unwritten = np.full((*x.shape[:2], *counts), np.nan, x.dtype)
        self.x, self.input_diff = upload(x), upload(np.full_like(x, np.nan))
        self.y, self._mask = upload(unwritten), upload(unwritten)
        self.picked = upload(np.full(unwritten.shape, -7, np.int32))

    def forward(self) -> Uploaded:
        arrays = self.x, self.y, self.picked, self.workspace
        self.kernels.run("pool_forward", self.call, self.key, *arrays)
        return self.y

    def backward(self, output_diff: Uploaded) -> Uploaded:
        arrays = self.x, self.picked, output_diff, self.input_diff, self.workspace
        self.kernels.run("pool_backward", self.call, *arrays)
        return self.input_diff

    def mask(self) -> Uploaded:
        """MAX's second top."""
        stream, *arrays = self.kernels.stream(), *map(address, (self.x, self.y, self._mask))
        arguments = ctypes.c_void_p(stream), ctypes.byref(self.call), *map(ctypes.c_void_p, arrays)
        assert not self.kernels.library.caffe_pool_mask_gpu(*arguments)
        return self._mask

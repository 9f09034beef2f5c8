"""Calls a build of pooling_exports.cpp."""

import ctypes
import math
from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from rankcaffe.reference.pooling import METHODS, Pooling
from support.gpu.kernels import Array, Kernels, address

Uploaded = TypeVar("Uploaded", bound=Array)


class Problem(ctypes.Structure):
    _fields_ = (
        ("key", ctypes.c_uint64),
        ("geometry", ctypes.c_int * 11),
        *((name, ctypes.c_int) for name in ("method", "training")),
        ("select_num", ctypes.c_uint32),
        ("p_a", ctypes.c_float),
        *((name, ctypes.c_int) for name in ("normalize_weights", "is_double")),
        ("table", ctypes.c_void_p),
    )


class GpuPooling(Generic[Uploaded]):
    """One problem and its arrays. `upload` copies a NumPy array to where the kernels run."""

    def __init__(
        self,
        kernels: Kernels,
        upload: Callable[[NDArray[np.generic]], Uploaded],
        pooling: Pooling,
        x: NDArray[np.floating],
        train: bool,
        key: int,
    ) -> None:
        self.kernels = kernels
        size = x.shape[2], x.shape[3]
        counts = pooling.output_size(size)
        rows, cols = zip(
            size, pooling.kernel or size, pooling.stride, pooling.pad, counts, strict=True
        )
        self.problem = Problem(
            key,
            (math.prod(x.shape[:2]), *rows, *cols),
            METHODS.index(pooling.method),
            train,
            pooling.select_num,
            pooling.p_a,
            pooling.normalize_weights,
            x.dtype == np.float64,
        )
        sizes = np.zeros(2, np.int64)
        kernels.call("pool_sizes", self.problem, sizes)
        table = np.empty(sizes[0], x.dtype)
        kernels.call("pool_table", self.problem, table)
        self.table = upload(table)
        self.problem.table = address(self.table)
        self.workspace = upload(np.full(max(sizes[1], 8), 0xFF, np.uint8))
        unwritten = np.full((*x.shape[:2], *counts), np.nan, x.dtype)
        self.x, self.input_diff = upload(x), upload(np.full_like(x, np.nan))
        self.y, self.mask = upload(unwritten), upload(unwritten)
        self.picked = upload(np.full(unwritten.shape, -7, np.int32))

    def forward(self, with_mask: bool = False) -> Uploaded:
        arrays = self.x, self.y, self.picked, self.mask if with_mask else None, self.workspace
        self.kernels.call("pool_forward", self.problem, *arrays)
        return self.y

    def backward(self, output_diff: Uploaded) -> Uploaded:
        arrays = self.x, self.picked, output_diff, self.input_diff, self.workspace
        self.kernels.call("pool_backward", self.problem, *arrays)
        return self.input_diff

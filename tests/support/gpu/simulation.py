"""Runs the CUDA kernels' and launchers' own code on the host."""

import ctypes
import math
import mmap
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from support.gpu.kernels import HERE, GpuKernels, address, build

Results = Sequence[NDArray[np.generic]]

# simulated_grid/ comes first on the include path, and so stands in for what needs a device.
SIMULATOR = (
    *("c++", "-O1", "-fPIC", "-fsanitize=bounds", "-fno-sanitize-recover"),
    f"-I{HERE / 'simulated_grid'}",
)


def simulated_stream() -> int:
    """Any but the default stream, which the simulated grid refuses."""
    return 1


def simulated(part: str, folder: Path) -> GpuKernels:
    build(SIMULATOR, [part], folder / f"{part}.so")
    return GpuKernels(folder / f"{part}.so", simulated_stream)


def fenced(values: ArrayLike, dtype: DTypeLike | None = None) -> NDArray[np.generic]:
    """A copy that ends at an unreadable page, so that an overrun cannot go unseen."""
    values = np.asarray(values, dtype)
    size = math.ceil(values.nbytes / mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(address(pages) + size), mmap.PAGESIZE, 0) == 0
    array = pages[size - values.nbytes : size].view(values.dtype).reshape(values.shape)
    array[...] = values
    return array


def in_both_orders(kernels: GpuKernels, run: Callable[[], Results]) -> Results:
    """No bit of the results may depend on the order in which threads run."""
    results = []
    for backwards in (0, 1):
        ctypes.c_int.in_dll(kernels.library, "simulate_backwards").value = backwards
        results.append(run())
    assert [a.tobytes() for a in results[0]] == [a.tobytes() for a in results[1]]
    return results[0]

"""Builds the kernels for rankcaffe.torch's binding, and calls it on arrays that are made once."""

import math
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from devtools.project import SetupError
from rankcaffe.reference.dropout import Stir
from rankcaffe.reference.pooling import Pooling
from rankcaffe.torch.binding import BY_DEVICE, DenseCall
from support.gpu.kernels import PARTS, GpuKernels, build
from support.gpu.pooling import GpuPooling
from support.gpu.simulation import simulated_stream
from support.pooling_cases import KEY, Floats


def compile_kernels(compiler: Sequence[str], library: Path) -> None:
    try:
        build(compiler, list(PARTS), library)
    except subprocess.CalledProcessError:
        raise SetupError("the kernels do not compile") from None


def _current_stream() -> int:
    return int(torch.cuda.current_stream().cuda_stream)


class Library:
    """From here on, the modules of rankcaffe.torch run these kernels on `device`."""

    def __init__(self, path: Path, device: str) -> None:
        self.path, self.device = path, device
        stream = _current_stream if device == "cuda" else simulated_stream
        self.kernels = BY_DEVICE[device] = GpuKernels(path, stream)

    def upload(self, array: NDArray[np.generic]) -> Tensor:
        return torch.tensor(array, device=self.device)

    def unwritten(self, like: Floats) -> Tensor:
        return self.upload(np.full_like(like, np.nan))

    def wait(self) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()

    def pooling(self, pooling: Pooling, x: Floats, train: bool) -> GpuPooling[Tensor]:
        return GpuPooling(self.kernels, self.upload, pooling, x, train, KEY)

    def dropout(self, rate: float, x: Floats) -> Tensor:
        source, y = self.upload(x), self.unwritten(x)
        self.kernels.run("dropout", x.dtype == np.float64, KEY, rate, x.size, source, y)
        return y.cpu()


class GpuPerNodeDrop:
    """One layer's arrays. `arrays` are x (samples, steps, inputs), weights, bias and dy."""

    def __init__(
        self, library: Library, rate: float, stir: Stir, arrays: list[Floats], keep: bool
    ) -> None:
        x, weights, bias, dy = arrays
        samples, steps, inputs = x.shape
        groups = math.ceil(len(weights) / 32) if keep and stir == "DROP" else 0
        words = library.kernels.row_words(inputs)
        self._kept = library.upload(np.zeros((groups, samples, words), "i4"))
        kind = (stir == "GAUSSIAN", x.dtype == np.float64)
        shape = (samples, steps, len(weights), inputs)
        self._call = DenseCall(KEY, rate, *kind, *shape, self._kept.data_ptr(), groups)
        self._run = library.kernels.run
        self.x, self.weights, self.bias, self.dy = map(library.upload, arrays)
        self.y, self.dx = library.unwritten(dy), library.unwritten(x)
        self.dweights = library.upload(np.zeros_like(weights))
        self.dbias = library.upload(np.zeros_like(bias))

    def step(self) -> None:
        layer = self._call, self.x, self.weights
        self._run("dense_forward", *layer, self.bias, self.y)
        self._run("dense_backward", *layer, self.dy, self.dx, self.dweights, self.dbias)


def dense_arrays(
    random: np.random.Generator, shape: tuple[int, int, int, int], dtype: type
) -> list[Floats]:
    samples, steps, units, inputs = shape
    shapes = [(samples, steps, inputs), (units, inputs), (units,), (samples, steps, units)]
    return [random.standard_normal(each).astype(dtype) for each in shapes]

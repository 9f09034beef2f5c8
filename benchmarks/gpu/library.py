"""Builds the C interfaces that the simulated-grid tests use, and calls them on PyTorch's memory."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from devtools.project import SetupError
from rankcaffe.reference.dropout import Stir
from rankcaffe.reference.pooling import Pooling
from support.gpu.dropout import Problem, row_words
from support.gpu.kernels import Kernels, build
from support.gpu.pooling import GpuPooling
from support.pooling_cases import KEY, Floats


def compile_kernels(compiler: Sequence[str], folder: Path) -> None:
    with ThreadPoolExecutor() as pool:
        names = ("pooling", "dropout")
        builds = [pool.submit(build, compiler, name, folder / f"{name}.so") for name in names]
    if any(each.exception() for each in builds):
        raise SetupError("the kernels do not compile")


@dataclass(frozen=True)
class Library:
    folder: Path
    device: str

    def kernels(self, feature: str) -> Kernels:
        return Kernels(self.folder / f"{feature}.so")

    def upload(self, array: NDArray[np.generic]) -> Tensor:
        return torch.tensor(array, device=self.device)

    def unwritten(self, like: Floats) -> Tensor:
        return self.upload(np.full_like(like, np.nan))

    def wait(self) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()

    def pooling(self, pooling: Pooling, x: Floats, train: bool) -> GpuPooling[Tensor]:
        return GpuPooling(self.kernels("pooling"), self.upload, pooling, x, train, KEY)

    def dropout(self, rate: float, x: Floats) -> Tensor:
        y, problem = self.unwritten(x), Problem(KEY, rate, False, x.dtype == np.float64)
        source = self.upload(x)
        self.kernels("dropout").call("dropout", problem, x.size, source, y)
        return y.cpu()


class GpuPerNodeDrop:
    """One layer's arrays. `arrays` are x (samples, steps, inputs), weights, bias and dy."""

    def __init__(
        self, library: Library, rate: float, stir: Stir, arrays: list[Floats], keep: bool
    ) -> None:
        x, weights, _, dy = arrays
        samples, steps, inputs = x.shape
        groups = math.ceil(len(weights) / 32) if keep and stir == "DROP" else 0
        self._kept = library.upload(np.zeros((groups, samples, row_words(inputs)), "i4"))
        kind = (stir == "GAUSSIAN", x.dtype == np.float64)
        shape = (samples, steps, len(weights), inputs)
        self._problem = Problem(KEY, rate, *kind, *shape, self._kept.data_ptr(), groups)
        self._call = library.kernels("dropout").call
        self.x, self.weights, self.bias, self.dy = map(library.upload, arrays)
        self.y, self.dx = library.unwritten(dy), library.unwritten(x)
        self.dweights = library.upload(np.zeros_like(weights))

    def step(self) -> None:
        self._call("forward", self._problem, self.x, self.weights, self.bias, self.y)
        self._call("backward", self._problem, self.x, self.weights, self.dy, self.dx, self.dweights)


def dense_arrays(
    random: np.random.Generator, shape: tuple[int, int, int, int], dtype: type
) -> list[Floats]:
    samples, steps, units, inputs = shape
    shapes = [(samples, steps, inputs), (units, inputs), (units,), (samples, steps, units)]
    return [random.standard_normal(each).astype(dtype) for each in shapes]

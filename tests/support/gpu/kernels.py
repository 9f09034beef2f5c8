"""Builds NAME_exports.cpp, and calls it on NumPy arrays or on PyTorch's tensors."""

import ctypes
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor

Array: TypeAlias = "NDArray[np.generic] | Tensor"

HERE = Path(__file__).parent
_SOURCES = HERE.parents[2] / "caffe_src"


def build(compiler: Sequence[str], name: str, library: Path) -> None:
    options = ["-std=c++17", "-shared", *(f"-I{_SOURCES / top}" for top in ("include", "src"))]
    subprocess.run([*compiler, *options, HERE / f"{name}_exports.cpp", "-o", library], check=True)


def address(array: Array) -> int:
    return array.ctypes.data if isinstance(array, np.ndarray) else int(array.data_ptr())


def _argument(value: "int | Array | None") -> ctypes.c_int64 | ctypes.c_void_p:
    if isinstance(value, int):
        return ctypes.c_int64(value)
    return ctypes.c_void_p(None if value is None else address(value))


class Kernels:
    def __init__(self, path: Path) -> None:
        self.library = ctypes.CDLL(str(path))

    def call(self, name: str, problem: ctypes.Structure, *arguments: "int | Array | None") -> None:
        getattr(self.library, name)(ctypes.byref(problem), *map(_argument, arguments))

"""Builds the CUDA kernels with their C interface, and calls it on arrays or on tensors."""

import subprocess
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from rankcaffe.torch.binding import DenseLimits, Kernels

Array: TypeAlias = NDArray[np.generic] | Tensor

HERE = Path(__file__).parent
_SOURCES = HERE.parents[2] / "caffe_src/src"
_KERNELS = _SOURCES / "caffe/kernels"
# The files of each part are compiled as one.
PARTS = {
    "pooling": [_KERNELS / "pooling/gpu/passes.cu", HERE / "pooling_mask.cu"],
    "dropout": [
        source
        for operation in ("dropout", "per_node_drop")
        for source in sorted((_KERNELS / operation).glob("gpu/*.cu"))
    ],
}
# Those that only Caffe calls.
CAFFE_PARTS = {
    "step": [
        source
        for operation in ("bias", "elementwise", "loss", "normalization")
        for source in sorted((_KERNELS / operation).glob("gpu/*.cu"))
    ]
    + [HERE / "step_exports.cu"]
}


def build(compiler: Sequence[str], parts: Sequence[str], library: Path) -> None:
    """`compiler` is a command with the options for compiling. Its program also links."""

    def compiled(part: str) -> Path:
        source, result = (library.with_name(f"{part}.{suffix}") for suffix in ("cpp", "o"))
        source.write_text("".join(f'#include "{file}"\n' for file in (PARTS | CAFFE_PARTS)[part]))
        options = ("-std=c++17", f"-I{_SOURCES}", "-c")
        subprocess.run([*compiler, *options, source, "-o", result], check=True)
        return result

    with ThreadPoolExecutor() as pool:
        objects = list(pool.map(compiled, parts))
    kept = [option for option in compiler if option.startswith(("-arch", "-fsanitize"))]
    subprocess.run([compiler[0], *kept, "-shared", *objects, "-o", library], check=True)


def address(array: Array) -> int:
    return array.ctypes.data if isinstance(array, np.ndarray) else int(array.data_ptr())


class GpuKernels(Kernels):
    """`stream` gives the stream of each call."""

    def __init__(self, path: Path, stream: Callable[[], int]) -> None:
        super().__init__(path, "gpu")
        self.stream = stream

    def run(self, name: str, *arguments: object) -> None:
        values = [address(a) if isinstance(a, np.ndarray | Tensor) else a for a in arguments]
        self.call(name, self.stream(), *values)

    def row_words(self, inputs: int) -> int:
        limits = DenseLimits()
        self.run("dense_limits", 1, inputs, limits)
        return int(limits.row_words)

"""The kernels' C interface, which kernels/common/exports.hpp describes. It takes addresses."""

import ctypes
import os
from collections.abc import Callable
from ctypes import POINTER, c_bool, c_char_p, c_double, c_int, c_int64, c_uint64, c_void_p
from importlib.util import find_spec
from pathlib import Path


class PoolCall(ctypes.Structure):
    """`geometry` is the planes, then (size, kernel, stride, pad, windows) of rows and columns."""

    _fields_ = (
        ("geometry", c_int * 11),
        *((name, c_int) for name in ("method", "training")),
        ("select_num", ctypes.c_uint32),
        ("p_a", ctypes.c_float),
        *((name, c_int) for name in ("normalize_weights", "is_double", "channels")),
        *((name, c_int64) for name in ("table_values", "state_bytes", "workspace_bytes")),
        ("table_arrays", c_void_p * 3),
        ("table_ranks", c_int * 2),
    )


class DenseCall(ctypes.Structure):
    _fields_ = (
        ("key", c_uint64),
        ("rate", c_double),
        *((name, c_int) for name in ("is_gaussian", "is_double")),
        *((name, c_int) for name in ("samples", "steps", "units", "inputs")),
        ("kept_words", c_void_p),
        ("kept_groups", c_int),
    )


class DenseLimits(ctypes.Structure):
    _fields_ = tuple(
        (name, c_int64) for name in ("kept_groups", "kept_rows", "row_words", "fused_fixed_rows")
    )


_POOL, _DENSE = POINTER(PoolCall), POINTER(DenseCall)
# What follows the queue.
_ARGUMENTS: dict[str, tuple[type, ...]] = {
    "set_simd_target": (c_char_p,),
    "pool_plan": (_POOL,),
    "pool_table": (_POOL, c_void_p, c_void_p),
    "pool_forward": (_POOL, c_uint64, *[c_void_p] * 4),
    "pool_backward": (_POOL, *[c_void_p] * 5),
    "dropout": (c_bool, c_uint64, c_double, c_int64, c_void_p, c_void_p),
    "dense_limits": (c_int, c_int, POINTER(DenseLimits)),
    "dense_forward": (_DENSE, *[c_void_p] * 4),
    "dense_backward": (_DENSE, *[c_void_p] * 6),
    "apply_mask": (_DENSE, c_bool, c_void_p, c_void_p),
    "add_local_noise": (_DENSE, *[c_void_p] * 3),
}


class Kernels:
    """The functions of one side, "cpu" or "gpu", of a shared library."""

    def __init__(self, path: Path, side: str) -> None:
        self.library, self.side = ctypes.CDLL(str(path)), side
        self._functions: dict[str, Callable[..., bytes | None]] = {}
        for name, arguments in _ARGUMENTS.items():
            if function := getattr(self.library, f"caffe_{name}_{side}", None):
                function.argtypes, function.restype = (ctypes.c_ssize_t, *arguments), c_char_p
                self._functions[name] = function

    def call(self, name: str, queue: int, *arguments: object) -> None:
        """`queue` is the number of threads on the CPU, and a stream on the GPU."""
        if name not in self._functions:
            lacking = "this layer: see patches/series" if self._functions else "CUDA"
            raise RuntimeError(f"{name} cannot run, because rankcaffe was built without {lacking}")
        if error := self._functions[name](queue, *arguments):
            raise RuntimeError(error.decode())


# By PyTorch's type of device. Kernels that were built apart from Caffe can be put here.
BY_DEVICE: dict[str, Kernels] = {}


def kernels_for(device_type: str) -> Kernels:
    if device_type not in BY_DEVICE:
        BY_DEVICE[device_type] = _installed(device_type)
    return BY_DEVICE[device_type]


def _installed(device_type: str) -> Kernels:
    if device_type not in ("cpu", "cuda"):
        raise RuntimeError(f"rankcaffe has kernels for cpu and cuda, but not for {device_type}")
    package = find_spec("caffe")  # Caffe itself stays unloaded.
    if not (package and package.origin):
        raise ModuleNotFoundError("rankcaffe's caffe package is not installed", name="caffe")
    path = Path(package.origin).with_name("libcaffe_kernels.so")
    kernels = Kernels(path, "cpu" if device_type == "cpu" else "gpu")
    if kernels.side == "cpu" and (target := os.environ.get("CAFFE_SIMD")):
        kernels.call("set_simd_target", 1, os.fsencode(target))
    return kernels

"""Tensors as the kernels' buffers."""

import ctypes
import mmap
from collections.abc import Sequence

import torch
from torch import Tensor

from rankcaffe.torch.binding import kernels_for

MOST_VALUES = 2**31 - 1
_HUGE_PAGE = 2 << 20
_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


def empty(
    like: Tensor,
    shape: Sequence[int],
    dtype: torch.dtype | None = None,
    layout: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """Unset memory for a kernel's result."""
    result = torch.empty(shape, dtype=dtype or like.dtype, device=like.device, memory_format=layout)
    # A large tensor is fresh from the system. Faulting it in by small pages would take several
    # times as long as the kernel.
    if result.nbytes >= 2 * _HUGE_PAGE and result.is_cpu:
        start = result.data_ptr()
        skipped = -start % mmap.PAGESIZE
        _madvise(start + skipped, result.nbytes - skipped - mmap.PAGESIZE, mmap.MADV_HUGEPAGE)
    return result


def dense(tensor: Tensor, layout: torch.memory_format = torch.contiguous_format) -> Tensor:
    """The tensor, or a copy of it, whose memory holds just its values."""
    if tensor.numel() > MOST_VALUES:
        raise RuntimeError(f"a tensor of {tensor.numel()} values is past the limit of 2^31 - 1")
    return tensor.resolve_neg().contiguous(memory_format=layout)


def is_double(first: Tensor, *others: Tensor | None) -> bool:
    """Refuses tensors that one kernel cannot take together."""
    dtype, device = first.dtype, first.device
    if dtype not in (torch.float32, torch.float64):
        raise RuntimeError(f"expected a floating-point tensor, but got {dtype}")
    for other in others:
        if other is not None and (other.dtype != dtype or other.device != device):
            raise RuntimeError(
                "expected tensors of one dtype on one device, but got "
                f"{dtype} on {device} and {other.dtype} on {other.device}"
            )
    return bool(dtype == torch.float64)


def launch(device: torch.device, name: str, *arguments: object) -> None:
    """Run a kernel on PyTorch's threads, or queue it in PyTorch's current stream."""
    kind = device.type
    kernels = kernels_for(kind)
    values = [each.data_ptr() if isinstance(each, Tensor) else each for each in arguments]
    if kind == "cpu":
        kernels.call(name, torch.get_num_threads(), *values)
        return
    with torch.cuda.device(device):
        if torch.cuda.is_current_stream_capturing():
            raise RuntimeError("a CUDA graph cannot hold this layer: it would repeat one mask")
        kernels.call(name, torch.cuda.current_stream().cuda_stream, *values)


def widened(tensor: Tensor) -> Tensor:
    """The kernels take float32 and float64."""
    is_narrow = tensor.dtype in (torch.float16, torch.bfloat16)
    return tensor.float() if is_narrow else tensor


def narrowed(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return tensor if tensor.dtype == dtype else tensor.to(dtype)


def is_channels_last(x: Tensor) -> bool:
    return bool(x.ndim == 4 and x.stride(1) == 1 and not x.is_contiguous())

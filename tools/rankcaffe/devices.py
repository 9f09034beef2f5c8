"""The --device option."""

import re

import caffe

from rankcaffe.errors import RankcaffeError
from rankcaffe.terminal import note_once


def find_gpus(device: str) -> list[int]:
    """Return the GPUs that `auto`, `cpu`, `gpu`, `gpu:1`, `gpu:0,1` or `gpu:all` stands for."""
    name = device.lower()
    if name == "cpu":
        return []
    present = list(range(caffe.gpu_count()))
    if name == "auto":
        if remark := cpu_fallback_remark():
            note_once(remark)
        return present[:1]
    match = re.fullmatch(r"(?:gpu|cuda)(?::(all|[0-9]{1,4}(?:,[0-9]{1,4})*))?", name)
    if not match:
        raise RankcaffeError(
            f"unknown device {device!r}: use auto, cpu, gpu, gpu:1, gpu:0,1 or gpu:all"
        )
    if not present:
        raise RankcaffeError(f"device {device}: {why_no_gpu()}")
    gpus = present if match[1] == "all" else [int(gpu) for gpu in (match[1] or "0").split(",")]
    if len(set(gpus)) < len(gpus) or max(gpus) >= len(present):
        raise RankcaffeError(f"device {device}: name each GPU once, from 0 to {present[-1]}")
    return gpus


def why_no_gpu() -> str:
    """Return Caffe's reason, or nothing if there is a GPU."""
    if not caffe.gpu_count():
        try:
            caffe.set_mode_gpu()
        except caffe.Error as error:
            return str(error)
    return ""


def cpu_fallback_remark() -> str:
    """Whoever has a CUDA build expects `auto` to find a GPU."""
    reason = why_no_gpu() if "cuda" in caffe.build_info() else ""
    return reason and f"using the CPU: {reason}. --device cpu hides this note"


def activate(gpus: list[int]) -> None:
    """Make this thread compute on the first of the GPUs, or on the CPU if there is none."""
    if gpus:
        caffe.set_device(gpus[0])
        caffe.set_mode_gpu()
    else:
        caffe.set_mode_cpu()


def device_name(gpus: list[int]) -> str:
    return "gpu:" + ",".join(map(str, gpus)) if gpus else "cpu"

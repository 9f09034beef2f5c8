"""What is installed and what it runs on."""

import platform
from importlib.metadata import version
from typing import TypedDict

import caffe


class Info(TypedDict):
    rankcaffe: str
    caffe: str
    python: str
    numpy: str
    platform: str
    build: dict[str, str]
    simd_target: str
    simd_targets: list[str]
    threads: int
    gpus: int


def info() -> Info:
    """Return versions, build options, the SIMD target, the thread count and the GPU count."""
    return {
        "rankcaffe": version("rankcaffe"),
        "caffe": caffe.__version__,
        "python": platform.python_version(),
        "numpy": version("numpy"),
        "platform": f"{platform.system()} {platform.machine()}",
        "build": caffe.build_info(),
        "simd_target": caffe.simd_target(),
        "simd_targets": list(caffe.simd_targets()),
        "threads": caffe.threads(),
        "gpus": caffe.gpu_count(),
    }

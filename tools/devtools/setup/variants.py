"""The ways to build Caffe, and which one suits this machine. Each keeps its own build folder."""

import os
from dataclasses import dataclass, replace

from devtools.project import SetupError, announce
from devtools.setup import cuda_toolkit


@dataclass(frozen=True)
class Variant:
    name: str
    venv: str
    cmake_defines: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()


CPU = Variant("cpu", ".venv", ("CPU_ONLY=ON",))
_OUR_CPP_TESTS = "BUILD_only_tests=fused_dropout,per_node_drop_layer,rank_pooling_layer"
SANITIZE = Variant(
    "sanitize", ".venv-sanitize", ("CPU_ONLY=ON", "RANKCAFFE_SANITIZE=ON", _OUR_CPP_TESTS)
)
# The oldest that CUDA 13 has. Its PTX runs on every newer GPU, compiled by the driver on first use.
PORTABLE_ARCHITECTURE = "75"


def default_variant() -> Variant:
    """The CUDA build if there is a GPU for it, unless RANKCAFFE_BUILD says otherwise."""
    wanted = os.environ.get("RANKCAFFE_BUILD", "").lower()
    if wanted not in ("", "cpu", "cuda"):
        raise SetupError(f"RANKCAFFE_BUILD must be cpu or cuda, not {wanted}")
    if wanted == "cpu" or not (wanted or cuda_toolkit.driver_cuda()):
        return CPU
    try:
        return replace(cuda_variant(), venv=CPU.venv)
    except SetupError as error:
        if wanted:
            raise
        announce(f"Using the CPU build: {error}. RANKCAFFE_BUILD=cpu hides this note")
        return CPU


def cuda_variant() -> Variant:
    """Build with the system's toolkit if it has cuDNN or is the only one that the driver runs."""
    driver, system = cuda_toolkit.driver_cuda(), cuda_toolkit.system_toolkit()
    newest = driver or cuda_toolkit.WHEELS_CUDA
    wheels_run = newest >= cuda_toolkit.WHEELS_CUDA
    architectures = os.environ.get("CUDAARCHS") or ("native" if driver else PORTABLE_ARCHITECTURE)
    defines = ("CPU_ONLY=OFF", f"CMAKE_CUDA_ARCHITECTURES={architectures}")
    system_runs = system and cuda_toolkit.OLDEST_CUDA <= system.cuda <= newest
    if system and system_runs and (system.has_cudnn or not wheels_run):
        return Variant("cuda-system", ".venv-cuda", (*defines, f"RANKCAFFE_NVCC={system.nvcc}"))
    if wheels_run:
        return Variant("cuda", ".venv-cuda", defines, ("cuda", "nvcc"))
    raise SetupError(
        f"the GPU's driver runs CUDA {driver} at most, and NVIDIA's wheels need CUDA "
        f"{cuda_toolkit.WHEELS_CUDA}. Update the driver, or install a CUDA 12 toolkit that it runs"
    )

"""The ways to build Caffe, and which one suits this machine. Each keeps its own build folder."""

import os
import re
from dataclasses import dataclass, replace

from devtools.project import SetupError, announce
from devtools.setup import cuda_toolkit
from devtools.setup.cuda_toolkit import WHEELS, Toolkit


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
PORTABLE_ARCHITECTURE = 75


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
    """Build for the GPUs that CUDAARCHS names, or else for this machine's."""
    # CMake's `native` would give ccache and the build's stamp the same word for every card.
    given = os.environ.get("CUDAARCHS", "").replace("native", "")
    driver, named = cuda_toolkit.driver_cuda(), [*map(int, re.findall(r"\d+", given))]
    gpus = named or (cuda_toolkit.gpu_capabilities() if driver else []) or [PORTABLE_ARCHITECTURE]
    toolkit = _best_toolkit(driver, gpus)
    built = sorted({each for gpu in gpus if (each := toolkit.architecture_for(gpu))})
    if too_old := [gpu for gpu in gpus if not toolkit.architecture_for(gpu)]:
        listed = " and ".join(f"{gpu / 10}" for gpu in too_old)
        reason = (
            f"CUDA {toolkit.cuda} cannot compile for compute capability {listed}. "
            "GPUs from 5.0 to 7.2 need a CUDA 12 toolkit"
        )
        if named or not built:
            raise SetupError(reason)
        announce(f"Leaving out a GPU: {reason}. CUDAARCHS hides this note")
    defines = ("CPU_ONLY=OFF", f"CMAKE_CUDA_ARCHITECTURES={given or ';'.join(map(str, built))}")
    if toolkit.nvcc:
        return Variant("cuda-system", ".venv-cuda", (*defines, f"RANKCAFFE_NVCC={toolkit.nvcc}"))
    return Variant("cuda", ".venv-cuda", defines, ("cuda", "nvcc"))


def _best_toolkit(driver: int, gpus: list[int]) -> Toolkit:
    """Of those that the driver runs. The system's wins a tie, since it needs no download."""
    present = filter(None, [cuda_toolkit.system_toolkit(), WHEELS])
    running = [each for each in present if each.cuda <= (driver or WHEELS.cuda)]
    if not running:
        raise SetupError(
            f"the GPU's driver runs CUDA {driver} at most, and NVIDIA's wheels need CUDA "
            f"{WHEELS.cuda}. Update the driver, or install a CUDA 12 toolkit that it runs"
        )

    def merit(toolkit: Toolkit) -> tuple[int, bool, int]:
        served = sum(toolkit.architecture_for(gpu) is not None for gpu in gpus)
        return served, toolkit.has_cudnn, len({*gpus} & {*toolkit.architectures})

    return max(running, key=merit)

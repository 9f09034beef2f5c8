"""Finds the machine's NVIDIA driver and CUDA toolkit, or makes a toolkit from NVIDIA's wheels."""

import ctypes
import os
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from devtools.project import SetupError, capture

OLDEST_CUDA = 12
# Below site-packages/nvidia. Each has include/ and lib/.
WHEEL_FOLDERS = ("cu13", "cudnn", "nccl")
DEVICE_FILES = Path("/dev")


@dataclass(frozen=True)
class Toolkit:
    nvcc: Path | None  # None for NVIDIA's wheels, which are not installed yet.
    cuda: int
    has_cudnn: bool
    architectures: tuple[int, ...]  # The compute capabilities that it compiles for: 90 is 9.0.

    def architecture_for(self, gpu: int) -> int | None:
        """A GPU that is newer than the toolkit runs the PTX of an older one."""
        return max((each for each in self.architectures if each <= gpu), default=None)


WHEELS = Toolkit(None, 13, True, (75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121))


def driver_cuda() -> int:
    """The newest major CUDA version that this machine's GPU can run; 0 without a GPU."""
    # Starting CUDA would take a second, and would answer for CUDA_VISIBLE_DEVICES only.
    if not (any(DEVICE_FILES.glob("nvidia[0-9]*")) or (DEVICE_FILES / "dxg").exists()):
        return 0
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return 0
    return version.value // 1000


def gpu_capabilities() -> list[int]:
    """Of the GPUs that the driver describes, with those that CUDA_VISIBLE_DEVICES hides."""
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return []
    if nvml.nvmlInit_v2():
        return []
    count, major, minor = ctypes.c_uint(), ctypes.c_int(), ctypes.c_int()
    gpu, found = ctypes.c_void_p(), set()
    nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
    for index in range(count.value):
        # A batch system denies a job the GPUs of other jobs.
        if nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(gpu)):
            continue
        if not nvml.nvmlDeviceGetCudaComputeCapability(gpu, *map(ctypes.byref, (major, minor))):
            found.add(10 * major.value + minor.value)
    nvml.nvmlShutdown()
    return sorted(found)


def find_nvcc() -> Path | None:
    """The nvcc that CUDACXX or CUDA_HOME names, or else the one on PATH or in /usr/local/cuda."""
    home = os.environ.get("CUDA_HOME")
    for name in (os.environ.get("CUDACXX"), home and f"{home}/bin/nvcc", "nvcc"):
        if name and (found := shutil.which(name)):
            return Path(found)
    usual = Path("/usr/local/cuda/bin/nvcc")
    return usual if usual.exists() else None


def system_toolkit() -> Toolkit | None:
    """The machine's toolkit, if it is new enough and has cuBLAS and cuRAND."""
    nvcc = find_nvcc()
    if not nvcc:
        return None
    # nvcc knows where its headers are, even behind a wrapper script.
    plan = capture("sh", "-c", '"$0" --dryrun -E -x cu /dev/null 2>&1', nvcc)
    version = re.search(r"__CUDACC_VER_MAJOR__=(\d+)", plan)
    folders = [
        *map(Path, re.findall(r'"-I([^"]+)"', plan)),
        *Path("/usr/include").glob("*-linux-*"),
    ]

    def has(header: str) -> bool:
        return any((folder / header).exists() for folder in (*folders, Path("/usr/include")))

    if not (version and int(version[1]) >= OLDEST_CUDA and has("cublas_v2.h") and has("curand.h")):
        return None
    architectures = re.findall(r"compute_(\d+)", capture(nvcc, "--list-gpu-arch"))
    return Toolkit(nvcc, int(version[1]), has("cudnn.h"), tuple(map(int, architectures)))


def toolkit_from_wheels(folder: Path) -> Path:
    """Link the installed wheels into the layout that nvcc and CMake expect, and return its nvcc."""
    wheels = [_installed_wheel(name) for name in WHEEL_FOLDERS]
    links = {"nvvm": wheels[0] / "nvvm"}
    links |= {f"bin/{tool.name}": tool for tool in wheels[0].glob("bin/*")}
    for wheel in wheels:
        links |= {f"include/{header.name}": header for header in wheel.glob("include/*")}
        for library in wheel.glob("lib/lib*"):
            links[f"lib64/{library.name}"] = library
            links[f"lib64/{re.sub(r'[.]so[.].*', '.so', library.name)}"] = library
    shutil.rmtree(folder, ignore_errors=True)
    for name, target in links.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(target)
    return folder / "bin/nvcc"


def _installed_wheel(name: str) -> Path:
    for packages in sys.path:
        if (wheel := Path(packages, "nvidia", name)).is_dir():
            return wheel.resolve()
    raise SetupError(
        f"a CUDA build needs a toolkit or NVIDIA's wheels, and nvidia/{name} is not installed. "
        "Install the packages of the extras 'cuda' and 'nvcc' in pyproject.toml."
    )

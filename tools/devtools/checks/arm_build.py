"""Cross-compiles the kernel library for aarch64, with the driver of tests/arm/."""

import platform
import shutil
from pathlib import Path

from devtools.progress import run_logged
from devtools.project import Project

PACKAGES = ["g++-aarch64-linux-gnu", "mmdebstrap", "qemu-user"]


def build(project: Project) -> list[str]:
    """Return the command that runs the driver."""
    folder = project.build / "arm"
    folder.mkdir(exist_ok=True)
    root = _libraries(folder)
    defines = {
        "SYSTEM_NAME": "Linux",
        "SYSTEM_PROCESSOR": "aarch64",
        "CXX_COMPILER": "aarch64-linux-gnu-g++",
        "CXX_COMPILER_LAUNCHER": "ccache",
        "BUILD_TYPE": "Release",
        "PREFIX_PATH": root / "usr",
    }
    configure: list[str | Path] = ["cmake", "-GNinja", "-S", project.root / "tests/arm"]
    configure += ["-B", folder, *(f"-DCMAKE_{name}={value}" for name, value in defines.items())]
    run_logged("Configuring for aarch64", configure, folder / "configure.log")
    run_logged("Building the kernels for aarch64", ["ninja", "-C", folder], folder / "build.log")
    return ["qemu-aarch64", "-L", str(root), str(folder / "driver")]


def _libraries(folder: Path) -> Path:
    """Unpack the arm64 packages of this system's release, which leaves its own apt as it is."""
    root, unfinished = folder / "root", folder / "unfinished"
    if not root.exists():
        shutil.rmtree(unfinished, ignore_errors=True)
        release = platform.freedesktop_os_release()["VERSION_CODENAME"]
        command: list[str | Path] = ["mmdebstrap", "--variant=extract", "--mode=chrootless"]
        command += ["--architectures=arm64", "--include=libhwy-dev,libdnnl-dev", release]
        run_logged("Fetching libraries for aarch64", [*command, unfinished], folder / "fetch.log")
        unfinished.rename(root)
    return root

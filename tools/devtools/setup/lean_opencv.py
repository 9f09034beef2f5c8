"""Builds the three OpenCV modules that Caffe uses, for the wheel and the images.

Debian's image codecs load GDAL and over a hundred other libraries, some under the GPL.
conda-forge's bring 100 MB of video encoders and the like.
"""

import os
from pathlib import Path

from devtools.debian_source import Pin
from devtools.progress import run_logged
from devtools.project import capture

_FILE = "opencv_4.6.0+dfsg.orig.tar.xz"
_LAUNCHPAD = "https://launchpad.net/ubuntu/+archive/primary/+sourcefiles"
_PIN = Pin(
    "opencv",
    "bookworm",
    _FILE,
    "40a59ba7e5c18a43652de0a08733c9843a39bba619b1f3e26a5fac4a6f041423",
    homes=(
        f"https://archive.debian.org/debian/pool/main/o/opencv/{_FILE}",
        "https://snapshot.debian.org/file/b800b54c391e07dc22cfeee9512e6b3047ee9658",
        f"{_LAUNCHPAD}/opencv/4.6.0+dfsg-13.1ubuntu1/{_FILE}",  # Of Ubuntu 24.04.
    ),
)
_LEFT_OUT = "ADE EIGEN IPP ITT JASPER LAPACK OPENCL OPENEXR OPENJPEG PROTOBUF QUIRC VA VA_INTEL"
_DEFINES = (
    "BUILD_LIST=core,imgproc,imgcodecs",
    "BUILD_JAVA=OFF",
    "BUILD_PERF_TESTS=OFF",
    "BUILD_TESTS=OFF",
    "BUILD_opencv_apps=OFF",
    "CMAKE_BUILD_TYPE=Release",
    "CMAKE_CXX_COMPILER_LAUNCHER=ccache",
    "CMAKE_CXX_FLAGS_RELEASE=-O2",
    "CMAKE_INSTALL_LIBDIR=lib",
    "CPU_DISPATCH=",
    *(f"WITH_{name}=OFF" for name in _LEFT_OUT.split()),
)


def install(folder: Path) -> Path:
    """Return the prefix, which also holds OpenCV's LICENSE."""
    source, build, prefix = folder / "source", folder / "build", folder / "installed"
    if (prefix / "LICENSE").exists():
        return prefix
    source.mkdir(parents=True, exist_ok=True)
    tarball = _PIN.fetch(os.environ.get("OPENCV_SOURCE", ""))
    capture("tar", "--no-same-owner", "--strip-components=1", "-xf", tarball, "-C", source)
    defines = (f"-D{define}" for define in (*_DEFINES, f"CMAKE_INSTALL_PREFIX={prefix}"))
    configure: list[str | Path] = ["cmake", "-GNinja", "-S", source, "-B", build, *defines]
    run_logged("Configuring OpenCV", configure, folder / "configure.log")
    run_logged("Building OpenCV", ["ninja", "-C", build, "install/strip"], folder / "build.log")
    (prefix / "LICENSE").write_bytes((source / "LICENSE").read_bytes())
    return prefix

"""`scripts/gpu-pack`: a small CUDA build with its tests, for a GPU host that has no network."""

import argparse
import json
import os
import platform
import re
import shutil
import sys
import tempfile
import tomllib
from pathlib import Path

from devtools.progress import run_logged
from devtools.project import Project, SetupError, announce, capture
from devtools.setup.bootstrap import ensure_environment, pip_settings
from devtools.setup.variants import Variant

LIMIT_BYTES = 60 * 10**6
# Too large to carry, and found wherever PyTorch is in use.
HOST_PACKAGES = ("matplotlib", "numpy", "pillow", "scikit-image", "scipy", "tifffile")
# The host's own glibc and C++ library. A copy would not suit its loader or its other packages.
_HOST_LIBRARIES = re.compile(r"lib(c|m|mvec|dl|pthread|resolv|rt|gcc_s|stdc\+\+)\.so")
_LAYER_TESTS = "convolution_layer,deconvolution_layer,inner_product_layer,pooling_layer"


def _variant(architecture: str) -> Variant:
    name = f"pack-{sys.version_info.major}.{sys.version_info.minor}"
    # OpenCV's image codecs alone would bring several times the limit.
    defines = ("CPU_ONLY=OFF", "USE_OPENCV=OFF", f"CMAKE_CUDA_ARCHITECTURES={architecture}-real")
    tests = f"BUILD_only_tests={_LAYER_TESTS}"
    return Variant(name, f".venv-{name}", (*defines, tests), ("cuda", "nvcc"))


def _add_packages(project: Project, variant: Variant, tools: Path, site: Path) -> None:
    pip: list[str | Path] = [tools / "python", "-m", "pip", "install", "--no-compile", "-t", site]
    ours = [*pip_settings(project, variant), str(project.root)]
    run_logged("Building Caffe", [*pip, *ours], project.build / f"{variant.name}.log")
    needed = tomllib.loads((project.root / "pyproject.toml").read_text())["project"]["dependencies"]
    small = [name for name in needed if not name.startswith(HOST_PACKAGES)]
    run_logged("Adding packages", [*pip, *small, "hypothesis", "pytest"], project.build / "pip.log")
    shutil.rmtree(site / "bin")  # Its commands name this machine's Python.


def _add_tests(project: Project, variant: Variant, pack: Path) -> None:
    folder = project.build / variant.name
    build: list[str | Path] = ["cmake", "--build", folder, "--target", "test.testbin"]
    run_logged("Building the C++ layer tests", build, folder / "test-build.log")
    capture("strip", folder / "caffe/test/test.testbin", "-o", pack / "site/caffe/layer-tests")
    for name in ("tests", "benchmarks", "tools/devtools"):
        shutil.copytree(project.root / name, pack / name, ignore=shutil.ignore_patterns("*.pyc"))
    shutil.copy(project.root / "pyproject.toml", pack)
    shutil.copy(Path(__file__).with_name("gpu_pack_runner.py"), pack / "__main__.py")


def _add_libraries(pack: Path) -> None:
    (pack / "lib").mkdir()
    listed = capture("ldd", *(pack / "site/caffe").glob("*.so"))
    for name, path in dict(re.findall(r"(\S+) => (/\S+)", listed)).items():
        is_nvidias = name.startswith(("libcu", "libnccl", "libnvrtc")) and not name.startswith(
            "libcurl"
        )
        if not (is_nvidias or _HOST_LIBRARIES.match(name) or Path(path).is_relative_to(pack)):
            shutil.copy(path, pack / "lib" / name)


def pack(architecture: str, out: Path) -> None:
    project, variant = Project(), _variant(architecture)
    tools = ensure_environment((), variant, build=False)
    with tempfile.TemporaryDirectory(dir=project.build) as scratch:
        folder = Path(scratch, "rankcaffe-gpu")
        _add_packages(project, variant, tools, folder / "site")
        _add_tests(project, variant, folder)
        _add_libraries(folder)
        needs = {"python": sys.version_info[:2], "glibc": platform.libc_ver()[1]}
        (folder / "needs.json").write_text(json.dumps(needs | {"packages": HOST_PACKAGES}))
        announce("Compressing")
        out.parent.mkdir(parents=True, exist_ok=True)
        capture("tar", "--create", "--auto-compress", "--file", out, "-C", scratch, folder.name)
    size = out.stat().st_size
    if size >= LIMIT_BYTES:
        raise SetupError(f"{out} has {size / 1e6:.1f} MB; the limit is {LIMIT_BYTES / 1e6:.0f} MB")
    print(f"{out}: {size / 1e6:.1f} MB\nOn the host: tar xf {out.name} && python3 {folder.name}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/gpu-pack", description="Pack a CUDA build.")
    parser.add_argument("--arch", type=int, default=90, help="compute capability (default: 90)")
    parser.add_argument("--python", default="python3.12", help="a Python of the host's version")
    parser.add_argument("--out", type=Path, default=Project().root / "dist/rankcaffe-gpu.tar.gz")
    options = parser.parse_args()
    if not shutil.which(options.python):
        raise SetupError(f"{options.python} is not installed: name one with --python")
    python = capture(options.python, "-c", "import sys; print(sys.executable)").strip()
    if not Path(python).samefile(sys.executable):
        os.execv(python, [python, *sys.argv])
    pack(str(options.arch), options.out)

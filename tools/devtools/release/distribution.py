"""`scripts/dist`: the sdist, and a CPU wheel that carries its libraries and their licences."""

import argparse
import json
import os
import platform
import re
import sys
import tempfile
from pathlib import Path

from devtools.progress import run_logged
from devtools.project import Project, SetupError, capture
from devtools.release import private_cxx
from devtools.setup import conda_packages, lean_opencv
from devtools.setup.bootstrap import ensure_environment, pip_settings
from devtools.setup.variants import Variant

PROJECT = Project()
_PLATFORM = f"manylinux_2_28_{platform.machine()}"  # The sysroot of environment.yml.
_NEW_LIBGCC = re.compile(rb"\0GCC_([89]|\d\d)\.")  # As for Highway's 16-bit floats.
_AUDITWHEEL_HASH = re.compile(r"-[0-9a-f]{8}(?=\.)")


def _stage_libraries(package: Path, folder: Path, prefixes: list[Path]) -> dict[str, Path]:
    """Copy what the package loads from `prefixes`, and move it all to a private libstdc++.

    Return the original of each copy.
    """
    modules = sorted(package.glob("*.so"))
    search = os.pathsep.join(str(prefix / "lib") for prefix in prefixes)
    loaded = capture("env", f"LD_LIBRARY_PATH={search}", "ldd", *modules)
    originals = {}
    folder.mkdir()
    for name, path in sorted(set(re.findall(r"(\S+) => (/.+) \(", loaded))):
        original = Path(path).resolve()
        if any(original.is_relative_to(prefix.resolve()) for prefix in prefixes):
            copy = folder / private_cxx.PRIVATE_NAMES.get(name, name)
            capture("strip", "--strip-unneeded", "-o", copy, original)
            originals[copy.name] = original
    for library in (*folder.iterdir(), *modules):
        private_cxx.convert(library, private_cxx.CXX)
        # The others keep the system's libgcc, so that one unwinder throws every exception.
        if _NEW_LIBGCC.search(library.read_bytes()):
            private_cxx.convert(library, private_cxx.GCC)
        capture("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN", library)
    return originals


def _licences(prefix: Path) -> dict[Path, tuple[str, list[Path]]]:
    """For each file of a conda environment, its package and that package's licence files."""
    owners: dict[Path, tuple[str, list[Path]]] = {}
    for file in prefix.glob("conda-meta/*.json"):
        record = json.loads(file.read_text())
        texts = [*Path(record["extracted_package_dir"], "info/licenses").rglob("*")]
        texts += [prefix / name for name in record["files"] if name.startswith("share/licenses/")]
        owner = f"{record['name']}-{record['version']}", [text for text in texts if text.is_file()]
        owners |= dict.fromkeys((prefix / name for name in record["files"]), owner)
    return owners


def _add_licences(unpacked: Path, originals: dict[str, Path], prefix: Path, opencv: Path) -> None:
    (metadata,) = unpacked.glob("*.dist-info")
    folder = metadata / "licenses/bundled"
    folder.mkdir()
    owners = _licences(prefix.resolve())
    owners |= dict.fromkeys(opencv.resolve().glob("lib/*"), ("opencv", [opencv / "LICENSE"]))
    index = []
    for library in sorted(unpacked.glob("*.libs/*")):
        package, texts = owners[originals[_AUDITWHEEL_HASH.sub("", library.name)]]
        if not texts:
            raise SetupError(f"conda's package cache holds no licence of {package}")
        (folder / f"{package}.txt").write_bytes(b"\n\n".join(map(Path.read_bytes, sorted(texts))))
        index.append(f"{library.name}: {package}.txt\n")
    (folder / "INDEX.txt").write_text("".join(index))


def _require_protobuf(unpacked: Path) -> None:
    """What a new protoc writes refuses to load on an older runtime, so pip must know."""
    messages = (unpacked / "caffe/proto/caffe_pb2.py").read_text()
    (version,) = re.findall(r"Protobuf Python Version: ([\d.]+)", messages)
    (metadata,) = unpacked.glob("*.dist-info/METADATA")
    metadata.write_text(
        re.sub(r"(?<=Requires-Dist: protobuf>=)[\d.]+", version, metadata.read_text())
    )


def _unpack(wheels: Path) -> Path:
    capture("wheel", "unpack", "--dest", wheels, *wheels.glob("*.whl"))
    (unpacked,) = wheels.glob("*/")
    return unpacked


def _wheel(scratch: Path, out: Path) -> None:
    conda = conda_packages.Environment(PROJECT, "{}.{}".format(*sys.version_info))
    conda.ensure("the wheel is built on conda-forge's glibc 2.28")
    opencv = PROJECT.build / f"opencv-{conda.digest[:8]}"
    defines = ("CPU_ONLY=ON", f"OpenCV_ROOT={opencv / 'installed'}")
    variant = Variant("wheel", ".venv-wheel", defines)
    tools = ensure_environment(("dist",), variant, build=False, conda=conda)
    os.environ["PATH"] = f"{tools}{os.pathsep}{os.environ['PATH']}"
    opencv = lean_opencv.install(opencv)

    log = PROJECT.build / "wheel.log"
    pip: list[str | Path] = ["pip", "wheel", "--wheel-dir", scratch / "plain"]
    run_logged("Building Caffe", [*pip, *pip_settings(PROJECT, variant), PROJECT.root], log)
    plain = _unpack(scratch / "plain")
    originals = _stage_libraries(plain / "caffe", scratch / "libraries", [opencv, conda.prefix])
    _require_protobuf(plain)
    capture("wheel", "pack", "--dest-dir", scratch, plain)

    repair: list[str | Path] = ["env", f"LD_LIBRARY_PATH={scratch / 'libraries'}", "auditwheel"]
    repair += ["repair", f"--plat={_PLATFORM}", "--only-plat", "-w", scratch / "repaired"]
    run_logged("Bundling libraries", [*repair, *scratch.glob("*.whl")], log)
    repaired = _unpack(scratch / "repaired")
    _add_licences(repaired, originals, conda.prefix, opencv)
    capture("wheel", "pack", "--dest-dir", out, repaired)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/dist", description="Make files to install from.")
    parser.add_argument("--only", choices=("sdist", "wheel"), help="default: both")
    parser.add_argument("--out", type=Path, default=PROJECT.root / "dist")
    options = parser.parse_args()
    PROJECT.build.mkdir(exist_ok=True)
    options.out.mkdir(parents=True, exist_ok=True)
    if options.only != "wheel":
        tools = ensure_environment(("dist",), build=False)
        build: list[str | Path] = [tools / "pyproject-build", "--sdist", "--no-isolation"]
        build += ["--outdir", options.out, PROJECT.root]
        run_logged("Making the sdist", build, PROJECT.build / "sdist.log")
    if options.only != "sdist":
        with tempfile.TemporaryDirectory(dir=PROJECT.build) as scratch:
            _wheel(Path(scratch).resolve(), options.out)
    for file in sorted(options.out.glob("rankcaffe-[0-9]*")):
        print(f"{file}: {file.stat().st_size / 1e6:.1f} MB")

"""`scripts/dist`: the sdist, and a CPU wheel that carries its libraries and their licences."""

import argparse
import os
import re
import shutil
import tempfile
from pathlib import Path

from devtools.progress import run_logged
from devtools.project import Project, SetupError, capture
from devtools.setup import lean_opencv
from devtools.setup.bootstrap import ensure_environment, pip_settings
from devtools.setup.variants import Variant

PROJECT = Project()
_AUDITWHEEL_HASH = re.compile(r"-[0-9a-f]{8}(?=\.)")


def _licence_of(library: Path, opencv: Path) -> tuple[str, Path]:
    """The package that a library comes from, and its licence."""
    if library.is_relative_to(opencv):
        return "opencv", opencv / "LICENSE"
    # dpkg knows a file under /lib or under /usr/lib, but not both.
    owner = capture("dpkg", "--search", f"*{str(library).removeprefix('/usr')}").partition(":")[0]
    return owner, Path("/usr/share/doc", owner, "copyright")


def _add_licences(unpacked: Path, originals: dict[str, Path], opencv: Path) -> None:
    (metadata,) = unpacked.glob("*.dist-info")
    folder = metadata / "licenses/bundled"
    # Debian's copyright files refer to these for the full texts.
    shutil.copytree("/usr/share/common-licenses", folder / "common-licenses")
    index = []
    for library in sorted(unpacked.glob("*.libs/*")):
        package, licence = _licence_of(originals[_AUDITWHEEL_HASH.sub("", library.name)], opencv)
        shutil.copyfile(licence, folder / f"{package}.txt")
        index.append(f"{library.name}: {package}.txt\n")
    (folder / "INDEX.txt").write_text("".join(index))


def _wheel(tools: Path, scratch: Path, out: Path) -> None:
    opencv = lean_opencv.install(PROJECT.build / "opencv")
    variant = Variant("wheel", "", ("CPU_ONLY=ON", f"OpenCV_ROOT={opencv}"))
    log = PROJECT.build / "wheel.log"
    pip: list[str | Path] = [tools / "pip", "wheel", "--wheel-dir", scratch]
    run_logged("Building Caffe", [*pip, *pip_settings(PROJECT, variant), PROJECT.root], log)
    (plain,) = scratch.glob("*.whl")
    search = [f"LD_LIBRARY_PATH={opencv / 'lib'}", f"PATH={tools}{os.pathsep}{os.environ['PATH']}"]
    repair: list[str | Path] = ["auditwheel", "repair", "-w", scratch / "repaired", plain]
    run_logged("Bundling libraries", ["env", *search, *repair], log)
    capture(tools / "wheel", "unpack", "--dest", scratch / "files", *scratch.glob("repaired/*"))
    (unpacked,) = scratch.glob("files/*")
    loaded = capture("env", *search, "ldd", PROJECT.build / "wheel/caffe/lib/libcaffe.so")
    paths = (Path(path).resolve() for path in re.findall(r"=> (/.+) \(", loaded))
    _add_licences(unpacked, {path.name: path for path in paths}, opencv)
    capture(tools / "wheel", "pack", "--dest-dir", out, unpacked)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/dist", description="Make files to install from.")
    parser.add_argument("--only", choices=("sdist", "wheel"), help="default: both")
    parser.add_argument("--out", type=Path, default=PROJECT.root / "dist")
    options = parser.parse_args()
    if options.only != "sdist" and not shutil.which("dpkg"):
        raise SetupError("the wheel takes its libraries' licences from dpkg, which is not here")
    tools = ensure_environment(("dist",), build=False)
    options.out.mkdir(parents=True, exist_ok=True)
    if options.only != "wheel":
        build: list[str | Path] = [tools / "pyproject-build", "--sdist", "--no-isolation"]
        build += ["--outdir", options.out, PROJECT.root]
        run_logged("Making the sdist", build, PROJECT.build / "sdist.log")
    if options.only != "sdist":
        with tempfile.TemporaryDirectory(dir=PROJECT.build) as scratch:
            _wheel(tools, Path(scratch), options.out)
    for file in sorted(options.out.glob("rankcaffe-[0-9]*")):
        print(f"{file}: {file.stat().st_size / 1e6:.1f} MB")

"""All set-up for a checkout: packages, environment, patched tree and build, each only if stale."""

import fcntl
import hashlib
import os
import shutil
import sys
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from devtools.progress import run_logged
from devtools.project import Project, announce, capture
from devtools.series.build_tree import BuildTree
from devtools.setup import conda_packages, debian_packages
from devtools.setup.launch import wanted_libraries
from devtools.setup.variants import Variant, default_variant

_DEBIAN_STAMP = "rankcaffe-debian-packages.txt"
_WHEELS_STAMP = "rankcaffe-requirements.txt"
_BUILD_STAMP = "rankcaffe-build.txt"


def ensure_environment(
    extras: Iterable[str] = (),
    variant: Variant | None = None,
    build: bool = True,
    conda: conda_packages.Environment | None = None,
) -> Path:
    """Bring the environment up to date, and return its `bin` folder.

    With `conda`, which must exist, the compiler and the libraries come from there.
    """
    project, variant = Project(), variant or default_variant()
    venv = project.root / variant.venv
    project.build.mkdir(exist_ok=True)
    with _locked(project.build / "setup.lock"):
        conda = conda or _provide_libraries(project, venv)
        if conda:
            conda.activate()
        _make_venv(project, venv, conda)
        _forget_other_libraries(project, variant, conda)
        _install_requirements(project, venv, [*variant.extras, *extras])
        if build:
            _build(project, venv, variant)
    return venv / "bin"


def run_module(name: str, arguments: Iterable[str] = (), extras: Iterable[str] = ()) -> NoReturn:
    """Become `python -m name` in the environment, at the root of the checkout."""
    python, root = str(ensure_environment(extras) / "python"), Project().root
    os.chdir(root)
    folders = [str(root / name) for name in ("tools", "tests")]  # The second holds `support`.
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(folders)}
    os.execve(python, [python, "-m", name, *arguments], variables)


def pip_settings(project: Project, variant: Variant) -> list[str]:
    """Make pip build in the variant's kept folder, with the environment's own build tools."""
    settings = [f"cmake.define.{define}" for define in variant.cmake_defines]
    settings.append(f"build-dir={project.build / variant.name}")
    options = (f"--config-settings={setting}" for setting in settings)
    return ["--verbose", "--no-deps", "--no-build-isolation", *options]


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _read_stamp(stamp: Path) -> list[str]:
    return stamp.read_text().splitlines() if stamp.exists() else []


def _is_on_conda(project: Project, venv: Path) -> bool:
    return (venv / "bin/python").resolve().is_relative_to((project.root / ".conda").resolve())


def _provide_libraries(project: Project, venv: Path) -> conda_packages.Environment | None:
    """Install the system's packages, or else return conda-forge's. A venv keeps its choice."""
    wanted = wanted_libraries()
    if wanted == "system":
        return None
    conda = conda_packages.Environment(project)
    if wanted or _is_on_conda(project, venv):
        conda.ensure("RANKCAFFE_LIBRARIES is conda" if wanted else f"{venv.name} uses them")
        return conda
    packages, stamp = debian_packages.required_packages(project), venv / _DEBIAN_STAMP
    if _read_stamp(stamp) == packages:
        return None
    try:
        debian_packages.install(packages)
    except debian_packages.Unavailable as error:
        if not (venv / _BUILD_STAMP).exists():
            conda.ensure(error.reason, f"Or {error.remedy}")
            return conda
        announce(f"Keeping the system's libraries, which {venv.name} was built on, though {error}")
    venv.mkdir(exist_ok=True)
    stamp.write_text("\n".join(packages))
    return None


def _make_venv(project: Project, venv: Path, conda: conda_packages.Environment | None) -> None:
    python = venv / "bin/python"
    if conda:
        is_on_other = python.resolve() != conda.python.resolve()
    else:
        is_on_other = _is_on_conda(project, venv)
    if python.is_symlink() and is_on_other:
        announce(f"Making {venv.name} anew, on another Python")
        shutil.rmtree(venv)
    if not (venv / _WHEELS_STAMP).exists():
        capture(conda.python if conda else sys.executable, "-m", "venv", venv)
    if conda:
        _load_cxx_first(venv, conda)


def _load_cxx_first(venv: Path, conda: conda_packages.Environment) -> None:
    """PyTorch would load the system's libstdc++, which is too old for what conda-forge builds."""
    line = f"import ctypes; ctypes.CDLL({str(conda.prefix / 'lib/libstdc++.so.6')!a})\n"
    for packages in venv.glob("lib/*/site-packages"):
        file = packages / "rankcaffe-libstdcxx.pth"
        if _read_stamp(file) != line.splitlines():
            file.write_text(line)


def _forget_other_libraries(
    project: Project, variant: Variant, conda: conda_packages.Environment | None
) -> None:
    """CMake keeps the compiler and the libraries that it found first."""
    folder = project.build / variant.name
    stamp = folder / "conda-environment.txt"
    if _read_stamp(stamp) == ([conda.digest] if conda else []):
        return
    shutil.rmtree(folder, ignore_errors=True)
    (project.root / variant.venv / _BUILD_STAMP).unlink(missing_ok=True)
    if conda:
        folder.mkdir()
        stamp.write_text(conda.digest)


def _install_requirements(project: Project, venv: Path, extras: list[str]) -> None:
    config = tomllib.loads((project.root / "pyproject.toml").read_text())
    wheels = [*config["build-system"]["requires"], *config["project"]["dependencies"]]
    for extra in extras:
        wheels += config["project"]["optional-dependencies"][extra]
    alone = config["tool"]["devtools"]["without-dependencies"]
    bare = [name for extra in extras for name in alone.get(extra, [])]
    stamp = venv / _WHEELS_STAMP
    installed = set(_read_stamp(stamp))
    wanted = {*wheels, *bare}
    if wanted <= installed:
        return
    pip: list[str | Path] = [venv / "bin/python", "-m", "pip", "install"]
    for arguments in (wheels, ["--no-deps", *bare]) if bare else (wheels,):
        run_logged("Installing Python packages", [*pip, *arguments], project.build / "pip.log")
    stamp.write_text("\n".join(sorted(installed | wanted)))


def _build(project: Project, venv: Path, variant: Variant) -> None:
    stamp = venv / _BUILD_STAMP
    if _read_stamp(stamp) == [_fingerprint(project, variant)]:
        return
    BuildTree(project).apply()
    fingerprint = _fingerprint(project, variant)  # Taken first: an edit during the build counts.
    stamp.unlink(missing_ok=True)
    pip: list[str | Path] = [venv / "bin/python", "-m", "pip", "install"]
    command = [*pip, *pip_settings(project, variant), "--editable", project.root]
    command.append("--config-settings=install.strip=false")  # For profilers and sanitizers.
    run_logged(f"Building Caffe ({variant.name})", command, project.build / f"{variant.name}.log")
    stamp.write_text(fingerprint)


def _fingerprint(project: Project, variant: Variant) -> str:
    """Changes whenever an input of the build does. Reads no file, so that it is quick."""
    paths = [project.root / "CMakeLists.txt", project.root / "pyproject.toml"]
    paths += [Path(__file__).with_name(name) for name in ("stubs.py", "refinements.pyi")]
    for top in (project.patches, project.sources, project.tree):
        for folder, subfolders, names in os.walk(top):
            subfolders[:] = sorted(set(subfolders) - {".git", "__pycache__"})
            paths += [Path(folder, name) for name in sorted(names)]
    facts = [(path, path.lstat().st_mtime_ns) for path in paths]
    # An editable install knows the modules that existed when it was made.
    modules = sorted((project.root / "tools/rankcaffe").rglob("*.py"))
    inputs = (variant, os.environ.get("CAFFE_SOURCE"), facts, modules)
    return hashlib.sha256(repr(inputs).encode()).hexdigest()

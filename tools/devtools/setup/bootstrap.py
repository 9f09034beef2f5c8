"""All set-up for a checkout: packages, environment, patched tree and build, each only if stale."""

import fcntl
import hashlib
import os
import sys
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from devtools.progress import run_logged
from devtools.project import Project, SetupError, capture
from devtools.series.build_tree import BuildTree
from devtools.setup import debian_packages
from devtools.setup.variants import Variant, default_variant


def ensure_environment(
    extras: Iterable[str] = (), variant: Variant | None = None, build: bool = True
) -> Path:
    """Bring the environment up to date, and return its `bin` folder."""
    if sys.version_info < (3, 11):  # noqa: UP036  (any Python may start a script)
        raise SetupError("rankcaffe needs Python 3.11 or later")
    project, variant = Project(), variant or default_variant()
    venv = project.root / variant.venv
    project.build.mkdir(exist_ok=True)
    with _locked(project.build / "setup.lock"):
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


def _install_requirements(project: Project, venv: Path, extras: list[str]) -> None:
    config = tomllib.loads((project.root / "pyproject.toml").read_text())
    wheels = [*config["build-system"]["requires"], *config["project"]["dependencies"]]
    for extra in extras:
        wheels += config["project"]["optional-dependencies"][extra]
    alone = config["tool"]["devtools"]["without-dependencies"]
    bare = [name for extra in extras for name in alone.get(extra, [])]
    packages = debian_packages.required_packages(project)
    stamp = venv / "rankcaffe-requirements.txt"
    installed = set(_read_stamp(stamp))
    wanted = {*wheels, *bare, *(f"deb:{name}" for name in packages)}
    if wanted <= installed:
        return
    debian_packages.install(packages)
    if not installed:
        capture(sys.executable, "-m", "venv", venv)
    pip: list[str | Path] = [venv / "bin/python", "-m", "pip", "install"]
    for arguments in (wheels, ["--no-deps", *bare]) if bare else (wheels,):
        run_logged("Installing Python packages", [*pip, *arguments], project.build / "pip.log")
    stamp.write_text("\n".join(sorted(installed | wanted)))


def _build(project: Project, venv: Path, variant: Variant) -> None:
    stamp = venv / "rankcaffe-build.txt"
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

"""What pyproject.toml, CMakeLists.txt and the Dockerfile call."""

import sys
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path

from devtools.project import Project, run_script
from devtools.series import upstream
from devtools.series.build_tree import BuildTree
from devtools.setup import debian_packages, lean_opencv, stubs
from devtools.setup.cuda_toolkit import toolkit_from_wheels
from devtools.setup.variants import default_variant


def _packages_of(extras: Iterable[str]) -> list[str]:
    config = tomllib.loads((Project().root / "pyproject.toml").read_text())
    return [name for extra in extras for name in config["project"]["optional-dependencies"][extra]]


def get_requires_for_dynamic_metadata(settings: Mapping[str, object]) -> list[str]:
    return _packages_of(default_variant().extras)


def dynamic_metadata(
    settings: Mapping[str, object], project: Mapping[str, object]
) -> dict[str, list[str]]:
    return {"dependencies": _packages_of(set(default_variant().extras) - {"nvcc"})}


def dynamic_wheel(settings: Mapping[str, object]) -> dict[str, bool]:
    return {"dependencies": True}


def main() -> None:
    match sys.argv[1:]:
        case ["bundle"]:
            upstream.bundle(Project())
        case ["patch"]:
            # pip shows this if the build fails. The libraries may also come from elsewhere.
            if not any(Path(sys.base_prefix).glob("conda-meta/gxx-*")):
                debian_packages.report_missing(debian_packages.required_packages(Project()))
            BuildTree(Project()).apply()
        case ["defines"]:
            print(*default_variant().cmake_defines, sep="\n")
        case ["opencv", folder]:
            lean_opencv.install(Path(folder))
        case ["toolkit", folder]:
            print(toolkit_from_wheels(Path(folder)))
        case ["stubs", bindings, protoc, folder]:
            stubs.write(Project(), Path(bindings), protoc, Path(folder))
        case _:
            sys.exit(f"build_hooks has no hook {' '.join(sys.argv[1:])}")


if __name__ == "__main__":
    run_script(main)

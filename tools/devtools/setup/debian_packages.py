"""Installs the Debian packages that the build needs, or says which are missing."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable

from devtools.project import Project, SetupError, announce, capture

_APT_INSTALL = ("apt-get", "install", "--yes", "--no-install-recommends")


def required_packages(project: Project) -> list[str]:
    lines = (project.root / "debian-packages.txt").read_text().splitlines()
    packages = [name for line in lines for name in line.partition("#")[0].split()]
    if sys.base_prefix == "/usr":  # Debian splits its own Python.
        packages += [f"python3.{sys.version_info.minor}-{part}" for part in ("dev", "venv")]
    return packages


def _missing(packages: Iterable[str]) -> list[str]:
    if not (shutil.which("dpkg-query") and shutil.which("apt-get")):
        announce(f"No apt here. The build needs the equivalents of: {' '.join(packages)}")
        return []
    listed = capture("dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package}\n")
    return [name for name in packages if f"installed {name}" not in listed.splitlines()]


def _advice(missing: list[str]) -> str:
    return f"Debian packages are missing. As root, run:\n  {' '.join([*_APT_INSTALL, *missing])}"


def report_missing(packages: Iterable[str]) -> None:
    if missing := _missing(packages):
        announce(_advice(missing))


def install(packages: Iterable[str]) -> None:
    missing = _missing(packages)
    if not missing:
        return
    command, advice = [*_APT_INSTALL, *missing], _advice(missing)
    as_root = ["env", "DEBIAN_FRONTEND=noninteractive"]
    if os.geteuid() != 0:
        if not (shutil.which("sudo") and sys.stdin.isatty()):
            raise SetupError(advice)
        as_root.insert(0, "sudo")
    announce(f"Installing {len(missing)} Debian packages")
    # One unreachable third-party list fails the update, but need not stop the install.
    subprocess.run([*as_root, "apt-get", "update", "-qq"], stdout=sys.stderr, check=False)
    if subprocess.run([*as_root, *command, "-qq"], stdout=sys.stderr, check=False).returncode:
        raise SetupError(advice)

"""Installs the Debian packages that the build needs, or says why it cannot."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable

from devtools.project import Project, SetupError, announce, capture

_APT_INSTALL = ("apt-get", "install", "--yes", "--no-install-recommends")
# Debian 12's. Ubuntu 22.04's Highway would end in compiler errors.
_OLDEST = {"libhwy-dev": "1.0.3"}
_OPTIONAL = {"dataset-fashion-mnist", "graphviz"}


class Unavailable(SetupError):
    def __init__(self, reason: str, remedy: str) -> None:
        super().__init__(f"{reason}. {remedy[0].upper()}{remedy[1:]}")
        self.reason, self.remedy = reason, remedy


def required_packages(project: Project) -> list[str]:
    lines = (project.root / "debian-packages.txt").read_text().splitlines()
    packages = [name for line in lines for name in line.partition("#")[0].split()]
    if sys.base_prefix == "/usr":  # Debian splits its own Python.
        packages += [f"python3.{sys.version_info.minor}-{part}" for part in ("dev", "venv")]
    return packages


def report_missing(packages: list[str]) -> None:
    try:
        if missing := _missing(packages):
            announce(str(_not_installed(missing)))
    except Unavailable as error:
        announce(str(error))


def install(packages: list[str]) -> None:
    """Raise `Unavailable` unless the build can go on with the system's packages."""
    missing = _missing(packages)
    needed = [name for name in missing if name not in _OPTIONAL]
    if missing and (as_root := _as_root()):
        # One unreachable third-party list fails the update, but need not stop the install.
        subprocess.run([*as_root, "apt-get", "update", "-qq"], stdout=sys.stderr, check=False)
        offered = _offered(missing)
        if unknown := [name for name in needed if name not in offered]:
            raise Unavailable(f"apt has no {', '.join(unknown)}", _by_hand(unknown))
        _check_versions(offered)
        announce(f"Installing {len(offered)} Debian packages")
        command = [*as_root, *_APT_INSTALL, *offered, "-qq"]
        if not subprocess.run(command, stdout=sys.stderr, check=False).returncode:
            return
    if needed:
        raise _not_installed(missing)


def _missing(packages: list[str]) -> list[str]:
    if not (shutil.which("dpkg-query") and shutil.which("apt-get")):
        raise Unavailable("there is no apt here", _by_hand(packages))
    fields = "--showformat=${db:Status-Status} ${Package} ${Version}\n"
    listed = capture("dpkg-query", "--show", fields)
    installed = dict(re.findall(r"^installed (\S+) (\S+)", listed, re.MULTILINE))
    _check_versions({name: installed[name] for name in packages if name in installed})
    return [name for name in packages if name not in installed]


def _offered(packages: list[str]) -> dict[str, str]:
    """The version that apt would install, of those that it has."""
    policy = capture("apt-cache", "policy", *packages, env=os.environ | {"LC_ALL": "C"})
    found = re.findall(r"^(\S+):\n.*\n +Candidate: (\d\S*)", policy, re.MULTILINE)
    return {name: version for name, version in found if name in packages}


def _check_versions(versions: dict[str, str]) -> None:
    for name, oldest in _OLDEST.items():
        version = versions.get(name)
        if version and subprocess.call(["dpkg", "--compare-versions", version, "ge", oldest]):
            reason = f"the system's {name} is {version}, older than {oldest}"
            raise Unavailable(reason, _by_hand([f"{name} {oldest}"]))


def _as_root() -> list[str]:
    """What to put before a command that needs root; nothing if this user cannot be root."""
    quietly = ["env", "DEBIAN_FRONTEND=noninteractive"]
    if os.geteuid() == 0:
        return quietly
    if not (shutil.which("sudo") and sys.stdin.isatty()):
        return []
    announce("Asking sudo, to install Debian packages. RANKCAFFE_LIBRARIES=conda needs no root")
    # Unlike a refused command, a refused validation is not reported to the administrators.
    return [] if subprocess.call(["sudo", "--validate"]) else ["sudo", *quietly]


def _not_installed(missing: list[str]) -> Unavailable:
    command = " ".join([*_APT_INSTALL, *missing])
    return Unavailable("the system's packages are missing", f"have root run:\n  {command}")


def _by_hand(packages: Iterable[str]) -> str:
    return (
        "install the equivalents of these, and set RANKCAFFE_LIBRARIES=system:\n"
        f"  {' '.join(packages)}"
    )

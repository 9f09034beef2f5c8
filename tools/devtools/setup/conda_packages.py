"""Makes the environment of environment.yml in the checkout, which needs no root.

Python 3.6 must be able to run this: see launch.py.
"""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from devtools.project import Project, SetupError, announce

TOOLS = ("micromamba", "mamba", "conda")
_PYTHON = re.compile(r"(?<=- python=)[\d.]+")
# A cluster's modules, or another environment, would mix their libraries into the build.
_FOREIGN_SETTINGS = (
    *("CFLAGS", "CPPFLAGS", "CXXFLAGS", "LDFLAGS", "CMAKE_ARGS"),
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "HDF5_ROOT", "BOOST_ROOT"),
)


def find_tool() -> "str | None":
    # In a shell these are often functions, and a variable names the program.
    for name in (*TOOLS, os.environ.get("MAMBA_EXE"), os.environ.get("CONDA_EXE")):
        found = name and shutil.which(name)
        if found:
            return found
    return None


class Environment:
    def __init__(self, project: Project, python: str = "") -> None:
        """`python` is a version such as 3.13, in place of the one that the file names."""
        text = (project.root / "environment.yml").read_text()
        python = python or _PYTHON.findall(text)[0]
        self._text = _PYTHON.sub(python, text)
        self.digest = hashlib.sha256(self._text.encode()).hexdigest()
        self.prefix = project.root / ".conda" / python
        self.python = self.prefix / "bin/python"
        self._stamp = self.prefix / "rankcaffe-environment.txt"

    def is_current(self) -> bool:
        return self._stamp.exists() and self._stamp.read_text() == self.digest

    def ensure(self, reason: str, other_way: str = "") -> None:
        """Make the environment if it is missing or stale. `reason` says why it is needed."""
        if self.is_current():
            return
        tool = find_tool()
        if not tool:
            ways = [
                "Install micromamba, mamba or conda, which need no root, and run this again.",
                *([other_way] if other_way else []),
            ]
            raise SetupError("\n- ".join([f"{reason}. To go on:", *ways]))
        self.prefix.parent.mkdir(exist_ok=True)
        file = self.prefix.with_name(f"{self.prefix.name}.yml")
        with file.open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self.is_current():
                return
            announce(f"Using conda-forge's packages in {self.prefix}, since {reason}")
            file.write_text(self._text)
            self._create(tool, file)

    def _create(self, tool: str, file: Path) -> None:
        if self.prefix.exists():
            shutil.rmtree(self.prefix)
        command = [tool, "env", "create", "--quiet", f"--prefix={self.prefix}", f"--file={file}"]
        agreed = dict(os.environ, CONDA_ALWAYS_YES="true", MAMBA_ALWAYS_YES="true")
        if subprocess.call(command, env=agreed, stdin=subprocess.DEVNULL, stdout=sys.stderr):
            raise SetupError(f"{tool} could not make {self.prefix}; its reason is above")
        self._stamp.write_text(self.digest)

    def activate(self) -> None:
        """Give its programs to every command that this process starts."""
        for name in _FOREIGN_SETTINGS:
            os.environ.pop(name, None)
        programs = self.prefix / "bin"
        os.environ["PATH"] = f"{programs}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        os.environ.update(CC=str(programs / "gcc"), CXX=str(programs / "g++"))
        os.environ["CMAKE_PREFIX_PATH"] = str(self.prefix)

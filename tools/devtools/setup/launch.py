"""Starts a script, on conda-forge's Python if the machine's own is too old.

This module and those that it imports must run on Python 3.6, which RHEL 8 has. So they quote
their newer annotations, and a script imports the rest inside its `main`.
"""

import os
import sys
from collections.abc import Callable
from typing import NoReturn

from devtools.project import Project, SetupError, run_script
from devtools.setup import conda_packages

OLDEST_PYTHON = (3, 11)


def wanted_libraries() -> str:
    wanted = os.environ.get("RANKCAFFE_LIBRARIES", "").lower()
    if wanted not in ("", "system", "conda"):
        raise SetupError(f"RANKCAFFE_LIBRARIES must be system or conda, not {wanted}")
    return wanted


def launch(main: "Callable[[], int | None]") -> NoReturn:
    run_script(main if sys.version_info >= OLDEST_PYTHON else _restart)


def _restart() -> None:
    reason = "Python {}.{} is older than {}.{}".format(*sys.version_info[:2], *OLDEST_PYTHON)
    if wanted_libraries() == "system":
        raise SetupError(f"{reason}. Use a newer one, or unset RANKCAFFE_LIBRARIES")
    environment = conda_packages.Environment(Project())
    environment.ensure(
        reason, "Or use a newer Python, and have root install the packages of debian-packages.txt."
    )
    variables = dict(os.environ, RANKCAFFE_LIBRARIES="conda")
    for name in ("PYTHONHOME", "PYTHONPATH"):  # They hold the old Python's modules.
        variables.pop(name, None)
    os.execve(environment.python, [str(environment.python), *sys.argv], variables)

"""Where things are in a checkout, and how its commands report failure.

Python 3.6 must be able to import this: see setup/launch.py.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple, NoReturn


class SetupError(Exception):
    """A failure that the user can mend; shown without a traceback."""


class Project(NamedTuple):
    root: Path = Path(__file__).resolve().parents[2]

    @property
    def patches(self) -> Path:
        return self.root / "patches"

    @property
    def sources(self) -> Path:
        return self.root / "caffe_src"

    @property
    def build(self) -> Path:
        return self.root / "build"

    @property
    def tree(self) -> Path:
        return self.build / "caffe"


def announce(step: str) -> None:
    print(f"==> {step}", file=sys.stderr, flush=True)


def capture(
    *command: "str | Path",
    cwd: "Path | None" = None,
    env: "Mapping[str, str] | None" = None,
    stdin: str = "",
) -> str:
    """Return a command's output. Bytes pass unchanged, since patches may hold any."""
    try:
        done = subprocess.run(
            command, cwd=cwd, env=env, input=os.fsencode(stdin), capture_output=True, check=False
        )
    except FileNotFoundError:
        raise SetupError(f"{command[0]} is not installed") from None
    if done.returncode:
        raise SetupError(os.fsdecode(done.stderr or done.stdout).strip())
    return os.fsdecode(done.stdout)


def run_script(main: "Callable[[], int | None]") -> NoReturn:
    try:
        sys.exit(main())
    except SetupError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)

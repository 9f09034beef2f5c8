"""Runs a long command with its output in a log, and only its progress on the screen."""

import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from devtools.project import SetupError, announce

_NINJA_STEP = re.compile(r"\s*\[(\d+)/(\d+)\]")
_FAILURE = re.compile(r"FAILED:|CMake Error|ninja: error|^ERROR:")
_BAR_WIDTH = 40
_LINES_SHOWN = 40


def run_logged(title: str, command: Sequence[str | Path], log: Path) -> None:
    announce(title)
    tenths_shown = 0
    with (
        log.open("w", buffering=1) as file,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
        ) as process,
    ):
        for line in process.stdout or ():
            file.write(line)
            if step := _NINJA_STEP.match(line):
                done, total = int(step[1]), int(step[2])
                bar = f"    [{'#' * (_BAR_WIDTH * done // total):{_BAR_WIDTH}}] {done}/{total}"
                if sys.stderr.isatty():
                    print(bar, end="\n" if done == total else "\r", file=sys.stderr)
                elif total > _BAR_WIDTH and 10 * done // total > tenths_shown:
                    tenths_shown = 10 * done // total
                    print(bar, file=sys.stderr)
    if process.returncode:
        lines = log.read_text().splitlines()
        failures = (row for row, line in enumerate(lines) if _FAILURE.search(line))
        start = next(failures, max(len(lines) - _LINES_SHOWN, 0))
        excerpt = "\n".join(line[:300] for line in lines[start : start + _LINES_SHOWN])
        raise SetupError(f"{title} failed. From {log}:\n{excerpt}")

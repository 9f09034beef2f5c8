"""One trial in a process of its own, so that a crash costs that trial alone."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

from rankcaffe.devices import find_gpus
from rankcaffe.errors import TrainingStopped
from rankcaffe.files import locked
from rankcaffe.options import Values
from rankcaffe.training.preparation import read_options
from rankcaffe.training.start import start

# A trial whose worker died is still saving its checkpoint when its successor starts.
_HANDOVER_SECONDS = 120
KILLED_FROM_OUTSIDE = ("killed by SIGTERM", "killed by SIGKILL")


@dataclass(frozen=True)
class Trial:
    folder: Path
    options: Values
    digests: list[str]  # Of the data and the net that the sweep has checked.
    working_folder: Path  # Where a solver's relative paths are tried first.


def run_trial(
    trial: Trial, device: str, threads: int | None = None, stop: threading.Event | None = None
) -> str:
    """Start or continue the trial, and return why it failed, or nothing."""
    request = json.dumps([str(trial.folder), trial.options, trial.digests, device])
    with (
        tempfile.TemporaryFile("w+", errors="replace") as output,
        subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, request],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {}),
            cwd=trial.working_folder if trial.working_folder.is_dir() else None,
            start_new_session=True,
        ) as process,
    ):
        # Leaving the block closes the trial's input, which tells it to save and stop.
        while process.poll() is None:
            if stop and stop.is_set():
                return ""
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.2)
        if process.returncode < 0:
            return f"killed by {signal.Signals(-process.returncode).name}"
        output.seek(0)
        last_line = "".join(output.read().splitlines()[-1:])
        return (last_line or f"exit status {process.returncode}") if process.returncode else ""


def _stop_when_parent_goes() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _train(folder: str, options: Values, digests: list[str], device: str) -> None:
    threading.Thread(target=_stop_when_parent_goes, daemon=True).start()
    if Path(folder).is_dir():
        with locked(Path(folder), _HANDOVER_SECONDS):
            pass
    try:
        start(*read_options(options), folder, find_gpus(device), True, digests)
    except TrainingStopped as stop:  # It has saved, and its parent must learn how it ended.
        signal.signal(stop.signal_number, signal.SIG_DFL)
        signal.raise_signal(stop.signal_number)
    except Exception as error:
        sys.exit(" ".join(f"{type(error).__name__}: {error}".split()))


if __name__ == "__main__":
    _train(*json.loads(sys.argv[1]))

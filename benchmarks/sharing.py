"""Two trainings at once, and what being ready for that costs a training that is alone."""

import re
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.harness import Case, Race, Target, WrongResult
from benchmarks.workloads import new_folder, random_data

TITLE = "A shared machine"
SPINNING = "GOMP_SPINCOUNT=300000"  # OpenMP's own default; setting it turns the adapting off.


def cases() -> Iterator[Case]:
    goals = [Target("always spinning", 1 / 1.05), Target("rankcaffe", 1 / 2.5, ours="two at once")]
    yield Case("rankcaffe train, lenet, 30,000 images", _race, goals)


def _train(data: Path, *variables: str) -> str:
    """Returns the test loss."""
    options = [
        "--arch",
        "lenet",
        "--epochs",
        "1",
        "--learning-rate",
        "1e-6",
        "--out",
        str(new_folder()),
    ]
    program = Path(sys.executable).with_name("rankcaffe")
    command = ["env", *variables, str(program), "train", "mnist", "--source", str(data), *options]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return str(re.findall(r"test loss (\S+)", done.stderr + done.stdout)[-1])


def _race() -> Race:
    data = random_data("mnist", 30_000, 1000).folder

    def two_at_once() -> set[str]:
        with ThreadPoolExecutor(2) as pool:
            return set(pool.map(_train, [data, data]))

    def check() -> None:
        if len(losses := two_at_once() | {_train(data, SPINNING)}) > 1:
            raise WrongResult(f"the test losses differ: {losses}")

    contenders = {
        "rankcaffe": partial(_train, data),
        "always spinning": partial(_train, data, SPINNING),
    }
    return Race({**contenders, "two at once": two_at_once}, check)

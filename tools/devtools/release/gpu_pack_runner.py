"""Tests and times an unpacked `scripts/gpu-pack` archive, and prints a summary for a bug report."""

import argparse
import json
import os
import platform
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

PACK = Path(__file__).resolve().parent
LINES_OF_A_FAILURE = 25


def _unmet_needs() -> list[str]:
    needs = json.loads((PACK / "needs.json").read_text())
    installed = {package.name.lower().replace("_", "-") for package in metadata.distributions()}
    unmet = [f"the Python package {name}" for name in needs["packages"] if name not in installed]
    if list(sys.version_info[:2]) != needs["python"]:
        unmet.append("Python {}.{}".format(*needs["python"]))
    versions = (platform.libc_ver()[1] or "0", needs["glibc"])
    here, needed = ([*map(int, version.split("."))] for version in versions)
    return [*unmet, f"glibc {needs['glibc']} or later"] if here < needed else unmet


def _environment() -> dict[str, str]:
    """NVIDIA's libraries come from the wheels that PyTorch brought, or else from the system."""
    nvidia = [folder for packages in sys.path for folder in Path(packages).glob("nvidia/*/lib")]
    ours = {
        "LD_LIBRARY_PATH": [PACK / "site/caffe", PACK / "lib", *nvidia],
        "PYTHONPATH": [PACK / name for name in ("site", "tests", "tools")],
    }
    paths = {
        name: os.pathsep.join(map(str, [*folders, *filter(None, [os.environ.get(name)])]))
        for name, folders in ours.items()
    }
    return os.environ | paths | {"GLOG_minloglevel": "2", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}


def _run(*command: str | Path) -> tuple[bool, list[str]]:
    """Whether it passed, and what it printed."""
    done = subprocess.run(command, cwd=PACK, env=_environment(), text=True, capture_output=True)
    printed = done.stdout + done.stderr if done.returncode else done.stdout
    return done.returncode == 0, printed.strip().splitlines()


def _tests(device: str) -> dict[str, list[str | Path]]:
    pytest: list[str | Path] = [sys.executable, "-m", "pytest", "--tb=short"]
    on_device = [*pytest, "-k", f"{device} and not simulated"]
    tests: dict[str, list[str | Path]] = {
        "upstream's C++ layer tests": [PACK / "site/caffe/layer-tests", "--gtest_filter=-*CPU*"],
        "pooling against the reference": [*on_device, "tests/pooling"],
        "dropout against the reference": [*on_device, "tests/dropout"],
        "whole nets and a training": [*on_device, "tests/cuda/test_on_each_device.py"],
        "each layer and solver against the CPU": [*pytest, "tests/cuda/test_against_cpu.py"],
    }
    return tests if device == "gpu" else dict(list(tests.items())[1:-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="run the tests on the CPU")
    parser.add_argument("--only", choices=("tests", "kernels", "steps"), help="the last two time")
    options = parser.parse_args()
    device = "cpu" if options.rehearse else "gpu"
    if unmet := _unmet_needs():
        sys.exit(f"error: this pack needs {', '.join(unmet)}")
    starts, lines = _run(sys.executable, "-c", f"import caffe; caffe.set_mode_{device}()")
    if not starts:
        sys.exit("\n".join([*lines, f"error: Caffe does not start on the {device.upper()}"]))
    faults = []

    def report(name: str, passed: bool, lines: list[str], shown: int) -> None:
        print(f"{'passed' if passed else 'FAILED'}: {name}")
        print(*lines[-(shown if passed else LINES_OF_A_FAILURE) :], sep="\n", flush=True)
        faults.append(not passed)

    print(*_run(sys.executable, "-m", "rankcaffe", "info")[1], sep="\n")
    if device == "gpu" and shutil.which("nvidia-smi"):
        print(*_run("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader")[1])
    tests = _tests(device) if options.only in (None, "tests") else {}
    with ThreadPoolExecutor() as pool:
        for name, result in zip(
            tests, pool.map(lambda each: _run(*each), tests.values()), strict=True
        ):
            report(name, *result, shown=1)
    for part in ("kernels", "steps"):
        if device == "gpu" and options.only in (None, part):
            if not find_spec("torch"):
                print(f"skipped: timing the {part} needs PyTorch")
                continue
            name = f"timing the {part} beside PyTorch {metadata.version('torch')}"
            report(name, *_run(sys.executable, "-m", "benchmarks.gpu", part), shown=100)
    sys.exit(any(faults))


if __name__ == "__main__":
    main()

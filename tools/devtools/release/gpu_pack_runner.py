"""Runs the layer tests and a short training from an unpacked `scripts/gpu-pack` archive."""

import argparse
import json
import os
import platform
import subprocess
import sys
from importlib import metadata
from pathlib import Path

PACK = Path(__file__).resolve().parent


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
        "PYTHONPATH": [PACK / "site"],
    }
    paths = {
        name: os.pathsep.join(map(str, [*folders, *filter(None, [os.environ.get(name)])]))
        for name, folders in ours.items()
    }
    return os.environ | paths | {"GLOG_minloglevel": "2", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="run the same on the CPU")
    device = "cpu" if parser.parse_args().rehearse else "gpu"
    if unmet := _unmet_needs():
        sys.exit(f"error: this pack needs {', '.join(unmet)}")

    def passes(*command: str | Path) -> bool:
        return subprocess.call(command, cwd=PACK, env=_environment()) == 0

    if not passes(sys.executable, "-c", f"import caffe; caffe.set_mode_{device}()"):
        sys.exit(f"error: Caffe does not start on the {device.upper()}; the reason is above")
    pytest = (sys.executable, "-m", "pytest", "-k", f"{device} and not simulated")
    results = {
        "C++ layer tests": passes(PACK / "site/caffe/layer-tests"),
        "Python layer tests": passes(*pytest, "tests/pooling", "tests/dropout"),
        "whole nets and training": passes(*pytest, "tests/cuda/test_on_each_device.py"),
    }
    for name, passed in results.items():
        print(f"{'passed' if passed else 'FAILED'} on the {device.upper()}: {name}")
    sys.exit(not all(results.values()))


if __name__ == "__main__":
    main()

"""Compile, check, sanitize and time, in that order."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

from benchmarks.gpu import correctness, speed
from benchmarks.gpu.library import Library, compile_kernels
from benchmarks.harness import WrongResult
from devtools.project import SetupError, announce
from devtools.setup.cuda_toolkit import find_nvcc
from support.gpu.simulation import SIMULATOR

LIMIT_SECONDS = 300
SANITIZER_TOOLS = ("memcheck", "racecheck")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="scripts/gpu-check", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the random geometry")
    parser.add_argument("--rehearse", action="store_true", help="on a simulated grid, with no GPU")
    parser.add_argument("--only-check", type=Path, metavar="BUILT", help=argparse.SUPPRESS)
    return parser


def _device_tools() -> tuple[list[str], str]:
    """The compiler's command for this GPU, and compute-sanitizer."""
    if not torch.cuda.is_available():
        raise SetupError("PyTorch sees no GPU. --rehearse tries this script without one")
    nvcc = find_nvcc()
    sanitizer = shutil.which("compute-sanitizer") or (
        nvcc and shutil.which(nvcc.with_name("compute-sanitizer"))
    )
    if not (nvcc and sanitizer):
        raise SetupError("this needs a CUDA toolkit's nvcc and compute-sanitizer")
    announce(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    architecture = "-arch=sm_{}{}".format(*torch.cuda.get_device_capability())
    return [str(nvcc), "-x", "cu", "-O3", "-lineinfo", architecture, "-Xcompiler=-fPIC"], sanitizer


def _sanitize(sanitizer: str, library: Library, seed: int) -> list[str]:
    """Repeat a round of the check under each tool, and return the tools that object."""
    again: list[str | Path] = [sys.executable, sys.argv[0], f"--seed={seed}"]
    again += ["--only-check", library.path]
    # PyTorch's pool would put a neighbour's valid memory behind each array.
    environment = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    # PyTorch probes the driver with calls that may fail. A failed launch shows as a wrong result.
    options = ["--error-exitcode", "1", "--report-api-errors", "no"]
    running = {
        tool: subprocess.Popen([sanitizer, "--tool", tool, *options, *again], env=environment)
        for tool in SANITIZER_TOOLS
    }
    return [f"compute-sanitizer's {tool}" for tool, process in running.items() if process.wait()]


def _run(built: Path, rehearse: bool, seed: int) -> list[str]:
    """Return what fell short."""
    compiler, sanitizer = (list(SIMULATOR), "") if rehearse else _device_tools()
    announce("Compiling the kernels")
    compile_kernels(compiler, built)
    library = Library(built, "cpu" if rehearse else "cuda")
    announce("Checking against the reference")
    print(f"right: {correctness.check_all(library, 1 if rehearse else 4, seed)}", flush=True)
    faults = []
    if not rehearse:
        announce("Running compute-sanitizer")
        faults += _sanitize(sanitizer, library, seed)
    announce("Timing a simulation: the figures mean nothing" if rehearse else "Timing")
    for figure in speed.figures(library):
        print(figure, flush=True)
        if not (figure.met or rehearse):
            faults.append(figure.name)
    return faults


def main() -> None:
    options, start = _parser().parse_args(), time.monotonic()
    try:
        if options.only_check:
            correctness.check_all(Library(options.only_check, "cuda"), 1, options.seed)
            return
        with tempfile.TemporaryDirectory() as folder:
            faults = _run(Path(folder, "kernels.so"), options.rehearse, options.seed)
    except WrongResult as error:
        raise SetupError(f"wrong result: {error}") from None
    print(f"took {time.monotonic() - start:.0f} s; the aim is {LIMIT_SECONDS} s")
    if faults:
        raise SetupError("fell short:\n  " + "\n  ".join(faults))

"""Compiles our CUDA kernels, and reads from the compiler's report what stays in registers."""

import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from devtools.project import Project, SetupError, capture

ARCHITECTURE = "sm_90"
# Pooling's 2x2 and 3x3 kernels, by their demangled names.
SMALL_WINDOWS = re.compile(r"Square<[23],")
_KERNEL = re.compile(
    r"Compiling entry function '(?P<name>\w+)'.*?Function properties for (?P=name)\s+"
    r"(\d+) bytes stack frame, (\d+) bytes spill stores.*?Used (\d+) registers",
    re.DOTALL,
)


@dataclass(frozen=True)
class Kernel:
    name: str
    stack_bytes: int
    spilled_bytes: int
    registers: int


def parse(report: str) -> list[Kernel]:
    found = _KERNEL.findall(report)
    names = capture("c++filt", stdin="\n".join(row[0] for row in found)).splitlines()
    return [Kernel(name, *map(int, row[1:])) for name, row in zip(names, found, strict=True)]


def faults(kernels: list[Kernel]) -> list[str]:
    """An array that the compiler cannot index by constants is no spill, but shows as stack."""
    small = [kernel for kernel in kernels if SMALL_WINDOWS.search(kernel.name)]
    if not small:
        return ["the compiler's report names no 2x2 or 3x3 pooling kernel"]
    return [
        f"{kernel.name}: {kernel.spilled_bytes} bytes spilled, {kernel.stack_bytes} of stack"
        for kernel in small
        if kernel.spilled_bytes or kernel.stack_bytes
    ]


def _name(source: Path, separator: str = "/") -> str:
    """With its folders, since two operations may have files of one name."""
    return source.as_posix().rpartition("/kernels/")[2].replace("/", separator)


def _compile(project: Project, nvcc: Path, source: Path) -> list[Kernel]:
    # Relative paths let ccache serve every checkout.
    command: list[str | Path] = [*filter(shutil.which, ["ccache"]), nvcc, "-std=c++17"]
    command += [f"-arch={ARCHITECTURE}", "--resource-usage", "-Iinclude", "-Isrc", "-c"]
    command += [source.relative_to(project.tree), "-o", f"../kernels/{_name(source, '-')}.o"]
    done = subprocess.run(command, cwd=project.tree, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SetupError(f"nvcc failed on {_name(source)}:\n{done.stderr}")
    return parse(done.stdout + done.stderr)


def check(project: Project, nvcc: Path) -> None:
    (project.build / "kernels").mkdir(exist_ok=True)
    sources = sorted((project.tree / "src/caffe/kernels").rglob("*.cu"), reverse=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        reports = list(pool.map(partial(_compile, project, nvcc), sources))
    for source, kernels in zip(sources, reports, strict=True):
        registers = max((kernel.registers for kernel in kernels), default=0)
        spilling = sum(kernel.spilled_bytes > 0 for kernel in kernels)
        figures = f"{len(kernels)} kernels, up to {registers} registers, {spilling} spill"
        print(f"{_name(source)}: {figures}")
    if found := faults([kernel for kernels in reports for kernel in kernels]):
        raise SetupError("\n".join(found))

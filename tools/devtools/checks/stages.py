"""`scripts/test`: every check, in the order that fails soonest."""

import argparse
import os
import shlex
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from devtools.checks import arm_build, imports, includes, kernel_report
from devtools.progress import run_logged
from devtools.project import Project, SetupError, announce, capture
from devtools.setup import debian_packages
from devtools.setup.bootstrap import ensure_environment
from devtools.setup.cuda_toolkit import find_nvcc
from devtools.setup.variants import SANITIZE, Variant, cuda_variant, default_variant

PROJECT = Project()
_SCRIPTS = sorted((PROJECT.root / "scripts").iterdir())
_TYPED = ("tools/rankcaffe", "tools/devtools", "benchmarks")
_LAYER_TESTS = [
    f"tests/{name}" for name in ("pooling", "dropout", "speed", "reliability", "pycaffe")
]


class Skipped(Exception):
    """A stage cannot run on this machine, which is neither a pass nor a failure."""


@dataclass(frozen=True)
class Context:
    variant: Variant
    tools: Path
    arguments: list[str]

    def run(self, *command: str | Path, cwd: Path = PROJECT.root, **variables: str) -> None:
        path = f"{self.tools}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"PATH": path} | variables
        if subprocess.run(command, cwd=cwd, env=environment, check=False).returncode:
            raise SetupError(f"{' '.join(map(str, command[:3]))} failed")


def lint(context: Context) -> None:
    if faults := [*includes.faults(PROJECT), *imports.faults(PROJECT.root)]:
        raise SetupError("\n".join(faults))
    context.run("python", PROJECT.root / "scripts/patches", "check")
    context.run("ruff", "check", ".", *_SCRIPTS)
    context.run("ruff", "format", "--check", "--quiet", ".", *_SCRIPTS)
    patterns = ("*.cpp", "*.hpp", "*.h", "*.cu", "*.cuh")
    ours = ("git", "ls-files", "--cached", "--others", "--exclude-standard", *patterns)
    context.run("clang-format", "--dry-run", "--Werror", *capture(*ours, cwd=PROJECT.root).split())
    context.run("mypy", "--scripts-are-modules", *_TYPED, *_SCRIPTS)
    context.run("mypy", "--explicit-package-bases", PROJECT.sources / "python")


def cuda_kernels(context: Context) -> None:
    from_wheels = PROJECT.build / context.variant.name / "toolkit/bin/nvcc"
    nvcc = from_wheels if from_wheels.exists() else find_nvcc()
    if not nvcc:
        raise Skipped("there is no nvcc; --cuda installs one")
    kernel_report.check(PROJECT, nvcc)


def python_tests(context: Context) -> None:
    if context.variant != SANITIZE:
        context.run("python", "-m", "pytest", *context.arguments)
        return
    # Python is not instrumented: ASan must load first, and needs libstdc++ for exceptions.
    runtimes = (capture("c++", f"-print-file-name=lib{name}.so") for name in ("asan", "stdc++"))
    context.run(
        *("python", "-m", "pytest", "--capture=sys", "-m", "not unsanitized"),
        *(context.arguments or _LAYER_TESTS),
        LD_PRELOAD=" ".join(path.strip() for path in runtimes),
        ASAN_OPTIONS="detect_leaks=0",  # The interpreter leaks by design.
    )


def upstream_python_tests(context: Context) -> None:
    folder = PROJECT.tree / "python/caffe/test"
    # Its drawing test expects to start in python/, from where it finds the example models.
    command = ("python", "-P", "-B", "-m", "unittest", "discover", "-s", folder)
    context.run(
        *command, cwd=PROJECT.tree / "python", GLOG_minloglevel="2", NCCL_SOCKET_IFNAME="lo"
    )


def cpp_tests(context: Context) -> None:
    """Upstream's gtest suite with ours, in one single-threaded shard a core."""
    folder = PROJECT.build / context.variant.name
    build: list[str | Path] = ["cmake", "--build", folder, "--target", "test.testbin"]
    run_logged("Building the C++ tests", build, folder / "test-build.log")
    shards = len(os.sched_getaffinity(0))
    # A CUDA build skips those tests by itself where there is no GPU.
    cpu_only = "CPU_ONLY=ON" in context.variant.cmake_defines
    selection = context.arguments or (["--gtest_filter=-*GPU*"] if cpu_only else [])
    running = []
    for shard in range(shards):
        log = folder / f"gtest-{shard}.log"
        variables = {"GTEST_TOTAL_SHARDS": str(shards), "GTEST_SHARD_INDEX": str(shard)}
        variables |= {"OMP_NUM_THREADS": "1", "GLOG_minloglevel": "2", "GLOG_logtostderr": "1"}
        with log.open("w") as file:
            process = subprocess.Popen(
                [folder / "caffe/test/test.testbin", *selection],
                cwd=PROJECT.tree,
                env=os.environ | variables,
                stdout=file,
                stderr=subprocess.STDOUT,
            )
        running.append((process, log))
    failed = [log for process, log in running if process.wait()]
    for _, log in running:
        lines = log.read_text(errors="replace").splitlines()
        print(*(lines[-40:] if log in failed else [x for x in lines if "PASSED" in x]), sep="\n")
    if failed:
        raise SetupError(f"C++ tests failed: see {' '.join(map(str, failed))}")


def arm_kernels(context: Context) -> None:
    try:
        debian_packages.install(arm_build.PACKAGES)
    except debian_packages.Unavailable as error:
        raise Skipped(error) from None
    driver = shlex.join(arm_build.build(PROJECT))
    command = ("python", "-m", "pytest", "tests/arm/check_kernels.py", *context.arguments)
    context.run(*command, RANKCAFFE_ARM_DRIVER=driver, OMP_WAIT_POLICY="passive")


STAGES: dict[str, Callable[[Context], None]] = {
    "lint": lint,
    "kernels": cuda_kernels,
    "python": python_tests,
    "upstream-python": upstream_python_tests,
    "cpp": cpp_tests,
    "arm": arm_kernels,
}
_ON_REQUEST = {"arm"}


def run_stage(name: str, context: Context) -> None:
    announce(f"Checking: {name}")
    start = time.monotonic()
    try:
        STAGES[name](context)
    except Skipped as reason:
        announce(f"Skipped: {name} ({reason})")
    else:
        announce(f"Passed: {name} ({time.monotonic() - start:.0f} s)")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/test", description="Run the checks.")
    parser.add_argument("--only", choices=STAGES, help="run one stage")
    builds = parser.add_mutually_exclusive_group()
    builds.add_argument("--sanitize", action="store_true", help="test under ASan and UBSan")
    builds.add_argument("--cuda", action="store_true", help="test the CUDA build, GPU or not")
    parser.add_argument("arguments", nargs="*", help="after --: for pytest or gtest, with --only")
    options = parser.parse_args()
    if options.arguments and options.only not in ("python", "cpp", "arm"):
        parser.error("arguments need --only python, cpp or arm")
    variant = (
        SANITIZE if options.sanitize else cuda_variant() if options.cuda else default_variant()
    )
    context = Context(variant, ensure_environment(("test",), variant), options.arguments)
    usual = [name for name in STAGES if name not in _ON_REQUEST]
    stages = ["python", "cpp"] if options.sanitize else usual
    for name in [options.only] if options.only else stages:
        run_stage(name, context)

"""`scripts/docker`: builds and runs the images with Docker or buildah."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from devtools.project import Project, SetupError, capture
from devtools.setup.cuda_toolkit import driver_cuda

ENGINES = ("docker", "buildah")
VOLUME = "/experiments"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="scripts/docker", description="Build or run an image.")
    commands = parser.add_subparsers(dest="command", required=True)
    building = commands.add_parser("build", help="build rankcaffe:cuda or rankcaffe:cpu")
    running = commands.add_parser("run", help="run rankcaffe in an image, on the current folder")
    for command, rest in ((building, "after --: for the engine"), (running, "for rankcaffe")):
        command.add_argument("--cpu", action="store_true", help="the CPU image")
        command.add_argument("--engine", choices=ENGINES, help="default: the first one installed")
        command.add_argument("arguments", nargs=argparse.REMAINDER, help=rest)
    return parser


def _installed(choice: str | None) -> str:
    wanted = (choice,) if choice else ENGINES
    for engine in wanted:
        if shutil.which(engine):
            return engine
    raise SetupError(f"this needs {' or '.join(wanted)}, which is not installed")


def build(engine: str, variant: str, arguments: list[str]) -> int:
    verb = ["build"] if engine == "docker" else ["bud", "--layers"]
    options = ["--tag", f"rankcaffe:{variant}", "--build-arg", f"VARIANT={variant}", *arguments]
    return subprocess.call([engine, *verb, *options, Project().root])


def run(engine: str, variant: str, arguments: list[str]) -> int:
    """Run as the caller, so that the files written are the caller's."""
    image, folder = f"rankcaffe:{variant}", Path.cwd()
    if ":" in str(folder):
        raise SetupError(f"{engine} cannot mount a folder with a colon in its path: {folder}")
    options = ["--volume", f"{folder}:{VOLUME}", *(["--tty"] if sys.stdout.isatty() else [])]
    has_gpu = variant == "cuda" and driver_cuda()
    if engine == "docker":
        options += ["--user", f"{os.getuid()}:{os.getgid()}", *(["--gpus=all"] if has_gpu else [])]
        # NCCL needs more shared memory than Docker's 64 MB.
        command = ["docker", "run", "--rm", "--init", "--pull=never", "--shm-size=1g"]
        os.execvp("docker", [*command, *options, image, *arguments])
    devices = ["--device=nvidia.com/gpu=all"] if has_gpu else []
    try:
        container = capture("buildah", "from", "--pull-never", "--shm-size=1g", *devices, image)
    except SetupError as error:
        raise SetupError(f"{error}\nHas `scripts/docker build` made {image}?") from None
    try:
        # Under buildah, the container's root is the caller.
        command = ["buildah", "run", "--user", "0:0", *options, container.strip()]
        return subprocess.call([*command, "--", "rankcaffe", *arguments])
    finally:
        capture("buildah", "rm", container.strip())


def main() -> int:
    options = _parser().parse_args()
    arguments = options.arguments[1:] if options.arguments[:1] == ["--"] else options.arguments
    action = build if options.command == "build" else run
    return action(_installed(options.engine), "cpu" if options.cpu else "cuda", arguments)

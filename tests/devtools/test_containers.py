"""`scripts/docker`, with engines that only print their arguments."""

import os
import re
import subprocess
import sys

import pytest

from devtools.project import Project

ROOT = Project().root


@pytest.fixture
def docker(tmp_path):
    def call(engines, *arguments):
        for engine in engines:
            (tmp_path / engine).write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n[ "$1" != run ]\n')
            (tmp_path / engine).chmod(0o755)
        command = [sys.executable, ROOT / "scripts/docker", *arguments]
        environment = {"PATH": str(tmp_path)}
        return subprocess.run(
            command, env=environment, cwd=tmp_path, capture_output=True, text=True
        )

    return call


@pytest.mark.parametrize(("engine", "verb"), [("docker", "build"), ("buildah", "bud --layers")])
def test_build(docker, engine, verb):
    words = docker([engine], "build", "--cpu", "--", "--no-cache").stdout.splitlines()
    options = "--tag rankcaffe:cpu --build-arg VARIANT=cpu --no-cache"
    assert words == [*verb.split(), *options.split(), str(ROOT)]


def test_run_passes_on_the_arguments_the_folder_and_the_exit_status(docker, tmp_path):
    done = docker(["docker", "buildah"], "run", "predict", "my run", "--cpu")
    words = done.stdout.splitlines()
    assert words[-4:] == ["rankcaffe:cuda", "predict", "my run", "--cpu"]
    assert {f"{tmp_path}:/experiments", f"{os.getuid()}:{os.getgid()}"} <= set(words)
    assert done.returncode == 1


def test_without_an_engine(docker):
    assert "needs docker or buildah" in docker([], "build").stderr


def test_the_dockerfile_needs_nothing_that_only_buildkit_has():
    options = re.findall(r"^(?:RUN|COPY|ADD) +(--\w+)", (ROOT / "Dockerfile").read_text(), re.M)
    assert set(options) == {"--from"}

import os
import sys

import pytest

from devtools.project import SetupError
from devtools.setup import build_hooks, cuda_toolkit, variants
from devtools.setup.cuda_toolkit import SystemToolkit


@pytest.fixture
def machine(monkeypatch):
    def describe(driver, toolkit=None, **variables):
        system = toolkit and SystemToolkit("/opt/nvcc", *toolkit)
        monkeypatch.setattr(cuda_toolkit, "driver_cuda", lambda: driver)
        monkeypatch.setattr(cuda_toolkit, "system_toolkit", lambda: system)
        monkeypatch.setattr(os, "environ", variables)

    return describe


@pytest.mark.parametrize(
    ("driver", "toolkit", "wanted", "name"),
    [
        (0, (13, True), "", "cpu"),
        (13, None, "", "cuda"),
        (13, None, "CPU", "cpu"),
        (0, None, "cuda", "cuda"),
        (0, (12, True), "cuda", "cuda-system"),
        (13, (12, True), "", "cuda-system"),
        (13, (13, False), "", "cuda"),
        (13, (11, True), "", "cuda"),
        (12, (12, False), "", "cuda-system"),
        (12, (13, True), "", "cpu"),
    ],
)
def test_the_build_suits_the_machine(machine, driver, toolkit, wanted, name):
    machine(driver, toolkit, RANKCAFFE_BUILD=wanted)
    variant = variants.default_variant()
    assert (variant.name, variant.venv) == (name, ".venv")


def test_an_old_driver_is_explained(machine, capsys):
    machine(12)
    assert variants.default_variant() == variants.CPU
    assert "Update the driver" in capsys.readouterr().err
    for wanted, message in [("cuda", "runs CUDA 12 at most"), ("gpu", "cpu or cuda, not gpu")]:
        machine(12, RANKCAFFE_BUILD=wanted)
        with pytest.raises(SetupError, match=message):
            variants.default_variant()


@pytest.mark.parametrize(
    ("driver", "given", "built"), [(13, "", "native"), (0, "", "75"), (13, "80;90", "80;90")]
)
def test_architectures(machine, driver, given, built):
    machine(driver, CUDAARCHS=given)
    assert f"CMAKE_CUDA_ARCHITECTURES={built}" in variants.cuda_variant().cmake_defines


def test_pip_gets_nvcc_to_build_and_only_the_libraries_to_run(machine):
    machine(13)
    building = set(build_hooks.get_requires_for_dynamic_metadata({}))
    running = set(build_hooks.dynamic_metadata({}, {})["dependencies"])
    assert any("cudnn" in name for name in running & building)
    assert any("nvcc" in name for name in building - running)
    machine(0)
    assert build_hooks.dynamic_metadata({}, {}) == {"dependencies": []}


def test_a_system_toolkit_is_found_through_its_nvcc(tmp_path, monkeypatch):
    nvcc = tmp_path / "nvcc"
    nvcc.write_text(f"#!/bin/sh\necho '\"-I{tmp_path}\" -D__CUDACC_VER_MAJOR__=12' >&2\n")
    nvcc.chmod(0o755)
    monkeypatch.setenv("CUDACXX", str(nvcc))
    for header in ("cublas_v2.h", "curand.h", "cudnn.h"):
        (tmp_path / header).touch()
    assert cuda_toolkit.system_toolkit() == SystemToolkit(nvcc, 12, True)


def test_missing_wheels_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    with pytest.raises(SetupError, match="nvidia/cu13 is not installed"):
        cuda_toolkit.toolkit_from_wheels(tmp_path / "toolkit")

import os
import subprocess
import sys
from pathlib import Path

import pytest

from devtools.project import Project, SetupError
from devtools.setup import build_hooks, cuda_toolkit, variants
from devtools.setup.cuda_toolkit import Toolkit

ARCHITECTURES = {12: (50, 60, 61, 70, 75, 80, 86, 89, 90), 13: cuda_toolkit.WHEELS.architectures}


@pytest.fixture
def machine(monkeypatch):
    def describe(driver, toolkit=None, gpus=(90,), **variables):
        system = toolkit and Toolkit("/opt/nvcc", *toolkit, ARCHITECTURES[toolkit[0]])
        monkeypatch.setattr(cuda_toolkit, "gpu_capabilities", lambda: [*gpus])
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
    ("driver", "toolkit", "gpus", "given", "name", "built"),
    [
        (13, None, [86, 90], "", "cuda", "86;90"),
        (13, None, [89], "native", "cuda", "89"),
        (13, None, [89], "80-real;90", "cuda", "80-real;90"),
        (13, None, [], "", "cuda", "75"),
        (0, None, [], "", "cuda", "75"),
        (13, None, [130], "", "cuda", "121"),
        (13, None, [61, 86], "", "cuda", "86"),
        (13, (12, False), [70], "", "cuda-system", "70"),
        (13, (12, False), [61, 86], "", "cuda-system", "61;86"),
        (0, (12, False), [], "70", "cuda-system", "70"),
        (13, (12, True), [120], "", "cuda", "120"),
        (12, (12, True), [120], "", "cuda-system", "90"),
    ],
)
def test_the_toolkit_and_the_architectures_suit_the_gpus(
    machine, driver, toolkit, gpus, given, name, built
):
    machine(driver, toolkit, gpus, CUDAARCHS=given)
    variant = variants.cuda_variant()
    assert variant.name == name
    assert f"CMAKE_CUDA_ARCHITECTURES={built}" in variant.cmake_defines


def test_a_gpu_that_cuda_13_has_dropped_is_explained(machine, capsys):
    reason = "CUDA 13 cannot compile for compute capability 7.0"
    for gpus, name in [([70], "cpu"), ([70, 90], "cuda")]:
        machine(13, (13, True) if name == "cpu" else None, gpus)
        assert variants.default_variant().name == name
        assert reason in capsys.readouterr().err
    machine(13, CUDAARCHS="70;90")
    with pytest.raises(SetupError, match=reason):
        variants.cuda_variant()


def test_the_driver_is_asked_and_another_card_is_another_build(tmp_path):
    source = Path(__file__).with_name("fake_driver.cpp")
    subprocess.run(["c++", "-shared", "-fPIC", source, "-o", tmp_path / "libcuda.so.1"], check=True)
    (tmp_path / "libnvidia-ml.so.1").symlink_to("libcuda.so.1")
    (tmp_path / "nvidia0").touch()
    code = f"""if True:
        from devtools.project import Project
        from devtools.setup import bootstrap, cuda_toolkit, variants
        cuda_toolkit.DEVICE_FILES = cuda_toolkit.Path("{tmp_path}")
        cuda_toolkit.find_nvcc = lambda: None
        variant = variants.default_variant()
        print(variant.cmake_defines[-1].partition("=")[2])
        print(bootstrap._fingerprint(Project(), variant))
    """

    def build_for(gpus):
        variables = {"LD_LIBRARY_PATH": tmp_path, "FAKE_GPUS": gpus, "CUDA_VISIBLE_DEVICES": ""}
        command, tools = [sys.executable, "-c", code], Project().root / "tools"
        return subprocess.check_output(command, cwd=tools, env=variables, text=True).split()

    first, again, other = map(build_for, ["120 0 86 86", "86 120", "90"])
    assert (first[0], other[0], build_for("")[0]) == ("86;120", "90", "75")
    assert first[1] == again[1] != other[1]


def test_pip_gets_nvcc_to_build_and_only_the_libraries_to_run(machine):
    machine(13)
    building = set(build_hooks.get_requires_for_dynamic_metadata({}))
    running = set(build_hooks.dynamic_metadata({}, {})["dependencies"])
    assert any("cudnn" in name for name in running & building)
    assert any("nvcc" in name for name in building - running)
    machine(0)
    assert build_hooks.dynamic_metadata({}, {}) == {"dependencies": []}


@pytest.mark.parametrize("cuda", [11, 12])
def test_a_system_toolkit_is_found_through_its_nvcc(tmp_path, monkeypatch, cuda):
    nvcc = tmp_path / "nvcc"
    nvcc.write_text(
        "#!/bin/sh\n[ $1 = --list-gpu-arch ] && exec printf 'compute_70\\ncompute_90\\n'\n"
        f"echo '\"-I{tmp_path}\" -D__CUDACC_VER_MAJOR__={cuda}' >&2\n"
    )
    nvcc.chmod(0o755)
    monkeypatch.setenv("CUDACXX", str(nvcc))
    for header in ("cublas_v2.h", "curand.h", "cudnn.h"):
        (tmp_path / header).touch()
    expected = Toolkit(nvcc, 12, True, (70, 90)) if cuda == 12 else None
    assert cuda_toolkit.system_toolkit() == expected


def test_missing_wheels_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    with pytest.raises(SetupError, match="nvidia/cu13 is not installed"):
        cuda_toolkit.toolkit_from_wheels(tmp_path / "toolkit")

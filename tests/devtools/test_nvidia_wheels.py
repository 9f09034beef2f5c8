"""A build from NVIDIA's wheels finds all of their libraries by itself."""

import os
from pathlib import Path

import caffe
import pytest

from support.netkit import run_python

_COMPILE_A_KERNEL = """
import ctypes, caffe
nvrtc, program = ctypes.CDLL("libnvrtc.so.13"), ctypes.c_void_p()
nvrtc.nvrtcCreateProgram(ctypes.byref(program), b"__global__ void k() {}", None, 0, None, None)
print(nvrtc.nvrtcCompileProgram(program, 0, None))
"""


def test_nvrtc_compiles_without_a_library_path():
    wheels = Path(caffe._caffe.__file__).parents[1].resolve() / "nvidia"
    if f"{wheels}/cudnn/" not in Path("/proc/self/maps").read_text():
        pytest.skip("needs the build from NVIDIA's wheels")
    done = run_python(_COMPILE_A_KERNEL, env=os.environ | {"LD_LIBRARY_PATH": ""})
    assert done.stdout == "0\n", done.stderr

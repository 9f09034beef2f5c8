"""The wheel's private libstdc++, in a process that has the system's too."""

import shutil
import subprocess
import sys

from devtools.project import capture
from devtools.release.private_cxx import CXX, PRIVATE_NAMES, convert

LIBRARY = """#include <sstream>
#include <stdexcept>
extern "C" int parse(const char* text) {
  int number = 0;
  try { throw std::runtime_error(text); }
  catch (const std::exception& error) { std::istringstream(error.what()) >> number; }
  return number;
}
extern "C" void* runtime() { return reinterpret_cast<void*>(&std::locale::classic); }
"""
PROGRAM = """import ctypes
theirs, ours = ctypes.CDLL("./theirs.so", ctypes.RTLD_GLOBAL), ctypes.CDLL("./ours.so")
theirs.runtime.restype = ours.runtime.restype = ctypes.c_void_p
print(theirs.parse(b"17"), ours.parse(b"42"), ours.runtime() == theirs.runtime())
"""


def test_both_work_side_by_side_and_apart(tmp_path):
    theirs, ours = tmp_path / "theirs.so", tmp_path / "ours.so"
    private = tmp_path / PRIVATE_NAMES[CXX]
    options = ("-shared", "-fPIC", "-Wl,-rpath,$ORIGIN", "-xc++", "-")
    capture("c++", *options, "-o", theirs, stdin=LIBRARY)
    shutil.copy(theirs, ours)
    shutil.copy(capture("c++", f"-print-file-name={CXX}").strip(), private)
    assert "GLIBCXX_3.4" in capture("readelf", "--version-info", ours)
    convert(ours, CXX)
    convert(private, CXX)
    described = capture("readelf", "--dynamic", "--version-info", "--dyn-syms", ours, private)
    assert not [word for word in (CXX, "GLIBCXX_3", "CXXABI_1", "UNIQUE") if word in described]
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=tmp_path, text=True)
    assert printed.split() == ["17", "42", "False"]

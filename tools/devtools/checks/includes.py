"""The includes of our C++, and those that the patches add, point only down the layers."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from devtools.checks.layers import Layers
from devtools.project import Project
from devtools.series.patches import Series

CAFFE = Layers("programs", "solver", "net", "layers", "base", "kernels")
# By the path below include/ or src/, for upstream's files as for ours. The first match counts.
_PARTS = {
    "programs": "caffe/caffe.hpp caffe/test/* python/* tools/* examples/* matlab/* tool_main.cpp",
    "solver": "caffe/solver* caffe/sgd_solvers.hpp caffe/parallel.* caffe/util/signal_handler.*",
    "net": "caffe/net/* caffe/net.*",
    "layers": "caffe/layer* caffe/filler.hpp caffe/data/* caffe/data_transformer.* caffe/util/db*",
    "base": "caffe/base/* caffe/gpu/* caffe/util/* caffe/proto/* caffe/blob.* caffe/common.* "
    "caffe/syncedmem.* caffe/internal_thread.*",
    "kernels": "caffe/kernels/*",
}
# Beside common/, which all may use.
OPERATIONS_USE = {"per_node_drop": "dropout", "convolution": "gemm"}
_NOT_IN_KERNELS = ("boost/", "gflags/", "glog/", "google/", "pybind11/")
_SUFFIXES = (".cpp", ".cu", ".cuh", ".h", ".hpp")
# Highway includes a file again for each target, by a macro.
_INCLUDE = re.compile(r'\s*#\s*(?:include|define\s+HWY_TARGET_INCLUDE)\s*(["<])(.+?)[">]')


def faults(project: Project) -> Iterator[str]:
    for place, file, line in _lines(project):
        if file.endswith(_SUFFIXES) and (include := _INCLUDE.match(line)):
            user, header = re.sub(r"^(include|src)/", "", file), include[2]
            if reason := _objection(user, header):
                yield f"{place}: includes {header}, but {reason}"


def _lines(project: Project) -> Iterator[tuple[str, str, str]]:
    """Where each line is written, the file of the tree that it ends up in, and the line."""
    series = Series(project)
    for file in series.owners():
        lines = (project.sources / file).read_text().splitlines()
        for number, line in enumerate(lines, start=1):
            yield f"caffe_src/{file}:{number}", file, line
    for patch in series.patches():
        file = ""
        for line in patch.diff.splitlines():
            if line.startswith("+++ b/"):
                file = line.removeprefix("+++ b/")
            elif line.startswith("+"):
                yield f"patches/{patch.name}, in {file}", file, line[1:]


def _part(path: str) -> str:
    for part, globs in _PARTS.items():
        if any(fnmatchcase(path, glob) for glob in globs.split()):
            return part
    return path


def _objection(user: str, header: str) -> str | None:
    in_kernels = _part(user) == "kernels"
    if ".." in header.split("/"):
        return "a path must start at caffe/"
    if not header.startswith("caffe/"):
        if in_kernels and header.startswith(_NOT_IN_KERNELS):
            return "kernels use none of Caffe's libraries"
        if header.startswith("hwy/") and not in_kernels:
            return "only kernels see Highway"
        return None
    if in_kernels and _part(header) == "kernels":
        return _objection_within_kernels(user.split("/")[2:], header.split("/")[2:])
    return CAFFE.objection(_part(user), _part(header))


def _objection_within_kernels(user: list[str], header: list[str]) -> str | None:
    if header[0] not in (user[0], "common", OPERATIONS_USE.get(user[0])):
        return f"kernels/{header[0]} is not below kernels/{user[0]}"
    if {"cpu", "gpu"} <= {*user, *header}:
        return "what the CPU and the GPU share belongs above cpu/ and gpu/"
    return None

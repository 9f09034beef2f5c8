"""The lint stage's check that includes and imports point only down."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from devtools.checks import imports, includes, stages
from devtools.checks.layers import Layers
from devtools.project import Project, SetupError
from devtools.series.patches import Patch, Series


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
def root(project):
    package = ("cli", "report", "export", "training", "runs", "data", "reference", "stray")
    for name in package:
        write(project.root / "tools/rankcaffe" / name / "__init__.py")
    for name in ("series", "setup", "release"):
        write(project.root / "tools/devtools" / name / "__init__.py")
    for name in ("tools/rankcaffe/files.py", "tests/pooling/cases.py", "tests/support/nets.py"):
        write(project.root / name)
    return project.root


@pytest.mark.parametrize(
    ("file", "code", "reason"),
    [
        ("tools/rankcaffe/cli/a.py", "from rankcaffe import train, files, runs", None),
        ("tools/rankcaffe/report/a.py", "import caffe, rankcaffe.runs.run\nfrom . import b", None),
        ("tools/rankcaffe/runs/a.py", "import rankcaffe.training", "training is not below runs"),
        ("tools/rankcaffe/runs/a.py", "from rankcaffe import training", "not below runs"),
        ("tools/rankcaffe/runs/a.py", "def f():\n from ..training import b", "not below runs"),
        ("tools/rankcaffe/runs/a.py", "from rankcaffe import train", "__init__ is not below"),
        ("tools/rankcaffe/report/a.py", "import rankcaffe.export", "export is not below report"),
        ("tools/rankcaffe/files.py", "import rankcaffe.data", "data is not below modules"),
        ("tools/rankcaffe/stray/a.py", "import rankcaffe.data", "stray has no place"),
        ("tools/rankcaffe/data/a.py", "import devtools.project", "not in the wheel"),
        ("tools/rankcaffe/reference/a.py", "import math, numpy.typing\nfrom . import b", None),
        ("tools/rankcaffe/reference/a.py", "import caffe", "NumPy alone"),
        ("tools/devtools/setup/a.py", "import tomllib, devtools.series", None),
        ("tools/devtools/setup/a.py", "import numpy", "standard library alone"),
        ("tools/devtools/release/a.py", "import rankcaffe", "standard library alone"),
        ("tools/devtools/series/a.py", "import devtools.setup", "setup is not below series"),
        ("tests/pooling/test_a.py", "import support.nets, devtools, rankcaffe", None),
        ("tests/pooling/test_a.py", "import benchmarks.harness", "tests/support"),
        ("tests/dropout/test_a.py", "from pooling.cases import check", "tests/support"),
        ("tests/support/a.py", "import benchmarks", "tests/support"),
        ("benchmarks/a.py", "import support.nets, benchmarks.pooling", None),
        ("benchmarks/a.py", "import tests.pooling.cases", "tests/support"),
    ],
)
def test_imports(root, file, code, reason):
    write(root / file, code)
    found = list(imports.faults(root))
    assert len(found) == bool(reason)
    assert all(fault.startswith(f"{file}:") and reason in fault for fault in found)


@pytest.mark.parametrize(
    ("file", "header", "reason"),
    [
        ("kernels/pooling/cpu/a.cpp", "caffe/kernels/common/cpu/b.hpp", None),
        ("kernels/pooling/cpu/a.cpp", "hwy/highway.h", None),
        ("kernels/per_node_drop/a.hpp", "caffe/kernels/dropout/mask.hpp", None),
        ("kernels/dropout/a.hpp", "caffe/kernels/per_node_drop/b.hpp", "not below kernels/dropout"),
        ("kernels/common/a.hpp", "caffe/kernels/pooling/b.hpp", "not below kernels/common"),
        ("kernels/pooling/gpu/a.cu", "caffe/kernels/pooling/cpu/b.hpp", "above cpu/ and gpu/"),
        ("kernels/pooling/a.hpp", "caffe/base/error.hpp", "base is not below kernels"),
        ("kernels/pooling/a.hpp", "caffe/proto/caffe.pb.h", "base is not below kernels"),
        ("kernels/pooling/a.hpp", "glog/logging.h", "none of Caffe's libraries"),
        ("kernels/pooling/a.hpp", "google/protobuf/message.h", "none of Caffe's libraries"),
        ("kernels/pooling/a.hpp", "../../net.hpp", "must start at caffe/"),
        ("base/a.cpp", "caffe/common.hpp", None),
        ("base/a.cpp", "caffe/layer.hpp", "layers is not below base"),
        ("gpu/a.cpp", "caffe/util/signal_handler.h", "solver is not below base"),
        ("layers/a.cpp", "caffe/data/records.hpp", None),
        ("layers/a.cpp", "caffe/caffe.hpp", "programs is not below layers"),
        ("layers/a.cpp", "hwy/highway.h", "only kernels see Highway"),
        ("data/a.cpp", "caffe/net.hpp", "net is not below layers"),
        ("net/a.cpp", "caffe/solver/state.hpp", "solver is not below net"),
        ("solver/a.cpp", "caffe/net/in_place.hpp", None),
        ("stray/a.cpp", "caffe/blob.hpp", "caffe/stray/a.cpp has no place"),
    ],
)
@pytest.mark.parametrize("in_patch", [False, True])
def test_includes(project, file, header, reason, in_patch):
    file, line = f"src/caffe/{file}", f'#include "{header}"\n'
    if in_patch:
        series = Series(project)
        series.insert("first/a.patch")
        context = ' #include "caffe/caffe.hpp"\n'
        series.write(Patch("first/a.patch", "A", f"+++ b/{file}\n{context}+{line}"))
    else:
        write(project.sources / file, f"// {line}{line}")
    found = list(includes.faults(project))
    assert len(found) == bool(reason)
    assert all(file in fault and reason in fault for fault in found)


@given(st.lists(st.sampled_from(["", " ", "\t"]), min_size=3, max_size=3), st.booleans())
def test_an_include_is_seen_however_it_is_spaced(project, gaps, angled):
    header = "<caffe/net.hpp>" if angled else '"caffe/net.hpp"'
    write(
        project.sources / "src/caffe/base/a.cpp", "{}#{}include{}{}  // Why.".format(*gaps, header)
    )
    assert len(list(includes.faults(project))) == 1


@given(st.permutations("abcdef"), st.sampled_from("abcdef"), st.sampled_from("abcdef"))
def test_no_two_parts_may_use_each_other(order, one, other):
    layers = Layers(*(" ".join(order[at : at + 2]) for at in (0, 2, 4)))
    assert (one == other) == (not layers.objection(one, other) and not layers.objection(other, one))


def test_the_lint_stage_stops_at_a_fault(root, monkeypatch):
    write(root / "tools/rankcaffe/data/a.py", "import rankcaffe.cli")
    write(root / "caffe_src/src/caffe/base/a.cpp", '#include "caffe/net.hpp"')
    monkeypatch.setattr(stages, "PROJECT", Project(root))
    with pytest.raises(SetupError, match=r"a.cpp:1: includes caffe/net.hpp.*\n.*a.py:1: imports"):
        stages.lint(None)

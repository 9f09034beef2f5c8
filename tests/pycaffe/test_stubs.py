"""The installed stubs describe the real modules, and catch a user's mistakes."""

import ast
import re
from pathlib import Path

import caffe
import pytest

from support.netkit import run_tool

pytestmark = pytest.mark.unsanitized  # That build has no stubs.
PACKAGE = Path(caffe.__file__).parent
SET_ON_PYTHON_LAYERS = {"param_str", "phase"}


def public(names):
    return {name for name in names if not name.startswith("_")}


def declared(node):
    names = (getattr(each, "name", None) or getattr(each, "target", None) for each in node.body)
    return public(getattr(name, "id", name) for name in names if name)


def test_the_stub_and_the_bindings_have_the_same_members():
    stub = ast.parse((PACKAGE / "_caffe.pyi").read_text())
    assert declared(stub) == public(vars(caffe._caffe))
    classes = [node for node in stub.body if isinstance(node, ast.ClassDef)]
    assert len(classes) > 10
    for node in classes:
        if node.name != "NCCL" or caffe.has_nccl():
            real = public(vars(getattr(caffe, node.name)))
            assert declared(node) - SET_ON_PYTHON_LAYERS == real, node.name


def test_no_result_of_the_bindings_is_untyped():
    stub = ast.parse((PACKAGE / "_caffe.pyi").read_text())
    results = {
        node.name: ast.unparse(node.returns)
        for node in ast.walk(stub)
        if isinstance(node, ast.FunctionDef)
    }
    vague = re.compile(r"typing\.Any|\.\.\.$|^(dict|list|tuple|numpy\.ndarray)$")
    assert {name: result for name, result in results.items() if vague.search(result)} == {}


PROGRAM = """
import caffe
import rankcaffe
from caffe.proto import caffe_pb2

solver = caffe.get_solver("solver.prototxt")
net = caffe.Net("deploy.prototxt", caffe.TEST, weights="model.caffemodel")
scores = net.forward(data=solver.net.blobs["data"].data)["prob"]
net.params["fc"][0].data[...] = scores.mean()
pooling = caffe_pb2.NetParameter().layer[0].pooling_param
pooling.pool = pooling.RANKAVE
recipe = rankcaffe.Recipe(epochs=2)

net.blobs["data"].dat  # wrong
solver.test_nets[0].params["fc"][0].reshape("3")  # wrong
solver.step()  # wrong
pooling.select_num = 0.5  # wrong
caffe.set_mode_cuda()  # wrong
rankcaffe.Recipe(epochs="2")  # wrong
"""


def test_strict_mypy_finds_a_users_mistakes_and_nothing_else(tmp_path):
    (tmp_path / "mine.py").write_text(PROGRAM)
    done = run_tool("mypy", "--strict", "--follow-imports=silent", "mine.py", cwd=tmp_path)
    found = {int(line) for line in re.findall(r"^mine.py:(\d+): error", done.stdout, re.MULTILINE)}
    lines = enumerate(PROGRAM.splitlines(), start=1)
    assert found == {number for number, line in lines if "# wrong" in line}, done.stdout

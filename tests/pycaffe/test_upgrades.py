"""Nets in the V0 and V1 formats, wherever Caffe reads one."""

import caffe
import numpy as np
import pytest
from caffe.proto import caffe_pb2
from google.protobuf import text_format

from support.netkit import inputs, layer, run_tool

INPUT = 'input: "x" input_shape { dim: [2, 3] }\n'
ONES = 'num_output: 1 weight_filler { type: "constant" value: 1 }'
WIRES = 'bottom: "x" top: "sum"'
V0 = INPUT + f'layers {{ layer {{ name: "sum" type: "innerproduct" {ONES} }} {WIRES} }}'
V1 = (
    INPUT + f'layers {{ name: "sum" type: INNER_PRODUCT inner_product_param {{ {ONES} }} {WIRES} }}'
)
OLD = pytest.mark.parametrize("old", [V0, V1], ids=["V0", "V1"])
TYPES = ["Input", "InnerProduct"]


def saved(folder, text):
    path = folder / "file.prototxt"
    path.write_text(text)
    return path


def solver_file(folder, field, old):
    nets = f"{field} {{ {old} }} test_net_param {{ {old} }}"
    return saved(folder, f'lr_policy: "fixed" test_iter: 1 test_interval: 1 {nets}')


def types(net):
    return [each.type for each in net.layer]


@OLD
@pytest.mark.parametrize("field", ["net_param", "train_net_param"])
def test_an_old_net_inside_a_solver_file_runs(tmp_path, old, field):
    solver = caffe.get_solver(solver_file(tmp_path, field, old))
    for net in (solver.net, *solver.test_nets):
        assert net.forward(x=np.arange(6).reshape(2, 3))["sum"].tolist() == [[3], [12]]


@OLD
def test_read_net_and_read_solver_upgrade(tmp_path, old):
    net = caffe.read_net(saved(tmp_path, f'{old} state {{ stage: "deploy" }}'))
    assert (types(net), net.state.stage, len(net.layers)) == (TYPES, ["deploy"], 0)
    solver = caffe.read_solver(solver_file(tmp_path, "solver_type: ADAM net_param", old))
    assert solver.type == "Adam"
    assert types(solver.net_param) == types(solver.test_net_param[0]) == TYPES
    assert not solver.HasField("train_net_param")


def test_the_solver_tool_upgrades_the_nets_inside(tmp_path):
    new = tmp_path / "new"
    done = run_tool("upgrade_solver_proto_text", solver_file(tmp_path, "net_param", V1), new)
    assert done.returncode == 0, done.stderr
    assert types(text_format.Parse(new.read_text(), caffe_pb2.SolverParameter()).net_param) == TYPES


@pytest.mark.parametrize(
    ("kind", "content", "cause"),
    [
        ("text", 'layers { layer { type: "relu" num_output: 3 } }', "num_output for layer type"),
        ("text", 'layers { name: "cut', "file.prototxt:1:"),
        ("binary", "", "file.prototxt"),
        ("binary", "not weights", "file.prototxt"),
    ],
)
def test_a_failed_upgrade_leaves_the_output_alone(tmp_path, kind, content, cause):
    (tmp_path / "out").write_text("as before")
    done = run_tool(f"upgrade_net_proto_{kind}", saved(tmp_path, content), tmp_path / "out")
    assert done.returncode > 0
    assert cause in done.stderr
    assert (tmp_path / "out").read_text() == "as before"


@pytest.mark.parametrize("shapes", ["input_dim: [1, 2, 3, 4, 5]", "input_shape { dim: 1 }"])
def test_an_input_without_its_shape_is_refused(tmp_path, shapes):
    with pytest.raises(caffe.Error, match=r"file.prototxt': each input needs one input_shape"):
        caffe.read_net(saved(tmp_path, f'input: ["a", "b"] {shapes}'))


def test_filter_net_follows_phase_stage_and_level(tmp_path):
    rules = {
        "train": "include { phase: TRAIN }",
        "staged": 'include { stage: "s" }',
        "low": "exclude { min_level: 2 }",
    }
    text = inputs(x=(1,)) + "".join(layer("ReLU", n, ["x"], extra=r) for n, r in rules.items())
    net = caffe.read_net(saved(tmp_path, text))

    def kept(**state):
        return [each.name for each in caffe.filter_net(net, caffe_pb2.NetState(**state)).layer]

    assert kept(phase=caffe.TRAIN) == ["input", "train", "low"]
    assert kept(phase=caffe.TEST, stage=["s"], level=2) == ["input", "staged"]
    assert len(net.layer) == 4
    with pytest.raises(TypeError, match="NetState"):
        caffe.filter_net(net, caffe.TEST)

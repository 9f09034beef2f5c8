"""The precision option: where it is written, and what it means for a run's identity."""

import dataclasses
from pathlib import Path

import caffe
import pytest
from caffe.proto.caffe_pb2 import MIXED

import rankcaffe
from rankcaffe import RankcaffeError, Recipe, Run
from support import netkit

LENET = Recipe("lenet", epochs=1)


def test_prototxt_writes_it_into_the_solver_alone(cli, digits):
    cli("prototxt", "mnist", "--source", digits.source, "--precision", "mixed", "--out", "nets")
    assert caffe.read_solver("nets/solver.prototxt").precision == MIXED
    assert "precision" not in Path("nets/deploy.prototxt").read_text()


def test_it_is_part_of_a_runs_identity_and_float32_is_what_runs_had(digits):
    recipes = {name: dataclasses.replace(LENET, precision=name) for name in ("float32", "mixed")}
    plain = Run.open(rankcaffe.train(digits, LENET).folder)
    runs = {name: Run.open(rankcaffe.train(digits, each).folder) for name, each in recipes.items()}
    assert plain.net_digest == runs["float32"].net_digest != runs["mixed"].net_digest
    again = rankcaffe.train(digits, recipes["float32"], out=plain.folder, resume_existing=True)
    assert again == plain.result()
    with pytest.raises(RankcaffeError, match="started with precision mixed, not float32"):
        rankcaffe.train(digits, LENET, out=runs["mixed"].folder, resume_existing=True)


def test_training_is_mixed_when_resumed_too_and_scoring_is_not(digits, monkeypatch, capsys):
    built, get_solver = [], caffe.get_solver
    monkeypatch.setattr(
        "caffe.get_solver", lambda path: built.append(caffe.read_solver(path)) or get_solver(path)
    )
    result = rankcaffe.train(digits, dataclasses.replace(LENET, precision="mixed"), device="cpu")
    assert ("precision mixed has no effect" in capsys.readouterr().err) != caffe.has_bfloat16()
    result = rankcaffe.resume(result, epochs=2)
    assert {each.train_net_param.precision for each in built} == {MIXED}
    assert MIXED not in {built[-1].precision, built[-1].test_net_param[0].precision}
    assert rankcaffe.evaluate(result).outputs == pytest.approx(result.test_outputs, rel=1e-6)


def test_a_solver_file_keeps_its_own_unless_the_option_is_given(cli, tmp_path):
    def written(solver, *options):
        printed = cli("prototxt", "--solver", solver, *options, "--out", "nets").stderr
        return printed, "".join(path.read_text() for path in Path("nets").glob("*.prototxt"))

    net = netkit.classifier(netkit.images_lmdb(tmp_path / "lmdb"))
    printed, text = written(netkit.write_solver(tmp_path, net), "--precision", "mixed")
    assert "changed solver: precision MIXED" in printed
    assert text.count("precision: MIXED") == 1
    net = "precision: MIXED " + net.replace('"InnerProduct"', '"InnerProduct" precision: MIXED')
    solver = netkit.write_solver(tmp_path, net, precision="MIXED")
    assert written(solver)[1].count("precision: MIXED") >= 3
    assert "precision:" not in written(solver, "--precision", "float32")[1]


def test_stock_caffe_gets_a_net_without_it():
    layer = netkit.layer("ReLU", "y", ["x"], extra="precision: MIXED")
    Path("deploy.prototxt").write_text(f"precision: MIXED {netkit.inputs(x=[1, 2])} {layer}")
    caffe.Net("deploy.prototxt", caffe.TEST).save("net.caffemodel")
    out = rankcaffe.export_model("deploy.prototxt", "out", format="caffe", weights="net.caffemodel")
    assert "ReLU" in (text := (out / "deploy.prototxt").read_text())
    assert "precision" not in text


def test_a_sweep_that_gains_the_axis_keeps_its_trials(digits):
    options = {"dataset": "mnist", "source": digits.source, "arch": "lenet", "epochs": 1}
    sweep = {"seeds": [1], "options": options}
    (earlier,) = rankcaffe.run_sweep(sweep, "out", check_only=True)
    sweep |= {"grid": {"precision": ["mixed", "float32"]}, "baseline": {"precision": "float32"}}
    mixed, plain = rankcaffe.run_sweep(sweep, "out", check_only=True)
    assert mixed != plain == earlier

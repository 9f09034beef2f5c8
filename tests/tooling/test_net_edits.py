"""The options on nets that we did not generate."""

from pathlib import Path

import caffe
import numpy as np
import pytest
from caffe.proto import caffe_pb2
from caffe.proto.caffe_pb2 import LayerParameter, NetParameter, PoolingParameter, SolverParameter
from google.protobuf import text_format
from hypothesis import given
from hypothesis import strategies as st

from rankcaffe import DataSpec, RankcaffeError, Recipe
from rankcaffe.data.prepare import expected_data
from rankcaffe.nets import content, paths, surgery
from rankcaffe.nets.adapt import adapt
from rankcaffe.nets.generate import generate
from rankcaffe.nets.solver_file import job_of
from rankcaffe.options import HEADS


def layer(name, kind, bottom, fields="", top=None):
    blobs = f"bottom: '{bottom}' top: '{top or name}'"
    return f"layer {{ name: '{name}' type: '{kind}' {blobs} {fields} }}"


def pool(name, bottom, fields):
    return layer(name, "Pooling", bottom, f"pooling_param {{ {fields} }}")


def dense(name, bottom, more=""):
    fields = "inner_product_param { num_output: 4 weight_filler { type: 'xavier' } }"
    return layer(name, "InnerProduct", bottom, f"{fields} {more}")


DATA = """layer { name: 'in' type: 'DummyData' top: 'x' top: 'y' dummy_data_param {
    shape { dim: [2, 3, 12, 12] } shape { dim: 2 }
    data_filler { type: 'gaussian' } data_filler { value: 1 } } }"""
LOSS = "layer { name: 'loss' type: 'SoftmaxWithLoss' bottom: 'out' bottom: 'y' top: 'loss' }"
NET = [
    pool("p1", "x", "kernel_size: 3 stride: 2"),
    pool("p2", "p1", "pool: AVE kernel_size: 2 stride: 2"),
    pool("spelt_out", "p2", "pool: AVE kernel_size: 3"),
    pool("global", "spelt_out", "global_pooling: true"),
    dense("fc1", "global"),
    layer("act1", "TanH", "fc1"),
    layer("drop1", "Dropout", "act1", "dropout_param { dropout_ratio: 0.25 }"),
    dense("fc2", "drop1"),
    layer("act2", "ELU", "fc2", top="fc2"),
    dense("out", "fc2"),
    LOSS,
]
SOLVER = "base_lr: 0.1 lr_policy: 'fixed' max_iter: 100 test_iter: 1 test_interval: 50"


def own_job(layers=NET, settings=""):
    net = text_format.Parse(DATA + "".join(layers), NetParameter())
    return job_of(text_format.Parse(f"{SOLVER} {settings}", SolverParameter()), net, [net])


def changed(layers=NET, settings="", **options):
    return adapt(own_job(layers, settings), Recipe(solver="mine", **options), 1)


def methods(job):
    return {
        each.name: PoolingParameter.PoolMethod.Name(each.pooling_param.pool)
        for each in job.net.layer
        if each.type == "Pooling"
    }


def trained_once(job):
    job.write(Path())
    solver = caffe.get_solver("solver.prototxt")
    solver.step(1)
    return solver


def test_pool_replaces_the_local_layers():
    job = changed(pool="rankave")
    assert methods(job) == {"p1": "RANKAVE", "p2": "RANKAVE", "spelt_out": "AVE", "global": "MAX"}
    assert content.describe_changes(*map(content.settings, (own_job(), job))) == [
        "p1: pool RANKAVE, select_num 5",
        "p2: pool RANKAVE (was AVE), select_num 2",
    ]
    assert [each.pooling_param.select_num for each in job.deploy.layer[1:3]] == [5, 2]


def test_pool_layers_picks_others():
    job = changed(pool="rankweighting", p_a=0.25, pool_layers="global, p2")
    assert [name for name, how in methods(job).items() if how == "RANKWEIGHTING"] == [
        "p2",
        "global",
    ]
    assert job.net.layer[4].pooling_param.p_a == 0.25


def test_named_layers_of_an_architecture():
    data = expected_data(DataSpec("cifar10"))
    job = generate(data, Recipe("nin", "rankave", select_num=9, pool_layers="scores"), [])
    assert methods(job) == {"pool1": "MAX", "pool2": "MAX", "scores": "RANKAVE"}
    job = generate(data, Recipe("lenet", head="drop", head_layers="scores"), [])
    assert surgery.instantiate(job.deploy).dropout_rates == {"scores": pytest.approx(0.3)}


@pytest.mark.parametrize(
    ("options", "rates"),
    [
        ({"head": "dense"}, {}),
        ({"head": "dropout"}, {"drop1": 0.25, "fc2_drop": 0.5}),
        ({"head": "drop"}, {"fc1": 0.3, "fc2": 0.3}),
        ({"head": "fixed", "drop_rate": 0.1}, {"fc1": 0.1, "fc2": 0.1}),
        ({"head": "gaussian", "head_layers": "out"}, {"drop1": 0.25, "out": 0.3}),
        ({"drop_rate": 0.1}, {"drop1": 0.1}),
        ({"drop_rate": 0.1, "head_layers": "fc2"}, {"drop1": 0.25, "fc2_drop": 0.1}),
        ({"dropout_schedule": "0:0.4"}, {"drop1": 0.4}),
    ],
)
def test_heads_and_rates(options, rates):
    solver = trained_once(changed(settings="epoch_size: 2", **options))
    assert solver.net.dropout_rates == pytest.approx(rates)


@pytest.mark.parametrize("head", HEADS)
def test_a_head_changes_nothing_else(head):
    """Without masks, every head computes what the net did."""
    settings = "random_seed: 1 dropout_rate: '0' epoch_size: 2"
    unrated = [text.replace("dropout_ratio: 0.25", "") for text in NET]
    scores = []
    for job in (own_job(unrated, settings), changed(unrated, settings, head=head, drop_rate=0)):
        job.write(Path())
        net = caffe.get_solver("solver.prototxt").net
        net.blobs["x"].data[...] = np.arange(864).reshape(2, 3, 12, 12) % 7
        scores.append(net.forward(["out"], start="p1")["out"].copy())
    assert scores[0].any()
    np.testing.assert_allclose(*scores, rtol=1e-5)


def test_twins_share_a_fixed_mask():
    twins = [dense(name, "x", "param { name: 'w' }") for name in ("a", "b")]
    both = "layer { name: 'sum' type: 'Eltwise' bottom: ['a', 'b'] top: 'sum' }"
    net = trained_once(changed([*twins, both, dense("out", "sum"), LOSS], head="fixed")).net
    assert (net.fixed_mask("a") == net.fixed_mask("b")).all()


def test_epochs_scale_the_steps():
    settings = "epoch_size: 50 iter_size: 5 stepsize: 40 stepvalue: [20, 90]"
    solver = changed(settings=settings, epochs=4).solver
    assert (solver.max_iter, solver.stepsize, solver.stepvalue) == (20, 8, [4, 18])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pool": "ave"}, "no local Pooling layer"),
        ({"head": "drop"}, "no hidden dense layer"),
        ({"head_layers": "loss"}, "it has out"),
        ({"epochs": 2}, "needs epoch_size"),
        ({"crop": 2}, "one Data or ImageData layer"),
    ],
)
def test_an_option_that_finds_nothing_is_refused(options, message):
    with pytest.raises(RankcaffeError, match=message):
        changed([dense("out", "x"), LOSS], **options)


@given(*[st.lists(st.sampled_from("abcde"), max_size=8)] * 2)
def test_merged_phases_come_apart_again(train, test):
    nets = [NetParameter(layer=[LayerParameter(name=n) for n in names]) for names in (train, test)]
    merged = surgery.merge_phases(*nets)
    assert [surgery.in_phase(merged, phase) for phase in (caffe.TRAIN, caffe.TEST)] == nets


NAMES = st.from_regex(r"[a-zé][a-z1 ./]{0,8}g", fullmatch=True)


@given(st.lists(st.tuples(NAMES, st.integers(-(2**31), 2**31 - 1)), min_size=1))
def test_list_entries(entries):
    lines = "".join(f"{name}\t{label} \r\n\r\n" for name, label in entries)
    Path("list").write_text(lines, "utf-8-sig", newline="")
    found = paths.list_entries(caffe_pb2.ImageDataParameter(source="list"))
    assert found == [(name, str(n)) for name, n in entries]

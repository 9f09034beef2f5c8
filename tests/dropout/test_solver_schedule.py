import gc
import os
import subprocess
import sys
from pathlib import Path

import caffe
import lmdb
import numpy as np
import pytest

from support.dropout_nets import dropout_layer, input_layer, make_net, make_solver, per_node_layer

BATCH = 10
ONES = f"""layer {{ name: "x" type: "DummyData" top: "x" dummy_data_param {{
             shape {{ dim: {BATCH} dim: 2000 }} data_filler {{ type: "constant" value: 1 }} }} }}"""
FOLLOWERS = ONES + dropout_layer() + per_node_layer("num_output: 2", mask_top=True)
SCHEDULE = 'dropout_rate: "0*2:0.5:0.2->0.6*2" epoch_size: 40'
# At two iterations an epoch.
RATES = [0, 0, 0, 0, 0.5, 0.5, 0.2, 0.3, 0.4, 0.5, 0.6, 0.6]


def assert_dropped(net, rate):
    for top in ("drop", "fc_mask"):
        values = net.blobs[top].data
        assert (values == 0).mean() == pytest.approx(rate, abs=0.015 if rate else 0)
        assert values.max() == pytest.approx(1 / (1 - rate))


@pytest.mark.parametrize("snapshot_format", ["BINARYPROTO", "HDF5"])
def test_share_of_zeros_with_iter_size_and_across_a_restore(device, tmp_path, snapshot_format):
    fields = f"{SCHEDULE} iter_size: 2 random_seed: 3 snapshot_format: {snapshot_format}"
    solver = make_solver(tmp_path, FOLLOWERS, fields)
    for iteration, rate in enumerate(RATES):
        if iteration == 7:
            solver.snapshot()
            solver = make_solver(tmp_path, FOLLOWERS, fields)
            solver.restore(str(next(tmp_path.glob("model_iter_7.solverstate*"))))
        assert solver.net.dropout_rates == pytest.approx({"drop": rate, "fc": rate})
        solver.step(1)
        assert_dropped(solver.net, rate)


def test_hand_written_loop(device, tmp_path):
    solver = make_solver(tmp_path, FOLLOWERS, f"{SCHEDULE} iter_size: 2 random_seed: 3")
    for rate in RATES:
        solver.net.forward()
        assert_dropped(solver.net, rate)
        solver.net.backward()
        solver.apply_update()


def test_solve(device, tmp_path):
    solver = make_solver(tmp_path, FOLLOWERS, f"{SCHEDULE} random_seed: 3 max_iter: 15")
    solver.solve()
    assert_dropped(solver.net, 0.3)  # iteration 14, at four an epoch


def test_caffe_train_logs_the_layers_and_each_entry(tmp_path):
    make_solver(tmp_path, FOLLOWERS, f"{SCHEDULE} max_iter: 14 solver_mode: CPU")
    log = subprocess.run(
        [Path(sys.executable).with_name("caffe"), "train", "-solver", tmp_path / "solver.prototxt"],
        env=os.environ | {"GLOG_minloglevel": "0"},
        capture_output=True,
        text=True,
        check=True,
    ).stderr
    assert "follow the solver's dropout_rate: drop, fc\n" in log
    assert [line.split("] ")[1] for line in log.splitlines() if "layer drop follows" in line] == [
        'After 0 epochs, layer drop follows dropout schedule entry 1 "0*2"',
        'After 2 epochs, layer drop follows dropout schedule entry 2 "0.5"',
        'After 3 epochs, layer drop follows dropout schedule entry 3 "0.2->0.6*2"',
    ]


def test_each_gpu_counts(tmp_path):
    caffe.set_solver_count(4)
    try:
        solver = make_solver(tmp_path, FOLLOWERS, SCHEDULE)
    finally:
        caffe.set_solver_count(1)
    solver.step(2)
    assert solver.net.dropout_rates["drop"] == 0.5


def test_epoch_size_defaults_to_the_records_of_the_data_layer(tmp_path):
    datum = caffe.io.array_to_datum(np.ones((1, 2, 2), np.uint8)).SerializeToString()
    with lmdb.open(str(tmp_path / "db")) as database, database.begin(write=True) as writer:
        for index in range(25):
            writer.put(b"%02d" % index, datum)
    data = f"""layer {{ name: "x" type: "Data" top: "x"
                 data_param {{ source: "{tmp_path / "db"}" backend: LMDB batch_size: 10 }} }}"""
    solver = make_solver(tmp_path, data + dropout_layer(), 'dropout_rate: "0->0.5*2"')
    solver.step(3)
    assert solver.net.dropout_rates["drop"] == pytest.approx(0.5 * 30 / 50)


def test_a_layers_own_rate_or_schedule_wins(tmp_path):
    layers = [
        dropout_layer(name="follows"),
        dropout_layer("dropout_ratio: 0.5", name="own_rate"),
        dropout_layer('schedule: "0.1:0.7"', name="own_schedule"),
        per_node_layer("num_output: 1 drop_rate: 0.25", name="own_drop_rate"),
        per_node_layer('num_output: 1 schedule: "0:0.6"', name="own_node_schedule"),
        per_node_layer("num_output: 1 fixed_mask: true", name="fixed"),
    ]
    solver = make_solver(tmp_path, ONES + "".join(layers), 'dropout_rate: "0:0.3" epoch_size: 10')
    solver.step(1)
    assert list(solver.net.dropout_rates.values()) == pytest.approx([0.3, 0.5, 0.7, 0.25, 0.6, 0.2])


def test_a_layers_schedule_needs_none_in_the_solver(tmp_path):
    solver = make_solver(tmp_path, ONES + dropout_layer('schedule: "0:0.7"'), "epoch_size: 10")
    solver.step(1)
    assert solver.net.dropout_rates == {"drop": 0.7}


def test_monte_carlo_test_nets_follow_the_schedule(tmp_path):
    layers = ONES + dropout_layer("sample_at_test: true") + dropout_layer(name="identity")
    fields = 'dropout_rate: "0:0.75" epoch_size: 10 test_iter: 1 test_interval: 99 random_seed: 1'
    solver = make_solver(tmp_path, layers, f"{fields} test_initialization: false")
    solver.step(1)
    tops = solver.test_nets[0].forward()
    assert (tops["drop"] == 0).mean() == pytest.approx(0.75, abs=0.015)
    assert (tops["identity"] == 1).all()


def test_a_set_rate_replaces_the_schedule(tmp_path):
    solver = make_solver(tmp_path, FOLLOWERS, f"{SCHEDULE} random_seed: 3")
    for name in ("drop", "fc"):
        solver.net.set_dropout_rate(name, 0.8)
    solver.step(10)
    assert_dropped(solver.net, 0.8)


def test_a_net_that_outlives_its_solver_keeps_the_last_rate(tmp_path):
    solver = make_solver(tmp_path, FOLLOWERS, f"{SCHEDULE} random_seed: 3")
    solver.step(8)
    net = solver.net
    del solver
    gc.collect()
    net.forward()
    assert_dropped(net, 0.5)


@pytest.mark.parametrize(
    ("name", "rate", "message"),
    [("drop", 1, r"in \[0, 1\)"), ("x", 0.5, "no Dropout or"), ("missing", 0.5, "no Dropout or")],
)
def test_set_dropout_rate_refuses(name, rate, message):
    net = make_net((2,), dropout_layer())
    with pytest.raises(caffe.Error, match=f"{name}.*{message}"):
        net.set_dropout_rate(name, rate)
    assert net.dropout_rates == {"drop": 0.5}


@pytest.mark.parametrize(
    ("layers", "fields", "message"),
    [
        (dropout_layer(), 'dropout_rate: "0.5"', "needs epoch_size"),
        (dropout_layer('schedule: "0:0.5"'), "", "needs epoch_size"),
        (dropout_layer(), 'dropout_rate: "0.5" epoch_size: 0', "epoch_size is 0"),
        (dropout_layer(), 'dropout_rate: "" epoch_size: 1', 'dropout_rate, entry 1 ""'),
        (dropout_layer(), 'dropout_rate: "0:0.5*0"', r'dropout_rate, entry 2 "0.5\*0"'),
        ("", SCHEDULE, "governs no layer.*remove dropout_rate"),
        (
            dropout_layer("dropout_ratio: 0.5")
            + dropout_layer('schedule: "0"', name="b")
            + per_node_layer("num_output: 1 drop_rate: 0.1"),
            SCHEDULE,
            "dropout_ratio from layer drop, or schedule from layer b, or drop_rate from layer fc",
        ),
    ],
)
def test_solver_errors(tmp_path, layers, fields, message):
    with pytest.raises(caffe.Error, match=message):
        make_solver(tmp_path, input_layer((2, 2)) + layers, fields)

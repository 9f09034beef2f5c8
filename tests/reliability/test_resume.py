import multiprocessing
import random
import re
import shutil
import time
from pathlib import Path

import caffe
import numpy as np
import pytest

from support.netkit import (
    data,
    dense,
    images_lmdb,
    layer,
    solver,
    train_for_ever,
    weights,
    write_solver,
)

FORMATS = {"BINARYPROTO": "", "HDF5": ".h5"}
SOLVERS = {
    "SGD": "momentum: 0.9",
    "Nesterov": "momentum: 0.9",
    "AdaGrad": "",
    "RMSProp": "",
    "AdaDelta": "momentum: 0.9",
    "Adam": "momentum: 0.9",
}
SETTINGS = """
    iter_size: 2 weight_decay: 0.01 gamma: 0.5 stepvalue: [4, 13]
    test_iter: 1 test_interval: 3 dropout_rate: "0.1:0.2->0.6*9"
"""


def random_everywhere(source):
    """Shuffles, crops, mirrors, and samples in pooling and in both kinds of dropout."""
    augment = "transform_param { scale: 0.004 mirror: true crop_size: 5 }"
    filters = 'num_output: 4 kernel_size: 2 weight_filler { type: "xavier" }'
    sampled = "pooling_param { pool: RANKSTOCHASTIC kernel_size: 2 stride: 2 }"
    return (
        data(source, 4, "shuffle: true", augment)
        + layer("Convolution", "conv", ["data"], extra=f"convolution_param {{ {filters} }}")
        + layer("BatchNorm", "norm", ["conv"])
        + layer("Pooling", "pool", ["norm"], extra=sampled)
        + layer("Dropout", "drop", ["pool"], extra="dropout_param { sample_at_test: true }")
        + layer("PerNodeDrop", "hidden", ["drop"], extra="per_node_drop_param { num_output: 6 }")
        + dense("scores", "hidden", 3)
        + layer("SoftmaxWithLoss", "loss", ["scores", "label"])
    )


@pytest.fixture
def model(tmp_path):
    return random_everywhere(images_lmdb(tmp_path / "db"))


@pytest.mark.parametrize("seed", ["random_seed: 7", ""], ids=["seeded", "unseeded"])
@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("name", SOLVERS)
def test_ten_plus_ten_equals_twenty(tmp_path, model, name, kind, seed):
    extra = f"{SETTINGS} {SOLVERS[name]} {seed}"
    fields = {"type": f'"{name}"', "lr_policy": '"multistep"', "snapshot_format": kind}
    whole = solver(tmp_path, model, extra, snapshot=10, **fields)
    whole.step(20)
    resumed = solver(tmp_path, model, extra, **fields)
    resumed.step(2)  # What it did before must not matter.
    resumed.restore(tmp_path / f"run_iter_10.solverstate{FORMATS[kind]}")
    assert not np.array_equal(weights(resumed.net), weights(whole.net))
    resumed.step(10)
    np.testing.assert_array_equal(weights(resumed.net), weights(whole.net))
    scores = [each.test_nets[0].blobs["scores"].data for each in (whole, resumed)]
    np.testing.assert_array_equal(*scores)


def test_a_hand_written_loop_equals_step(tmp_path, model):
    stepped = solver(tmp_path, model, random_seed=3)
    stepped.step(6)
    by_hand = solver(tmp_path, model, random_seed=3)
    for _ in range(6):
        by_hand.net.clear_param_diffs()
        by_hand.net.forward()
        by_hand.net.backward()
        by_hand.apply_update()
    np.testing.assert_array_equal(weights(by_hand.net), weights(stepped.net))


def test_unseeded_runs_differ_and_a_new_seed_branches_a_snapshot(tmp_path, model):
    def finish(**fields):
        training = solver(tmp_path, model, **fields)
        training.restore(tmp_path / "run_iter_10.solverstate")
        training.step(3)
        return weights(training.net).tolist()

    assert weights(solver(tmp_path, model).net)[0] != weights(solver(tmp_path, model).net)[0]
    solver(tmp_path, model, random_seed=1).solve()
    assert finish() == finish(random_seed=1) != finish(random_seed=2)


def test_a_copied_folder_uses_its_own_weights(tmp_path, model):
    first = solver(tmp_path, model, snapshot_prefix=f'"{tmp_path}/a/run"')
    first.solve()
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    second = solver(tmp_path, model, snapshot_prefix=f'"{tmp_path}/a/run"')
    second.solve()
    second.restore(tmp_path / "b/run_iter_10.solverstate")
    np.testing.assert_array_equal(weights(second.net), weights(first.net))


def test_two_ranks_share_each_epoch_and_resume(tmp_path):
    model = data(images_lmdb(tmp_path / "db", 12, 12), 3, "shuffle: true")
    seen = []
    try:
        caffe.set_solver_count(2)
        for rank in (0, 1):
            caffe.set_solver_rank(rank)
            training = solver(tmp_path, model, random_seed=5, snapshot=1)
            for _ in range(2):
                training.step(1)
                seen += training.net.blobs["label"].data.tolist()
            training.restore(tmp_path / "run_iter_1.solverstate")
            assert training.net.forward()["label"].tolist() == seen[-3:]
    finally:
        caffe.set_solver_count(1)
        caffe.set_solver_rank(0)
    assert sorted(seen) == list(range(12))


def iteration_of(state):
    return int(re.search(r"_iter_(\d+)", state.name)[1])


@pytest.mark.unsanitized
def test_fifty_kills_each_resume_to_the_uninterrupted_weights(tmp_path, model):
    """The run saves at every iteration, so most kills land inside a save."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["caffe", "lmdb"])
    moments = random.Random(0)
    uninterrupted = solver(tmp_path, model, SETTINGS, random_seed=1, momentum=0.5)
    path = [weights(uninterrupted.net)]
    for trial in range(50):
        folder = tmp_path / str(trial)
        folder.mkdir()
        kind, suffix = list(FORMATS.items())[trial % 2]
        fields = {"random_seed": 1, "momentum": 0.5, "snapshot": 1, "snapshot_format": kind}
        file = write_solver(folder, model, SETTINGS, **fields)
        process = context.Process(target=train_for_ever, args=[file])
        process.start()
        while process.is_alive() and not any(folder.glob(f"*.solverstate{suffix}")):
            time.sleep(0.002)
        time.sleep(moments.uniform(0, 0.05))
        process.kill()
        process.join()
        assert process.exitcode == -9

        resumed = caffe.get_solver(file)
        resumed.restore(max(folder.glob(f"*.solverstate{suffix}"), key=iteration_of))
        resumed.step(3)
        while len(path) <= resumed.iter:
            uninterrupted.step(1)
            path.append(weights(uninterrupted.net))
        np.testing.assert_array_equal(weights(resumed.net), path[resumed.iter])


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096


@pytest.mark.skipif("libasan" in Path("/proc/self/maps").read_text(), reason="ASan holds memory")
@pytest.mark.unsanitized
def test_memory_is_flat_over_ten_thousand_iterations(tmp_path, model):
    caffe.set_threads(1)
    training = solver(tmp_path, model, test_iter=1, test_interval=20, snapshot=500, base_lr=0.001)
    training.step(1000)
    before = resident_bytes()
    for _ in range(10_000):
        training.step(1)
        assert training.net.blobs["scores"].data.shape == (4, 3)
    assert resident_bytes() - before < 256 * 1024

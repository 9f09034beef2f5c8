"""Order and exact resume in the data layers other than Data."""

import caffe
import numpy as np
import pytest
from caffe.proto import caffe_pb2
from hypothesis import given, settings
from hypothesis import strategies as st

from support.data_sources import (
    hdf5_data,
    hdf5_list,
    image_data,
    image_list,
    labels_of,
    window_data,
    window_file,
)
from support.netkit import data, dense, images_lmdb, layer, net, solver, weights

AUGMENT = "transform_param { scale: 0.004 mirror: true crop_size: 4 }"
SHUFFLE = "shuffle: true"
SOURCES = {
    "images": lambda folder: image_data(image_list(folder, 12), 5, extra=AUGMENT),
    "skipped images": lambda folder: image_data(image_list(folder, 12), 5, "rand_skip: 9", AUGMENT),
    "shuffled images": lambda folder: image_data(
        image_list(folder, 12), 5, f"{SHUFFLE} rand_skip: 9", AUGMENT
    ),
    "hdf5": lambda folder: hdf5_data(hdf5_list(folder, [3, 7, 2]), 5),
    "shuffled hdf5": lambda folder: hdf5_data(hdf5_list(folder, [3, 7, 2]), 5, SHUFFLE),
    "windows": lambda folder: window_data(window_file(folder, 9), 5, "context_pad: 1", AUGMENT),
}
HEAD = dense("scores", "data", 12) + layer("SoftmaxWithLoss", "loss", ["scores", "label"])


@pytest.fixture
def team():
    """Makes this thread one of two solvers."""
    caffe.set_solver_count(2)
    yield caffe.set_solver_rank
    caffe.set_solver_count(1)
    caffe.set_solver_rank(0)


@pytest.mark.parametrize(
    ("settings", "suffix"), [("random_seed: 7", ""), ("snapshot_format: HDF5", ".h5")]
)
@pytest.mark.parametrize("source", SOURCES)
def test_seven_plus_six_equals_thirteen(tmp_path, source, settings, suffix):
    model = SOURCES[source](tmp_path) + HEAD
    extra = f"{settings} momentum: 0.9 iter_size: 2 test_iter: 2 test_interval: 3"
    whole = solver(tmp_path, model, extra, snapshot=7)
    whole.step(13)
    resumed = solver(tmp_path, model, extra)
    resumed.step(2)
    resumed.restore(tmp_path / f"run_iter_7.solverstate{suffix}")
    resumed.step(6)
    np.testing.assert_array_equal(weights(resumed.net), weights(whole.net))
    scores = [each.test_nets[0].blobs["scores"].data for each in (whole, resumed)]
    np.testing.assert_array_equal(*scores)


@pytest.mark.parametrize("source", SOURCES)
def test_two_solvers_share_the_records_and_resume(tmp_path, team, source):
    model = SOURCES[source](tmp_path)
    batches = []
    for rank in (0, 1):
        team(rank)
        training = solver(tmp_path, model, random_seed=5, snapshot=1)
        for _ in range(6):
            training.step(1)
            batches.append({name: blob.data.copy() for name, blob in training.net.blobs.items()})
        training.restore(tmp_path / "run_iter_5.solverstate")
        np.testing.assert_equal(training.net.forward(), batches[-1])
    assert not np.array_equal(batches[0]["data"], batches[6]["data"])
    if source != "windows":
        labels = np.concatenate([batch["label"] for batch in batches])
        assert np.bincount(labels.astype(int)).tolist() == [5] * 12


@pytest.mark.parametrize("arrays_first", [True, False])
def test_memory_data_resumes_whenever_it_gets_its_arrays(tmp_path, arrays_first):
    shape = "memory_data_param { batch_size: 2 channels: 1 height: 1 width: 1 }"
    model = layer("MemoryData", "data", tops=["data", "label"], extra=shape)
    numbers = np.arange(10, dtype=np.float32).reshape(10, 1, 1, 1)
    first = solver(tmp_path, model, snapshot=7)
    first.net.set_input_arrays(numbers, numbers)
    first.step(7)

    second = solver(tmp_path, model)
    if arrays_first:
        second.net.set_input_arrays(numbers, numbers)
    second.restore(tmp_path / "run_iter_7.solverstate")
    if not arrays_first:
        second.net.set_input_arrays(numbers, numbers)
    assert labels_of(second.net, 2) == [4, 5, 6, 7]
    second.net.set_input_arrays(numbers, numbers)
    assert labels_of(second.net, 1) == [0, 1]


def test_a_state_of_format_1_moves_only_the_data_layers(tmp_path, capfd):
    model = hdf5_data(hdf5_list(tmp_path, [9]), 2, name="rows", tops=["label"])
    model += data(images_lmdb(tmp_path / "db", 11, 11), 3, tops=["x", "y"])
    training = solver(tmp_path, model, snapshot=2)
    training.step(2)
    path = tmp_path / "run_iter_2.solverstate"
    state = caffe_pb2.SolverState.FromString(path.read_bytes())
    assert state.resume.records == [4, 6]
    del state.resume.records[0]
    path.write_bytes(state.SerializeToString())
    training.restore(path)
    out = training.net.forward()
    assert (out["label"].tolist(), out["y"].tolist()) == ([0, 1], [6, 7, 8])
    assert "not those of the snapshot" not in capfd.readouterr().err


@settings(max_examples=20)
@given(
    st.lists(st.integers(0, 6), min_size=1, max_size=4).filter(sum),
    st.integers(1, 9),
    st.integers(0, 2**32 - 1),
)
def test_each_shuffled_epoch_holds_each_record_once(tmp_path_factory, sizes, batch, seed):
    folder, count = tmp_path_factory.mktemp("data"), sum(sizes)
    caffe.set_random_seed(seed)
    for text in (
        hdf5_data(hdf5_list(folder, sizes), batch, SHUFFLE),
        image_data(image_list(folder, count), batch, f"{SHUFFLE} rand_skip: {count}"),
    ):
        epochs = np.reshape(labels_of(net(text), 3 * count // batch + 1)[: 3 * count], (3, count))
        assert (np.sort(epochs) == np.arange(count)).all()


def test_shuffled_hdf5_rows_stay_whole_and_the_files_take_turns(tmp_path):
    caffe.set_random_seed(0)
    out = net(hdf5_data(hdf5_list(tmp_path, [3, 3, 3]), 9 * 200, SHUFFLE)).forward()
    np.testing.assert_allclose(out["data"], (out["label"][:, None] + [0, 1]) / 10, rtol=1e-6)
    assert set(out["label"][::9]) == set(range(9))


def test_two_layers_on_one_list_shuffle_independently(tmp_path):
    """Siamese nets make their pairs that way."""
    source = image_list(tmp_path, 20)
    second = image_data(source, 20, SHUFFLE, name="second", tops=["x", "y"])
    out = solver(tmp_path, image_data(source, 20, SHUFFLE) + second, random_seed=1).net.forward()
    assert out["label"].tolist() != out["y"].tolist()


def test_rand_skip_moves_the_start_of_training_only(tmp_path):
    model = image_data(image_list(tmp_path, 8), 1, "rand_skip: 3")
    starts = set()
    for seed in range(20):
        training = solver(tmp_path, model, random_seed=seed, test_iter=1, test_interval=1)
        training.step(1)
        starts.add(training.net.blobs["label"].data.item())
        assert training.test_nets[0].blobs["label"].data.item() == 0
    assert starts == {0, 1, 2}


@pytest.mark.parametrize("source", [name for name in SOURCES if name != "windows"])
def test_a_seeded_score_repeats_the_solvers_test(tmp_path, source):
    def labels(built, score):
        seen = []
        score(lambda: seen.extend(built.blobs["label"].data.tolist()))
        return seen

    model = SOURCES[source](tmp_path)
    training = solver(tmp_path, model, random_seed=4, test_iter=1, test_interval=1)
    expected = labels(training.test_nets[0], lambda note: training.score(after_batch=note))
    assert sorted(expected) == list(range(12))
    alone = net(model, phase=caffe.TEST)
    assert labels(alone, lambda note: alone.score(after_batch=note, seed=4)) == expected


def test_the_orders_are_a_stored_format(tmp_path):
    def first_labels(source):
        return labels_of(solver(tmp_path, SOURCES[source](tmp_path), random_seed=1).net, 3)

    assert first_labels("shuffled images") == [3, 8, 4, 9, 6, 7, 1, 5, 0, 10, 11, 2, 0, 11, 5]
    assert first_labels("shuffled hdf5") == [2, 0, 1, 5, 6, 7, 3, 9, 4, 8, 11, 10, 10, 11, 0]
    assert first_labels("windows") == [0, 0, 0, 0, 7, 0, 0, 0, 0, 7, 0, 0, 0, 0, 2]

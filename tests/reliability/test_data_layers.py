import os
import re
import tempfile
from pathlib import Path

import caffe
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.data_sources import hdf5_data, hdf5_list, image_data, image_list, labels_of
from support.netkit import (
    data,
    images_lmdb,
    inputs,
    net,
    record,
    run_python,
    solver,
    write_lmdb,
)

PIXEL = np.zeros((1, 2, 2))


def numbered(path, count):
    return write_lmdb(path, (record(PIXEL, label) for label in range(count)))


def test_an_empty_missing_or_cut_database(tmp_path):
    with pytest.raises(caffe.Error, match=r"layer 'data': .*empty': the database holds no records"):
        net(data(write_lmdb(tmp_path / "empty", [])))
    with pytest.raises(caffe.Error, match=r"gone': No such file"):
        net(data(tmp_path / "gone"))
    file = images_lmdb(tmp_path / "cut", count=500) / "data.mdb"
    os.truncate(file, file.stat().st_size // 2)
    with pytest.raises(caffe.Error, match="cut short"):
        net(data(file.parent))


def test_a_read_only_database():
    with tempfile.TemporaryDirectory() as folder:
        numbered(folder, 4)
        for path in (*Path(folder).iterdir(), Path(folder)):
            path.chmod(0o555)
        done = run_python(
            "import caffe, os\n"
            "if os.geteuid() == 0: os.setuid(65534)\n"
            f"print(caffe.Net.from_string({data(folder)!r}, caffe.TRAIN).forward()['label'])"
        )
    assert done.stdout == "[0. 1. 2. 3.]\n", done.stderr


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (record(np.zeros((1, 3, 2)), 0), "its size is 1 x 3 x 2"),
        (record(PIXEL, 0).replace(b"\x10\x02", b"\x10\x09"), "it holds 4 values"),
        (b"not a datum", "it is not a Datum"),
    ],
)
def test_the_prefetch_thread_reports_a_bad_record_in_its_turn(device, tmp_path, bad, cause):
    built = net(data(write_lmdb(tmp_path, [record(PIXEL, 7)] * 5 + [bad])))
    assert labels_of(built, 1) == [7] * 4
    for _ in range(2):
        with pytest.raises(caffe.Error, match=f"^layer 'data': record '00000005': {cause}"):
            built.forward()


@settings(max_examples=20)
@given(st.integers(1, 40), st.integers(1, 9), st.integers(0, 2**32 - 1))
def test_each_shuffled_epoch_holds_each_record_once(tmp_path_factory, count, batch, seed):
    caffe.set_random_seed(seed)
    built = net(data(numbered(tmp_path_factory.mktemp("db"), count), batch, "shuffle: true"))
    epochs = np.reshape(labels_of(built, 3 * count)[: 3 * count], (3, count))
    assert (np.sort(epochs) == np.arange(count)).all()


def test_shuffling_is_seeded_new_each_epoch_and_shared_by_the_layers(tmp_path):
    first = data(numbered(tmp_path / "a", 30), 30, "shuffle: true")
    second = data(numbered(tmp_path / "b", 30), 30, "shuffle: true", name="b", tops=("x", "y"))

    def epochs(seed, blob="label"):
        caffe.set_random_seed(seed)
        return labels_of(net(first, second), 2, blob)

    assert epochs(1) == epochs(1, "y") != epochs(2)
    assert epochs(1)[:30] != epochs(1)[30:]


def test_shuffling_is_uniform(tmp_path):
    built = net(data(numbered(tmp_path, 4), 4 * 6000, "shuffle: true"))
    _, counts = np.unique(np.reshape(labels_of(built, 1), (-1, 4)), axis=0, return_counts=True)
    assert len(counts) == 24
    assert ((counts - 250) ** 2 / 250).sum() < 60  # Chi-squared, 23 degrees: p = 4e-5.


def hdf5_source(folder):
    return hdf5_data(hdf5_list(folder, [2, 5]), 2)


def image_source(folder):
    return image_data(image_list(folder, 7), 2)


def lmdb_source(folder):
    return data(numbered(folder / "db", 7), 2)


@pytest.mark.parametrize("source", [lmdb_source, hdf5_source, image_source])
def test_each_test_pass_starts_at_the_first_record(tmp_path, capfd, source):
    extra = f"test_iter: 2 test_interval: 1 test_net_param {{ {source(tmp_path)} }}"
    training = solver(tmp_path, inputs(x=(1,)), extra)
    assert re.search(r"has 7 samples.* 2 iterations.* scores 4", capfd.readouterr().err)
    for _ in range(3):
        training.step(1)
        assert training.test_nets[0].blobs["label"].data.tolist() == [2, 3]


def test_full_coverage_is_not_reported(tmp_path, capfd):
    solver(tmp_path, data(numbered(tmp_path / "db", 8)), "test_iter: 2 test_interval: 1")
    assert "samples" not in capfd.readouterr().err

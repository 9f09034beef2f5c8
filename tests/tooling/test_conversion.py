import tracemalloc

import caffe
import numpy as np
import pytest
from caffe.proto import caffe_pb2
from scipy.ndimage import gaussian_filter
from scipy.signal import correlate

from rankcaffe import DataSpec, RankcaffeError, prepare_data
from rankcaffe.data import whitening
from rankcaffe.data.prepare import find_data
from support import synthetic
from support.synthetic import as_set, read_lmdb


def test_sorted_input_is_shuffled_and_split_without_overlap(tmp_path):
    splits = synthetic.write_idx(tmp_path / "in")
    dataset = prepare_data(DataSpec("mnist", "in", validation=0.25))
    train, held_out = read_lmdb(dataset.lmdb("train")), read_lmdb(dataset.lmdb("validation"))
    assert dataset.counts == {"train": 150, "validation": 50, "test": 53}
    assert sorted(as_set(*train) + as_set(*held_out)) == as_set(*splits["train"])
    assert len(set(train[1][:20])) > 5
    mean = caffe_pb2.BlobProto.FromString((dataset.folder / "mean.binaryproto").read_bytes())
    np.testing.assert_allclose(caffe.io.blobproto_to_array(mean)[0], train[0].mean(0), rtol=1e-6)


def test_converting_again_replaces_only_our_files(tmp_path):
    synthetic.write_idx(tmp_path / "both")
    prepare_data(DataSpec("mnist", "both", validation=0.5), "both")
    splits = synthetic.write_idx(tmp_path / "both", train=30)
    dataset = prepare_data(DataSpec("mnist", "both"), "both")
    assert as_set(*read_lmdb(dataset.lmdb("train"))) == as_set(*splits["train"])
    assert not (tmp_path / "both/validation_lmdb").exists()
    assert len(list((tmp_path / "both").glob("*.gz"))) == 4


def test_someone_elses_lmdb_is_not_replaced(tmp_path):
    synthetic.write_idx(tmp_path / "in")
    (tmp_path / "out/train_lmdb").mkdir(parents=True)
    with pytest.raises(RankcaffeError, match="not written by rankcaffe"):
        prepare_data(DataSpec("mnist", "in"), "out")


def test_cache_is_reused_until_the_source_changes(tmp_path):
    synthetic.write_idx(tmp_path / "in")
    first = find_data(DataSpec("mnist", "in"))
    written = (first.folder / "dataset.json").stat().st_mtime_ns
    assert find_data(DataSpec("mnist", "in")) == first
    assert (first.folder / "dataset.json").stat().st_mtime_ns == written
    synthetic.write_idx(tmp_path / "in", seed=5)
    assert find_data(DataSpec("mnist", "in")).digest != first.digest


def test_data_in_the_default_folder_is_found_and_split_anew(tmp_path):
    splits = synthetic.write_idx(tmp_path / "in")
    converted = prepare_data(DataSpec("mnist", "in"))
    assert find_data(DataSpec("mnist")) == converted
    resplit = find_data(DataSpec("mnist", validation=0.1))
    parts = [as_set(*read_lmdb(resplit.lmdb(split))) for split in ("train", "validation")]
    assert [len(part) for part in parts] == [180, 20]
    assert sorted(parts[0] + parts[1]) == as_set(*splits["train"])
    with pytest.raises(RankcaffeError, match="converted with dataset mnist, not cifar10"):
        find_data(DataSpec("cifar10", converted.folder))


def test_memory_does_not_follow_the_size_of_the_data(tmp_path):
    synthetic.write_idx(tmp_path / "in", train=1, test=1, side=200, gzipped=False)
    for name, shape in (("images-idx3", (2500, 200, 200)), ("labels-idx1", (2500,))):
        content = synthetic.idx_bytes(np.zeros(shape, np.uint8))
        (tmp_path / f"in/t10k-{name}-ubyte").write_bytes(content)
    tracemalloc.start()
    try:
        assert prepare_data(DataSpec("mnist", "in")).counts["test"] == 2500
        assert tracemalloc.get_traced_memory()[1] < 40e6  # The images are 100 MB.
    finally:
        tracemalloc.stop()


def test_whitening_removes_the_correlation_between_neighbours():
    noise = np.random.default_rng(0).normal(size=(40, 1, 32, 32))
    images = (128 + 60 * (noise * 0.3 + 2 * gaussian_filter(noise, (0, 0, 2, 2)))).clip(0, 255)
    white = correlate(images - 128, whitening.fit_filter(images.astype(np.uint8)), "valid")

    def neighbour_correlation(x):
        return np.corrcoef(x[..., 1:].ravel(), x[..., :-1].ravel())[0, 1]

    assert neighbour_correlation(images) > 0.5
    assert abs(neighbour_correlation(white)) < 0.1

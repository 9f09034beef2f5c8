import gzip
import os
import pickle
import shutil
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from rankcaffe import DataSpec, RankcaffeError, prepare_data
from rankcaffe.data import cifar, idx, norb
from support import synthetic
from support.synthetic import as_set, read_lmdb


def assert_holds(dataset, splits):
    assert as_set(*read_lmdb(dataset.lmdb("train"))) == as_set(*splits["train"])
    for stored, written in zip(read_lmdb(dataset.lmdb("test")), splits["test"], strict=True):
        np.testing.assert_array_equal(stored, written)


@pytest.mark.parametrize("gzipped", [False, True])
@pytest.mark.parametrize(
    "rename",
    [str, str.upper, lambda n: n.replace("-idx", ".idx"), lambda n: n.removesuffix(".gz")],
)
def test_idx_files_however_they_were_saved(tmp_path, gzipped, rename):
    splits = synthetic.write_idx(tmp_path / "in/MNIST/raw", 20, 7, gzipped=gzipped)
    for path in list((tmp_path / "in/MNIST/raw").iterdir()):
        path.rename(path.with_name(rename(path.name)))
    assert_holds(prepare_data(DataSpec("mnist", "in")), splits)


@pytest.mark.parametrize("archive", ["zip", "gztar", "xztar", "tar"])
def test_archives(tmp_path, archive):
    splits = synthetic.write_cifar(tmp_path / "in/cifar-10-batches-bin")
    source = shutil.make_archive("cifar", archive, "in")
    assert_holds(prepare_data(DataSpec("cifar10", source)), splits)


def test_published_archive_inside_the_source_folder(tmp_path):
    splits = synthetic.write_cifar(tmp_path / "in/cifar-10-batches-py", pickled=True)
    shutil.make_archive("downloads/cifar-10-python", "gztar", "in")
    assert_holds(prepare_data(DataSpec("cifar10", "downloads")), splits)


@pytest.mark.parametrize("archive", ["zip", "gztar", "xztar"])
@pytest.mark.parametrize("cut", [3, 5000])
def test_truncated_archive(tmp_path, archive, cut):
    synthetic.write_cifar(tmp_path / "in")
    source = shutil.make_archive("cifar", archive, "in")
    os.truncate(source, os.stat(source).st_size - cut)  # noqa: PTH116
    with pytest.raises(RankcaffeError, match=r"cifar\.\S+ is truncated"):
        prepare_data(DataSpec("cifar10", source))


@pytest.mark.parametrize(("pickled", "protocol"), [(False, 0), (True, 2), (True, 5)])
@pytest.mark.parametrize("labels", ["fine", "coarse"])
def test_cifar100(tmp_path, pickled, protocol, labels):
    splits = synthetic.write_cifar(tmp_path / "in", True, pickled, protocol)
    dataset = prepare_data(DataSpec("cifar100", "in", labels=labels))
    divisor = 5 if labels == "coarse" else 1
    assert_holds(dataset, {split: (x, y // divisor) for split, (x, y) in splits.items()})
    assert dataset.classes == [f"{labels}{n}" for n in range(100 // divisor)]


def test_a_pickle_cannot_call_functions(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, ("made",)

    synthetic.write_cifar(tmp_path / "in", pickled=True)
    (tmp_path / "in/data_batch_2").write_bytes(pickle.dumps({"data": MakesFolder()}))
    with pytest.raises(RankcaffeError, match=r"data_batch_2.*mkdir, which is not allowed"):
        prepare_data(DataSpec("cifar10", "in"))
    assert not (tmp_path / "made").exists()


def test_norb_takes_the_chosen_folds(tmp_path):
    folds = synthetic.write_norb(tmp_path / "in")

    def joined(*names):
        return [np.concatenate([folds[name][part] for name in names]) for part in (0, 1)]

    dataset = prepare_data(DataSpec("norb", "in", folds="3, 1", size=108))
    train, test = joined("training-01", "training-03"), joined("testing-01", "testing-02")
    assert_holds(dataset, {"train": train, "test": test})
    with pytest.raises(RankcaffeError, match="training-04-dat"):
        prepare_data(DataSpec("norb", "in", folds="3-4"))


def test_small_norb_is_resized_bicubically(tmp_path):
    images, labels = synthetic.write_norb(tmp_path / "in", small=True)["testing"]
    stored, stored_labels = read_lmdb(prepare_data(DataSpec("smallnorb", "in")).lmdb("test"))
    assert stored.shape == (6, 2, 48, 48)
    expected = Image.fromarray(images[4, 1]).resize((48, 48), Image.Resampling.BICUBIC)
    np.testing.assert_array_equal(stored[4, 1], expected)
    np.testing.assert_array_equal(stored_labels, labels)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("t10k-images-idx3-ubyte", lambda b: b[:-1], "truncated: it holds 6 of 7"),
        ("t10k-images-idx3-ubyte", lambda b: b[:9], "inside its header"),
        ("t10k-images-idx3-ubyte", lambda b: gzip.compress(b)[:-4], "truncated or damaged"),
        ("t10k-images-idx3-ubyte", lambda b: b + b"\0", "more than the 7 records"),
        ("train-images-idx3-ubyte", lambda b: b"<htm" + b[4:], "magic number 0x3c68746d"),
        ("train-images-idx3-ubyte", lambda b: b[:8] + b"\x7f" * 8, "the limits are"),
        ("train-labels-idx1-ubyte", lambda b: b[:-1] + b"\x0a", "label 10, outside 0 to 9"),
        ("train-labels-idx1-ubyte", lambda b: b[:7] + b"\x13" + b[8:-1], "has 19 labels"),
    ],
)
def test_damage_is_named_and_leaves_existing_data(tmp_path, name, damage, message):
    splits = synthetic.write_idx(tmp_path / "in", 20, 7, gzipped=False)
    dataset = prepare_data(DataSpec("mnist", "in"), "out")
    before = sorted(os.listdir("out"))  # noqa: PTH208
    path = tmp_path / "in" / name
    path.write_bytes(damage(path.read_bytes()))
    for out in ("out", "new"):
        with pytest.raises(RankcaffeError, match=f"{name}.*{message}"):
            prepare_data(DataSpec("mnist", "in"), out)
    assert_holds(dataset, splits)
    assert sorted(path.name for path in dataset.folder.iterdir()) == before
    assert not (tmp_path / "new").exists()


def test_truncated_cifar_inside_an_archive_names_both(tmp_path):
    synthetic.write_cifar(tmp_path / "in")
    os.truncate("in/data_batch_3.bin", 5000)
    with pytest.raises(RankcaffeError, match=r"cifar\.tar/data_batch_3\.bin is truncated"):
        prepare_data(DataSpec("cifar10", shutil.make_archive("cifar", "tar", "in")))


def test_two_candidates_are_not_guessed_between(tmp_path):
    for name in ("MNIST", "FashionMNIST"):
        synthetic.write_idx(tmp_path / "in" / name, 10, 10)
    with pytest.raises(RankcaffeError, match="could be meant"):
        prepare_data(DataSpec("mnist", "in"))


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("flag_bits", 0x1, "a.bin needs a password"),
        ("flag_bits", 0x20, "patched data"),
        ("compress_type", 9, "a.bin is compressed with Deflate64"),
        ("extract_version", 99, "version"),
        ("external_attr", 0o120777 << 16, "a.bin is a link"),
    ],
)
def test_a_zip_that_python_cannot_unpack(cli, field, value, message):
    with zipfile.ZipFile("in.zip", "w") as zipped:
        zipped.writestr("a.bin", "content")
        setattr(zipped.getinfo("a.bin"), field, value)
    error = cli("data", "cifar10", "--source", "in.zip", exit_code=1).stderr
    assert message in error
    assert "unpack it yourself" in error


def test_mnist_is_known_by_its_labels(tmp_path):
    synthetic.write_idx(tmp_path / "in", train=20, gzipped=False)
    first_labels = np.array(list("50419213143536172869"), np.uint8)
    Path("in/train-labels-idx1-ubyte").write_bytes(synthetic.idx_bytes(first_labels))
    assert prepare_data(DataSpec("mnist", "in")).counts["train"] == 20
    with pytest.raises(RankcaffeError, match="ubyte is a file of mnist, not of fashion-mnist"):
        prepare_data(DataSpec("fashion-mnist", "in"))


@pytest.mark.parametrize("name", idx.FILES)
def test_each_file_of_fashion_mnist_is_known(tmp_path, name):
    original = Path("/usr/share/datasets/fashion-mnist", name)
    if not original.exists():
        pytest.skip("Debian's dataset-fashion-mnist is not installed")
    synthetic.write_idx(tmp_path / "in")
    shutil.copy(original, "in")
    with pytest.raises(RankcaffeError, match=f"{name} is a file of fashion-mnist, not of mnist"):
        prepare_data(DataSpec("mnist", "in"))


def test_a_look_alike_does_not_get_the_names_of_clothes(tmp_path):
    synthetic.write_idx(tmp_path / "in", train=60_000, side=1)
    with pytest.raises(RankcaffeError, match="another data set than fashion-mnist"):
        prepare_data(DataSpec("fashion-mnist", "in"))


_READERS = {
    "idx": (synthetic.idx_bytes, idx.read_array),
    "norb": (synthetic.norb_bytes, norb.read_matrix),
}
_ARRAYS = arrays(np.uint8, st.lists(st.integers(1, 4), min_size=1, max_size=4).map(tuple))


@pytest.mark.parametrize("kind", _READERS)
@settings(max_examples=40)
@given(array=_ARRAYS, cut=st.integers(0, 10**6))
def test_arrays_round_trip_and_no_prefix_passes(tmp_path, kind, array, cut):
    (encode, read), path = _READERS[kind], tmp_path / "file"
    content = encode(array)
    path.write_bytes(content)
    np.testing.assert_array_equal(np.concatenate(list(read(path, array.ndim))), array)
    path.write_bytes(content[: cut % len(content)])
    with pytest.raises(RankcaffeError, match="truncated"):
        list(read(path, array.ndim))


@settings(max_examples=60)
@given(
    start=st.sampled_from(
        [b"", b"\0\0\x08\x01", struct.pack("<2i", 0x1E3D4C54, 1), b"\x1f\x8b\x08"]
    ),
    rest=st.binary(min_size=1, max_size=24),
)
def test_arbitrary_bytes_are_refused_by_name(tmp_path, start, rest):
    for name in ("train", "test"):
        (tmp_path / name).write_bytes(start + rest + b"\xff" * 7)
    path = tmp_path / "train"
    pickles = cifar.read(tmp_path, "fine", ["a"] * 100).train
    for chunks in (idx.read_array(path, 3), norb.read_matrix(path, 4), pickles):
        with pytest.raises(RankcaffeError, match="train"):
            list(chunks)

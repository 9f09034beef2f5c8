"""The commands that write databases and means: a whole result, or an error and nothing."""

import gzip
import os
import resource
import signal
import struct
import subprocess
import time

import caffe
import lmdb
import numpy as np
import pytest
from caffe.proto import caffe_pb2

from support.data_sources import encoded, image_data, image_list, noise, write_list
from support.netkit import BIN, dense, layer, net, record, run_tool, write_lmdb, write_solver

JPEG = encoded(noise(0, (24, 24, 3)), "JPEG")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def succeeds(*command):
    done = run_tool(*command)
    assert done.returncode == 0, done.stderr
    return done


def refuses(cause, *command, **options):
    before = sorted(os.listdir())  # noqa: PTH208
    done = run_tool(*command, **options)
    assert done.returncode == 1, done.stderr
    assert cause in done.stderr.splitlines()[-1]
    assert sorted(os.listdir()) == before  # noqa: PTH208


def records(path):
    with lmdb.open(path, readonly=True) as database, database.begin() as reader:
        return {key.decode(): caffe_pb2.Datum.FromString(value) for key, value in reader.cursor()}


def reader(source, batch, backend="LMDB"):
    fields = f'data_param {{ source: "{source}" backend: {backend} batch_size: {batch} }}'
    return net(layer("Data", "data", tops=["data", "label"], extra=fields))


def test_an_untidy_list_gives_the_clean_lists_database(tmp_path):
    image_list(tmp_path, 4)
    (tmp_path / "list").write_bytes(b"\xef\xbb\xbf0.png 5\r\n1.png 6 \r\n\r\n2.png  7\r\n3.png\t8")
    succeeds("convert_imageset", "./", "list", "new/db/")
    found = records("new/db")
    assert list(found) == [f"0000000{n}_{n}.png" for n in range(4)]
    for index, datum in enumerate(found.values()):
        assert datum.label == 5 + index
        assert datum.data == noise(index)[:, :, ::-1].transpose(2, 0, 1).tobytes()


@pytest.mark.parametrize(
    ("line", "flags", "cause"),
    [
        ("0.png cat", [], "list:2: the label must be a number, not 'cat'"),
        ("gone.png 1", [], "image './gone.png': No such file"),
        ("cut.jpg 1", ["-backend=leveldb"], "image './cut.jpg': the JPEG is cut short"),
        ("cut.jpg 1", ["-encoded"], "image './cut.jpg': the JPEG is cut short"),
        ("big.jpg 1", ["-encoded", "-check_size"], "./big.jpg is 3 x 24 x 24, but"),
        ("0.png 1", ["-resize_width=3"], "must both be positive"),
        ("0.png 1", ["-encode_type=doc"], "cannot encode ./0.png as '.doc'"),
        ("0.png 1", ["-gray", "false"], "unexpected argument"),
    ],
)
def test_convert_imageset_refuses(tmp_path, line, flags, cause):
    image_list(tmp_path, 1)
    (tmp_path / "big.jpg").write_bytes(JPEG)
    (tmp_path / "cut.jpg").write_bytes(JPEG[:-50])
    write_list("list", ["0.png 0", line])
    refuses(cause, "convert_imageset", *flags, "./", "list", "db")


@pytest.mark.parametrize(("flags", "channels"), [([], 3), (["-gray"], 1)])
def test_encoded_records_have_the_channels_that_were_asked_for(tmp_path, flags, channels):
    files = {count: encoded(noise(0, (4, 4, count)).squeeze()) for count in (1, 3, 4)}
    for count, content in files.items():
        (tmp_path / f"{count}.png").write_bytes(content)
    write_list("list", (f"{count}.png {count}" for count in files))
    succeeds("convert_imageset", "-encoded", "-check_size", *flags, "./", "list", "db")
    assert {datum.label: datum.data for datum in records("db").values()}[channels] == files[
        channels
    ]
    assert reader("db", 3).forward()["data"].shape == (3, channels, 4, 4)


def test_an_existing_database_is_kept(tmp_path):
    write_lmdb("db", [record(noise(0), 9)])
    refuses("database 'db': it exists", "convert_imageset", "", image_list(tmp_path, 2), "db")
    assert [datum.label for datum in records("db").values()] == [9]


@pytest.mark.parametrize("backend", ["lmdb", "leveldb"])
def test_a_failed_write_leaves_nothing(tmp_path, backend):
    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 16, 1 << 16))

    flags = [f"-backend={backend}", "-resize_width=200", "-resize_height=200"]
    command = ["convert_imageset", *flags, "", image_list(tmp_path, 2), "db"]
    refuses("database 'db': ", *command, preexec_fn=small_files)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_conversion_leaves_nothing(tmp_path, stop):
    (tmp_path / "a.jpg").write_bytes(JPEG)
    write_list("list", ["a.jpg 0"] * 300_000)
    with subprocess.Popen([BIN / "convert_imageset", "./", "list", "db"]) as process:
        while process.poll() is None and not any(tmp_path.glob("db*")):
            time.sleep(0.01)
        process.send_signal(stop)
    assert process.returncode == -stop
    assert not any(tmp_path.glob("db*"))


@pytest.mark.parametrize("cut", [False, True])
def test_a_damaged_leveldb_is_refused(tmp_path, cut):
    flags = ["-backend=leveldb", "-resize_width=150", "-resize_height=150"]
    succeeds("convert_imageset", *flags, "", image_list(tmp_path, 8), "db")
    [table] = tmp_path.glob("db/*.ldb")
    with table.open("r+b") as file:
        file.seek(table.stat().st_size // 2)
        file.write(b"damage")
        if cut:
            file.truncate()
    refuses("database 'db': ", "compute_image_mean", "-backend=leveldb", "db", "mean")
    with pytest.raises(caffe.Error, match=r"\.ldb" if cut else "checksum mismatch"):
        reader("db", 8, "LEVELDB").forward()


GOOD = record(np.zeros((1, 2, 3)), 0)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([], "database 'db': it holds no records"),
        ([b"\x89PNG, and no Datum"], "record '00000000': it is not a Datum"),
        ([GOOD, b""], "record '00000001': it holds 0 values"),
        ([GOOD, record(np.zeros((1, 3, 2)), 0)], "record '00000001': its size is 1 x 3 x 2"),
        ([caffe_pb2.Datum(data=JPEG[:-50], encoded=True).SerializeToString()], "cut short"),
        ([caffe.io.array_to_datum(np.full((1, 1, 1), np.nan)).SerializeToString()], "not finite"),
    ],
    ids=["empty", "foreign", "blank", "other size", "cut", "nan"],
)
def test_compute_image_mean_refuses(values, cause):
    refuses(cause, "compute_image_mean", write_lmdb("db", values), "mean")


def test_the_mean_of_many_records_is_exact(tmp_path):
    succeeds("compute_image_mean", write_lmdb("db", [record([[[255, 1]]], 0)] * 100_000), "mean")
    mean = caffe_pb2.BlobProto.FromString((tmp_path / "mean").read_bytes())
    assert caffe.io.blobproto_to_array(mean).tolist() == [[[[255, 1]]]]


@pytest.fixture
def trained(tmp_path):
    text = image_data(image_list(tmp_path, 6), 2) + dense("scores", "data", 3)
    (tmp_path / "net").write_text(text)
    built = net(text, phase=caffe.TEST)
    built.save("weights")
    return np.concatenate([built.forward()["scores"].copy() for _ in range(3)])


def test_extract_features_stores_each_sample(trained):
    succeeds("extract_features", "weights", "net", "scores,label", "a,b", 3, "lmdb", "CPU")
    assert list(records("a")) == [f"{n:010}" for n in range(6)]
    np.testing.assert_allclose([each.float_data for each in records("a").values()], trained, 1e-5)
    assert [each.float_data[0] for each in records("b").values()] == list(range(6))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("scores,label a,b 3 lmdb", "5.png': it is cut short"),
        ("scores a ten lmdb", "BATCHES must be an integer from 1 up, not 'ten'"),
        ("scores,label a 1 lmdb", "each blob needs a database"),
        ("scores,label a,a 1 lmdb", "already being written"),
        ("scores,label a,net 1 lmdb", "database 'net': it exists"),
        ("fc7 a 1 lmdb", "no blob 'fc7'"),
        ("scores a 1 lmdb 0", "must be CPU or GPU"),
    ],
)
def test_extract_features_refuses(trained, arguments, cause):
    os.truncate("5.png", 60)
    refuses(cause, "extract_features", "weights", "net", *arguments.split())


DIGITS = noise(0, (40, 3, 2))
CLASSES = np.arange(40, dtype=np.uint8) % 3 * 100


def idx(array):
    return struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape) + array.tobytes()


@pytest.fixture
def mnist(tmp_path):
    (tmp_path / "images").write_bytes(gzip.compress(idx(DIGITS)))
    (tmp_path / "labels").write_bytes(idx(CLASSES))


@pytest.mark.parametrize("backend", ["lmdb", "leveldb"])
def test_convert_mnist_data(mnist, backend):
    succeeds("convert_mnist_data", "images", "labels", "db", f"--backend={backend}")
    out = reader("db", 40, backend.upper()).forward()
    np.testing.assert_equal(out, {"data": DIGITS[:, None], "label": CLASSES})


def test_siamese_pairs_are_labelled_by_their_classes(mnist):
    succeeds("convert_mnist_siamese_data", "images", "labels", "db")
    out = reader("db", 40, "LEVELDB").forward()
    class_of = {image.tobytes(): label for image, label in zip(DIGITS, CLASSES, strict=True)}
    pairs = [[class_of[image.tobytes()] for image in pair] for pair in out["data"].astype(np.uint8)]
    assert out["label"].tolist() == [first == second for first, second in pairs]
    assert 0 < out["label"].mean() < 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (idx(DIGITS)[:-1], "images is cut short"),
        (idx(DIGITS)[:10], "images is cut short"),
        (gzip.compress(idx(DIGITS))[:-4], "images: unexpected end of file"),
        (idx(DIGITS) + b"\0", "images is longer than its header says"),
        (idx(DIGITS[:39]), "images has 39 images, but labels has 40 labels"),
        (idx(CLASSES), "images is not an IDX file of images"),
        (struct.pack(">4I", 0x803, 40, 2**28, 2**28), "images is cut short"),
    ],
    ids=["cut", "cut header", "cut gzip", "long", "other count", "swapped", "huge"],
)
def test_bad_mnist_files(mnist, tmp_path, content, cause):
    (tmp_path / "images").write_bytes(content)
    refuses(cause, "convert_mnist_data", "images", "labels", "db")


@pytest.fixture
def cifar(tmp_path):
    rows = noise(0, (6, 2, 3073))
    rows[:, :, 0] %= 10
    names = [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]
    for name, batch in zip(names, rows, strict=True):
        (tmp_path / f"{name}.bin").write_bytes(batch.tobytes())
    return rows.reshape(12, 3073)


def test_convert_cifar_data(cifar):
    succeeds("convert_cifar_data", ".", ".", "lmdb")
    found = [*records("cifar10_train_lmdb").values(), *records("cifar10_test_lmdb").values()]
    assert [bytes([each.label]) + each.data for each in found] == [row.tobytes() for row in cifar]
    assert caffe.io.datum_to_array(found[0]).shape == (3, 32, 32)


@pytest.mark.parametrize("name", ["data_batch_5.bin", "test_batch.bin"])
@pytest.mark.parametrize("size", [3073, 4000])
def test_a_cut_cifar_batch(cifar, name, size):
    os.truncate(name, size)
    refuses(f"{name} is cut short", "convert_cifar_data", ".", ".", "lmdb")


def test_caffe_fails_on_a_stray_argument_and_keeps_the_solvers_level(tmp_path):
    constant = "dummy_data_param { shape { dim: 1 } }"
    model = layer("DummyData", "x", extra=f"{constant} include {{ min_level: 2 }}")
    path = write_solver(tmp_path, model, "train_state { level: 2 }")
    assert run_tool("caffe", "train", path).returncode == 1
    succeeds("caffe", "train", "-solver", path)
    refuses("no layers", "caffe", "train", "-solver", path, "-level", 1)

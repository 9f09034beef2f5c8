"""The one parser behind convert_imageset, ImageData, HDF5Data and WindowData."""

import gzip
import re

import caffe
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.data_sources import (
    encoded,
    hdf5_data,
    hdf5_list,
    image_data,
    image_list,
    labels_of,
    noise,
    window_data,
    window_file,
    write_list,
)
from support.netkit import net

NAMES = ["a.png", "two words.png", "7 8", "größe.png", "#hash.png"]
CROP = "transform_param { crop_size: 4 }"
blanks = st.text(" \t", max_size=3)
gaps = st.text(" \t", min_size=1, max_size=3)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("images")
    for index, name in enumerate(NAMES):
        (path / name).write_bytes(encoded(np.full((1, 1), index, np.uint8)))
    return path


@st.composite
def saved_any_way(draw, rows):
    """The bytes of a list whose lines have these fields."""
    ending = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    lines = []
    for row in rows:
        lines += draw(st.lists(blanks, max_size=1))
        lines.append(draw(blanks) + draw(gaps).join(row) + draw(blanks))
    text = ending.join(lines) + ending * draw(st.integers(0, 2))
    content = text.encode(draw(st.sampled_from(["utf-8", "utf-8-sig"])))
    return gzip.compress(content) if draw(st.booleans()) else content


def read(folder, content, batch=1):
    (folder / "list").write_bytes(content)
    param = f'root_folder: "{folder}/" is_color: false'
    out = net(image_data(folder / "list", batch, param)).forward()
    pairs = zip(out["data"].flat, out["label"], strict=True)
    return [(NAMES[int(pixel)], int(label)) for pixel, label in pairs]


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.sampled_from(NAMES), st.integers(-(2**24), 2**24)), min_size=1),
    st.sampled_from(["{}", "{:+}", "{:04}", "{:.1f}", "{:.18e}"]),
    st.data(),
)
def test_an_image_list_reads_the_same_however_it_is_saved(folder, entries, spelling, source):
    content = source.draw(saved_any_way([(name, spelling.format(n)) for name, n in entries]))
    assert read(folder, content, 2 * len(entries)) == 2 * entries


@settings(max_examples=100)
@given(st.binary(max_size=30) | st.text("a.png 1-+e\t\r\n\ufeff", max_size=30).map(str.encode))
def test_any_last_label_is_read_right_or_refused(folder, label):
    text = label.decode("latin-1").rstrip("\r\n").strip(" \t")
    try:
        found = read(folder, b"a.png 0\na.png " + label, 2)
    except caffe.Error:
        assert not re.fullmatch(r"[-+]?[0-9]{1,7}", text)
    else:
        assert np.float32(found[1][1]) == np.float32(float(text.split()[0]))


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("a.png cat", "the label must be a number, not 'cat'"),
        ("a.png 3x", "not '3x'"),
        ("a.png nan", "not 'nan'"),
        ("a.png 0.5", "must be a 32-bit integer, not '0.5'"),
        ("a.png 4294967297", "must be a 32-bit integer"),
        ("a.png", "'a.png' has no label"),
    ],
)
def test_a_bad_line_is_named(folder, ending, line, cause):
    with pytest.raises(caffe.Error, match=f"list:3: .*{cause}"):
        read(folder, ending.join(["a.png 1", "", line, "a.png 2"]).encode())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b" \n", "list lists no images"),
        ("a.png 1\n".encode("utf-16"), "list:1: this is UTF-16"),
        (gzip.compress(b"a.png 1\n" * 99)[:-9], "list: unexpected end of file"),
        (b"a.png\na.png 1\n", "list:2: 'a.png 1' has a label"),
        (b"a" * (2**20 + 1), "limit of 1 MiB"),
    ],
    ids=["empty", "utf-16", "cut gzip", "late label", "long line"],
)
def test_a_file_that_is_no_list(folder, content, cause):
    with pytest.raises(caffe.Error, match=cause):
        read(folder, content)


@pytest.mark.parametrize("reader", [image_data, hdf5_data, window_data])
def test_a_missing_list_or_a_folder(tmp_path, reader):
    with pytest.raises(caffe.Error, match="gone: No such file"):
        net(reader(tmp_path / "gone"))
    with pytest.raises(caffe.Error, match="Is a directory"):
        net(reader(tmp_path))


def test_a_list_without_any_label_gives_zeros(tmp_path):
    image_list(tmp_path, 3)
    source = write_list(tmp_path / "list", ["1.png", "2.png"])
    assert labels_of(net(image_data(source, 2, f'root_folder: "{tmp_path}/"')), 1) == [0, 0]


@settings(max_examples=15)
@given(st.data())
def test_hdf5_lists_and_window_files_read_the_same_however_they_are_saved(tmp_path_factory, source):
    folder = tmp_path_factory.mktemp("with space")
    files = hdf5_list(folder, [2, 3])
    files.write_bytes(source.draw(saved_any_way([[n] for n in files.read_text().splitlines()])))
    assert labels_of(net(hdf5_data(files)), 6) == [0, 1, 2, 3, 4, 0]

    windows = window_file(folder, 2)
    rows = [[n] if "/" in n else n.split() for n in windows.read_text().splitlines()]
    windows.write_bytes(source.draw(saved_any_way(rows)))
    out = net(window_data(windows, 4, "fg_fraction: 1", CROP)).forward()
    for crop, label in zip(out["data"], out["label"], strict=True):
        np.testing.assert_array_equal(crop.transpose(1, 2, 0), noise(int(label) - 1)[:4, :4, ::-1])


def test_several_hdf5_files_on_a_line(tmp_path):
    files = hdf5_list(tmp_path, [1, 2])
    files.write_text(files.read_text().replace("\n", " "))
    assert labels_of(net(hdf5_data(files)), 4) == [0, 1, 2, 0]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("2 0.9", "cat 0.9", "windows.txt:15: a window's label must be a number, not 'cat'"),
        ("2 0.9 0 0 3 3\n0 0.1 2 2 5 5", "2 0.9 0 0", "windows.txt:15: the file ends before x2"),
        ("0.png\n3\n6\n6\n2", "0.png\n3\n6\n6\n1", "windows.txt:8: an image must start with"),
        ("1.png\n3", "1.png\n1", "windows.txt:11: all images must have 1 channel, or all 3"),
        ("2 0.9 0 0 3 3", "2 0.9 4 0 3 3", "windows.txt:15: a window needs x1 <= x2"),
        ("2 2 5 5", "2 2 9 5", r"\.png': the window .* is not inside it"),
    ],
)
def test_a_bad_window_file(tmp_path, old, new, cause):
    windows = window_file(tmp_path, 2)
    windows.write_text(windows.read_text().replace(old, new))
    with pytest.raises(caffe.Error, match=cause):
        net(window_data(windows, 4, extra=CROP)).forward()


def test_windows_of_a_grey_image_with_any_index_and_a_scale(tmp_path):
    (tmp_path / "a.png").write_bytes(encoded(noise(0, (4, 4))))
    lines = ["# 7", tmp_path / "a.png", "1 4 4 2", "1 1 0 0 3 3", "0 0 0 0 3 3"]
    transform = "transform_param { crop_size: 4 scale: 0.5 }"
    out = net(window_data(write_list(tmp_path / "list", lines), 2, extra=transform)).forward()
    np.testing.assert_array_equal(out["data"], np.broadcast_to(noise(0, (4, 4)) / 2, (2, 1, 4, 4)))


def test_read_list_gives_python_the_same_entries(tmp_path):
    (tmp_path / "list").write_bytes(gzip.compress(b"./\xe9 1.png\t3.0\r\n"))
    assert caffe.read_list(tmp_path / "list") == [("./\udce9 1.png", "3")]
    assert caffe.read_list(hdf5_list(tmp_path, [1]), "HDF5Data") == [(f"{tmp_path}/0.h5", "")]
    [(name, windows)] = caffe.read_list(window_file(tmp_path, 1), "WindowData", "root")
    assert (name, windows) == (f"{tmp_path}/0.png", "3, 1 0.9 0 0 3 3, 0 0.1 2 2 5 5")

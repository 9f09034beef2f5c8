"""Images of more than 8 bits a value keep their contrast, by one scale for the data set."""

import json
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from rankcaffe import Dataset, DataSpec, RankcaffeError, prepare_data
from rankcaffe.data.decoding import deep_values
from rankcaffe.data.depth import measure_range
from rankcaffe.data.images import load_image
from rankcaffe.data.prepare import find_data
from support.synthetic import read_lmdb

BRIGHT = np.arange(256).reshape(16, 16)
DIM = BRIGHT // 8


def write_set(encode, folder="in"):
    """Two classes that differ only in brightness, which a scale for each image would erase."""
    for split in ("train", "test"):
        for name, pixels in (("bright", BRIGHT), ("dim", DIM)):
            Path(folder, split, name).mkdir(parents=True)
            tifffile.imwrite(Path(folder, split, name, "a.tif"), encode(pixels))
    return DataSpec("folder", folder)


def stored(dataset):
    return read_lmdb(dataset.lmdb("test"))[0][:, 0].astype(int)


@pytest.mark.parametrize(
    ("dtype", "factor", "offset"),
    [
        *((dtype, 1, 0) for dtype in ("u2", ">u2", "i2", "u4", "i4", "f4")),
        ("u2", 16, 0),
        ("u2", 4, 0),
        ("u2", 257, 0),
        ("u4", 0x01010101, 0),
        ("f4", 1 / 255, 0),
        ("f4", 2 / 255, -1),
        ("i2", 16, -1024),
        ("u2", 8, 29000),
    ],
)
def test_conversion_and_prediction_get_the_8_bit_pictures(dtype, factor, offset):
    dataset = prepare_data(write_set(lambda pixels: (pixels * factor + offset).astype(dtype)))
    np.testing.assert_array_equal(stored(dataset), [BRIGHT, DIM])
    alone = load_image(Path("in/test/dim/a.tif"), dataset.shape, dataset.pixel_range)
    np.testing.assert_array_equal(alone[0], DIM)


@pytest.mark.parametrize(("dtype", "extreme"), [("u2", 65535), ("f4", -3e38)])
def test_one_extreme_pixel_does_not_set_the_scale(capsys, dtype, extreme):
    spec = write_set(lambda pixels: (pixels * 4).astype(dtype))
    spoilt = (BRIGHT * 4).astype(dtype)
    spoilt[3, 3] = extreme
    tifffile.imwrite("in/train/bright/b.tif", spoilt)
    np.testing.assert_allclose(stored(prepare_data(spec)), [BRIGHT, DIM], atol=1)
    assert "clipping a few extreme values" in capsys.readouterr().err


def test_other_images_can_take_a_data_sets_scale():
    trained = prepare_data(write_set(lambda pixels: (pixels * 16).astype("u2")))
    darker = write_set(lambda pixels: (pixels * 8).astype("u2"), "darker")
    alike = find_data(darker, pixel_range=trained.pixel_range)
    np.testing.assert_array_equal(stored(alike), [BRIGHT // 2, DIM // 2])
    assert find_data(DataSpec("folder", trained.folder, size=8)).pixel_range == (0, 4096)
    with pytest.raises(RankcaffeError, match="another scale"):
        find_data(DataSpec("folder", find_data(darker).folder), pixel_range=trained.pixel_range)


def test_data_of_format_1_keeps_the_scale_that_it_was_made_with():
    folder = prepare_data(write_set(lambda pixels: (pixels * 16).astype("u2"))).folder
    manifest = json.loads((folder / "dataset.json").read_text())
    kept = {key: manifest[key] for key in ("options", "shape", "classes", "counts", "digest")}
    (folder / "dataset.json").write_text(json.dumps({"format": 1, **kept}))
    old = Dataset.open(folder)
    pixels = load_image(Path("in/test/bright/a.tif"), old.shape, old.pixel_range)
    np.testing.assert_array_equal(pixels[0], BRIGHT * 16 >> 8)


def write_png(path, values):
    """Pillow cannot write 16-bit colour."""
    height, width, channels = values.shape
    header = struct.pack(">2I5B", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND")
    framed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_16_bit_png_with_colour_or_alpha(tmp_path, channels):
    values = np.random.default_rng(0).integers(0, 256, (5, 4, channels))
    expected = np.broadcast_to(values[..., : 1 if channels < 3 else 3], (5, 4, 3)).copy()
    if channels % 2 == 0:
        values[..., -1], values[0, 0, -1], expected[0, 0] = 65535, 0, 255
    write_png(tmp_path / "a.png", values)
    np.testing.assert_array_equal(
        load_image(tmp_path / "a.png", (3, 5, 4)).T, expected.swapaxes(0, 1)
    )


@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("planar", [False, True])
def test_16_bit_colour_tiff_keeps_every_bit(tmp_path, byteorder, compression, planar):
    values = np.random.default_rng(0).integers(0, 65536, (5, 4, 3), np.uint16)
    options = {"byteorder": byteorder, "compression": compression, "rowsperstrip": 2}
    layout = {"planarconfig": "separate" if planar else "contig", "photometric": "rgb"}
    tifffile.imwrite("a.tif", values.transpose(2, 0, 1) if planar else values, **options, **layout)
    np.testing.assert_array_equal(deep_values(tmp_path / "a.tif"), values)


def test_nan_is_named():
    spec = write_set(lambda pixels: pixels.astype("f4"))
    Image.new("F", (16, 16), np.nan).save("in/train/dim/b.tif")
    with pytest.raises(RankcaffeError, match=r"b\.tif: it has pixels that are NaN"):
        prepare_data(spec)


@settings(max_examples=150)
@given(
    arrays("i4", 6)
    | arrays("u2", 6)
    | arrays("f4", 6, elements=st.floats(allow_nan=False, allow_infinity=False, width=32))
)
def test_any_values_keep_their_order_and_their_contrast(values):
    values = np.sort(values).astype(float)
    levels = measure_range([values], 1).to_bytes(values).astype(int)
    assert (np.diff(levels) >= 0).all()
    is_8_bit = (values == values.astype(object).clip(0, 255) // 1).all()
    if values[0] < values[-1]:
        assert (is_8_bit and (levels == values).all()) or levels[-1] - levels[0] >= 63

"""Images that are cut short or unreadable, in each layer that decodes them."""

import io

import caffe
import numpy as np
import pytest
from caffe.proto import caffe_pb2
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from support.data_sources import (
    encoded,
    image_data,
    image_list,
    noise,
    window_data,
    window_file,
    write_list,
)
from support.netkit import data, net, write_lmdb

PIXELS = noise(0, (24, 24, 3))
JPEG = encoded(PIXELS, "JPEG")
WHOLE = {
    "jpeg": JPEG,
    "progressive": encoded(PIXELS, "JPEG", progressive=True),
    "restarts": encoded(PIXELS, "JPEG", restart_marker_blocks=1),
    "thumbnail": encoded(PIXELS, "JPEG", comment=encoded(noise(1), "JPEG")),
    **{kind: encoded(PIXELS, kind) for kind in ("PNG", "BMP", "PPM", "TIFF", "WEBP")},
}


def load(folder, content):
    (folder / "image").write_bytes(content)
    source = write_list(folder / "list", [f"{folder}/image 0"])
    return net(image_data(source)).forward()["data"][0, ::-1].transpose(1, 2, 0)


@pytest.mark.parametrize("kind", WHOLE)
def test_a_whole_image_loads_whatever_follows_it(tmp_path, kind):
    expected = Image.open(io.BytesIO(WHOLE[kind]))
    for tail in (b"", b"\xff\xd8\xff\xe1 a phone's video"):
        np.testing.assert_allclose(load(tmp_path, WHOLE[kind] + tail), expected, atol=2)


@pytest.mark.parametrize("kind", WHOLE)
@settings(max_examples=25)
@given(share=st.floats(0, 0.97))
def test_a_cut_image_is_refused(tmp_path_factory, kind, share):
    with pytest.raises(caffe.Error, match=r"image '.*/image': .*(cut short|empty|refuses)"):
        load(tmp_path_factory.mktemp("cut"), WHOLE[kind][: int(share * len(WHOLE[kind]))])


def test_a_jpeg_whose_end_is_zeros_is_refused(tmp_path):
    with pytest.raises(caffe.Error, match="cut short"):
        load(tmp_path, JPEG[:-100] + bytes(100))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"<html>", "no image"),
        (JPEG[:-50], "cut short"),
        (encoded(noise(0, (6, 7, 3))), "its size is 6 x 7"),
    ],
    ids=["missing", "text", "cut", "other size"],
)
def test_image_data_reports_a_bad_image_in_its_turn(tmp_path, content, cause):
    source = image_list(tmp_path, 4)
    (tmp_path / "3.png").unlink()
    if content:
        (tmp_path / "3.png").write_bytes(content)
    built = net(image_data(source, 2))
    assert built.forward()["label"].tolist() == [0, 1]
    with pytest.raises(caffe.Error, match=rf"^layer 'data': image '.*3\.png': .*{cause}"):
        built.forward()


@pytest.mark.parametrize("cached", ["true", "false"])
@pytest.mark.parametrize("content", [None, JPEG[:-50]], ids=["missing", "cut"])
def test_window_data_names_a_bad_image(tmp_path, cached, content):
    source = window_file(tmp_path, 1)
    (tmp_path / "0.png").unlink()
    if content:
        (tmp_path / "0.png").write_bytes(content)
    text = window_data(source, 4, f"cache_images: {cached}", "transform_param { crop_size: 4 }")
    with pytest.raises(caffe.Error, match=r"image '.*0\.png': "):
        net(text).forward()


@pytest.mark.parametrize("transform", ["", "force_color: true"])
def test_data_names_a_record_whose_image_is_cut(tmp_path, transform):
    images = (caffe_pb2.Datum(data=image, encoded=True) for image in (JPEG, JPEG[:-50]))
    source = write_lmdb(tmp_path, (image.SerializeToString() for image in images))
    with pytest.raises(caffe.Error, match="record '00000001': the JPEG is cut short"):
        net(data(source, extra=f"transform_param {{ {transform} }}")).forward()


@pytest.mark.parametrize("content", [b"", b"\x2a\x7f cut"], ids=["empty", "cut"])
def test_a_bad_mean_file_is_named(tmp_path, content):
    (tmp_path / "mean").write_bytes(content)
    transform = f'transform_param {{ mean_file: "{tmp_path}/mean" }}'
    with pytest.raises(caffe.Error, match=r"mean_file '.*/mean': "):
        net(image_data(image_list(tmp_path, 1), extra=transform))

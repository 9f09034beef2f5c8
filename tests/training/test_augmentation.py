"""Translation and cutout, against NumPy's padding."""

import itertools
from collections import Counter

import caffe
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import data_sources
from support.netkit import data, net, record, write_lmdb


def batch(folder, image, fields, count, phase=caffe.TRAIN):
    caffe.set_random_seed(1)
    source = write_lmdb(folder / "lmdb", [record(image, 0)])
    layer = data(source, count, extra=f"transform_param {{ {fields} }}")
    return net(layer, phase=phase).forward()["data"]


def shifts(image, reach):
    padded = np.pad(image, [(0, 0), (reach, reach), (reach, reach)], "reflect").astype(np.float32)
    corners = itertools.product(range(2 * reach + 1), repeat=2)
    return {padded[:, y : y + image.shape[1], x : x + image.shape[2]].tobytes() for y, x in corners}


def distinct_pixels(*shape):
    return np.arange(1, 1 + np.prod(shape)).reshape(shape)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(1, 3), st.integers(1, 7), st.integers(1, 7), st.integers(1, 3))
def test_translation_gives_every_reflected_shift(tmp_path_factory, channels, height, width, reach):
    image = distinct_pixels(channels, height, width)
    made = batch(tmp_path_factory.mktemp("shifts"), image, f"translate: {reach}", 800)
    assert {each.tobytes() for each in made} == shifts(image, reach)


def test_shifts_are_equally_likely(tmp_path):
    made = batch(tmp_path, distinct_pixels(1, 4, 5), "translate: 1", 9000)
    counts = Counter(each.tobytes() for each in made)
    assert all(880 < count < 1120 for count in counts.values())


@pytest.mark.parametrize("side", [1, 2, 3])
def test_cutout_zeroes_a_square_about_any_pixel(tmp_path, side):
    image, expected = distinct_pixels(2, 4, 5), set()
    for y, x in itertools.product(range(4), range(5)):
        top, left, cut = y - side // 2, x - side // 2, image - np.float32(100)
        cut[:, max(top, 0) : top + side, max(left, 0) : left + side] = 0
        expected.add(cut.astype(np.float32).tobytes())
    made = batch(tmp_path, image, f"cutout: {side} mean_value: 100", 400)
    assert {each.tobytes() for each in made} == expected


def test_a_test_net_gets_the_images_as_they_are(tmp_path):
    image = distinct_pixels(2, 4, 5)
    assert (batch(tmp_path, image, "translate: 2 cutout: 2", 5, caffe.TEST) == image).all()


def test_image_files_are_translated_too(tmp_path):
    source = data_sources.image_list(tmp_path, 1)
    layer = data_sources.image_data(source, 200, extra="transform_param { translate: 1 }")
    blue_first = data_sources.noise(0).transpose(2, 0, 1)[::-1]
    assert {each.tobytes() for each in net(layer).forward()["data"]} == shifts(blue_first, 1)


def test_windows_refuse_it(tmp_path):
    transform = "transform_param { crop_size: 3 cutout: 1 }"
    with pytest.raises(caffe.Error, match="neither translate nor cutout"):
        net(data_sources.window_data(data_sources.window_file(tmp_path, 1), extra=transform))

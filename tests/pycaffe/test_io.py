"""caffe.io, Classifier and Detector."""

import io

import caffe
import numpy as np
import pytest
import tifffile
from caffe.proto import caffe_pb2
from PIL import Image

from support.netkit import data, inputs, layer, net, write_lmdb

PICTURE = np.random.default_rng(0).integers(0, 256, (4, 3, 3), np.uint8)
RED = Image.new("RGB", (3, 4), "red")


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("image", "name", "options", "rgb"),
    [
        (RED.convert("CMYK"), "a.jpg", {}, (1, 0, 0)),
        (RED.convert("CMYK"), "a.tif", {}, (1, 0, 0)),
        (RED.convert("YCbCr"), "a.tif", {}, (1, 0, 0)),
        (RED.convert("P"), "a.tif", {}, (1, 0, 0)),
        (RED, "a.tif", {"compression": "tiff_lzw"}, (1, 0, 0)),
        (RED, "a.gif", {}, (1, 0, 0)),
        *(
            (RED, name, {"save_all": True, "append_images": [Image.new("RGB", (3, 4))]}, (1, 0, 0))
            for name in ("a.gif", "a.png", "a.tif")
        ),
        (Image.new("RGBA", (3, 4), (255, 0, 0, 9)), "a.png", {}, (1, 0, 0)),
        (Image.new("LA", (3, 4), (51, 9)), "a.png", {}, (0.2,) * 3),
        (Image.new("L", (3, 4), 51), "a.gif", {}, (0.2,) * 3),
        (Image.new("1", (3, 4), 1), "a.bmp", {}, (1,) * 3),
        *(
            (Image.new("I;16", (3, 4), 13107), n, {}, (0.2,) * 3)
            for n in ("a.png", "a.pgm", "a.tif")
        ),
        (Image.new("F", (3, 4), 0.2), "a.tif", {}, (0.2,) * 3),
    ],
)
def test_load_image_in_every_mode(image, name, options, rgb):
    image.save(name, **options)
    grey = np.dot(rgb, [0.2125, 0.7154, 0.0721])
    for color, expected in ((True, np.full((4, 3, 3), rgb)), (False, np.full((4, 3, 1), grey))):
        loaded = caffe.io.load_image(name, color)
        np.testing.assert_allclose(loaded, np.float32(expected), atol=0.01, strict=True)


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize(("dtype", "white"), [("u2", 65535), ("f4", 1), ("f8", 1)])
def test_load_image_keeps_deep_colour(planar, dtype, white):
    values = (PICTURE / 256 * white).astype(dtype)
    stored = values.transpose(2, 0, 1) if planar else values
    tifffile.imwrite("a.tif", stored, photometric="rgb", planarconfig=1 + planar)
    np.testing.assert_allclose(caffe.io.load_image("a.tif"), values / white, atol=1e-7)


def test_load_image_turns_a_photo_as_image_data_does(tmp_path):
    exif = Image.Exif()
    exif[0x112] = 6
    Image.fromarray(PICTURE).save("a.jpg", exif=exif, quality=100, subsampling=0)
    (tmp_path / "list").write_text("a.jpg 0\n")
    extra = 'image_data_param { source: "list" batch_size: 1 }'
    bgr = net(layer("ImageData", "data", tops=["x", "y"], extra=extra)).forward()["x"][0]
    with (tmp_path / "a.jpg").open("rb") as file:
        for source in (tmp_path / "a.jpg", (tmp_path / "a.jpg").as_uri(), file):
            loaded = caffe.io.load_image(source) * 255
            np.testing.assert_allclose(loaded, bgr[::-1].transpose(1, 2, 0), atol=2)


def test_load_image_names_a_cut_file(tmp_path):
    Image.effect_noise((64, 64), 50).save("a.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:900])
    with pytest.raises(OSError, match=r"cut\.jpg"):
        caffe.io.load_image("cut.jpg")
    (tmp_path / "page.png").write_text("<html>")
    with pytest.raises(OSError, match=r"cannot identify image file .*page\.png"):
        caffe.io.load_image("page.png")


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "P"])
def test_an_encoded_datum_is_what_the_data_layer_reads(tmp_path, mode):
    Image.fromarray(PICTURE).convert(mode).save(encoded := io.BytesIO(), "png")
    datum = caffe_pb2.Datum(data=encoded.getvalue(), encoded=True)
    read = net(data(write_lmdb(tmp_path / "db", [datum.SerializeToString()]), batch=1)).forward()
    np.testing.assert_array_equal(caffe.io.datum_to_array(datum), read["data"][0])


def test_a_blob_of_doubles():
    blob = caffe_pb2.BlobProto(shape={"dim": [2]}, double_data=[1, 2], double_diff=[3, 4])
    assert [caffe.io.blobproto_to_array(blob, diff).tolist() for diff in (0, 1)] == [[1, 2], [3, 4]]


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("mean_shape", [(9, 9), (1, 9, 9), (4, 3)])
def test_transformer_takes_a_constant_mean_and_undoes_itself(channels, mean_shape):
    transformer = caffe.io.Transformer({"x": (1, channels, 4, 3)})
    transformer.set_transpose("x", (2, 0, 1))
    transformer.set_mean("x", np.full(mean_shape, 7))
    picture = PICTURE[..., :channels]
    prepared = transformer.preprocess("x", picture)
    np.testing.assert_array_equal(prepared, picture.transpose(2, 0, 1) - 7.0)
    for blob in (prepared, prepared[np.newaxis]):
        np.testing.assert_array_equal(transformer.deprocess("x", blob), picture)
    with pytest.raises(ValueError, match="Mean channels"):
        transformer.set_mean("x", np.zeros((2, 4, 3)))


def test_oversample_crops_each_image_by_its_own_size():
    large = np.arange(8 * 9 * 3).reshape(8, 9, 3)
    crops = caffe.io.oversample(iter([PICTURE, large]), (2, 2))
    np.testing.assert_array_equal(crops[13], large[-2:, -2:])
    with pytest.raises(ValueError, match="exceeds"):
        caffe.io.oversample([PICTURE], (4, 4))


@pytest.fixture
def identity(tmp_path):
    """Write a model whose outputs are its input of 4 x 4."""

    def write(channels=3):
        text = inputs(x=(2, channels, 4, 4)) + layer("Flatten", "out", ["x"])
        (tmp_path / "net.prototxt").write_text(text)
        net(text).save("net.caffemodel")
        return "net.prototxt", "net.caffemodel"

    return write


def test_classifier_takes_any_iterable_of_grey_and_colour(identity):
    colour = np.random.default_rng(0).random((6, 6, 3))
    classifier = caffe.Classifier(*identity(), image_dims=np.array([6, 6]))
    scores = classifier.predict(iter([colour[..., :1], colour]), oversample=False)
    centre = colour[1:5, 1:5].transpose(2, 0, 1)
    np.testing.assert_allclose(scores.reshape(2, 3, 4, 4), [centre[[0, 0, 0]], centre], atol=1e-6)
    with pytest.raises(ValueError, match="smaller than the input"):
        caffe.Classifier(*identity(), image_dims=(3, 3))


@pytest.mark.parametrize("channels", [1, 3])
def test_detector_takes_iterators_and_windows_as_proposals_give_them(identity, channels):
    pixels = np.arange(64, dtype=np.uint8).reshape(8, 8)
    Image.fromarray(pixels).save("a.png")
    detector = caffe.Detector(*identity(channels), raw_scale=255)
    windows = iter([np.float64([2, 3, 6, 7]), (-1, -2, 4, 4)])
    found = detector.detect_windows(zip(["a.png"], [windows], strict=True))
    crops = [each["prediction"].reshape(channels, 4, 4)[0] for each in found]
    np.testing.assert_allclose(crops, [pixels[2:6, 3:7], pixels[:4, :4]], atol=1e-4)
    assert detector.detect_windows([("a.png", [])]) == []
    with pytest.raises(ValueError, match="holds no pixels"):
        detector.detect_windows([("a.png", [(9, 9, 12, 12)])])


def test_detector_pads_the_context_with_the_mean(identity):
    Image.new("RGB", (8, 8), (200, 150, 100)).save("a.png")
    options = {"raw_scale": 255, "channel_swap": np.array([2, 1, 0]), "context_pad": 1}
    detector = caffe.Detector(*identity(), mean=np.array([10, 20, 30]), **options)
    (found,) = detector.detect_windows([("a.png", [(0, 0, 3, 3)])])
    crop = found["prediction"].reshape(3, 4, 4)
    np.testing.assert_allclose([crop[:, 0, 0], crop[:, 2, 2]], [[0] * 3, [90, 130, 170]], atol=1e-4)

import shutil
import unicodedata

import numpy as np
import pytest
from PIL import Image

from rankcaffe import DataSpec, RankcaffeError, prepare_data
from rankcaffe.data.images import image_shape, load_image
from support import synthetic
from support.synthetic import as_set, read_lmdb


def test_small_uniform_images_are_kept_exactly_among_clutter(tmp_path, capsys):
    classes = ("Bär", "ねこ")
    splits = synthetic.write_folder(tmp_path / "in/pets", classes)
    pets = tmp_path / "in/pets"
    (pets / "test/Bär").rename(pets / "test" / unicodedata.normalize("NFD", "Bär"))
    (pets / "train/ねこ/029.png").rename(pets / "train/ねこ/029.PNG")
    for clutter in (".DS_Store", "Bär/._000.png", "Bär/Thumbs.db", ".git/a.png", "Bär/notes.txt"):
        (pets / "train" / clutter).parent.mkdir(exist_ok=True)
        (pets / "train" / clutter).write_text("no image")
    (pets / "train").rename(pets / "Train")
    dataset = prepare_data(DataSpec("folder", shutil.make_archive("pets", "zip", "in")))
    assert dataset.classes == list(classes)
    for split in ("train", "test"):
        assert as_set(*read_lmdb(dataset.lmdb(split))) == as_set(*splits[split])
    assert "skipping 1 files" in capsys.readouterr().err


@pytest.mark.parametrize(("size", "side"), [(None, 64), (24, 24)])
def test_mixed_sizes_and_modes(tmp_path, size, side):
    synthetic.write_folder(tmp_path / "in")
    Image.new("L", (300, 90), 77).save("in/test/owl/z.JPEG")
    images, _ = read_lmdb(prepare_data(DataSpec("folder", "in", size=size)).lmdb("test"))
    assert images.shape == (10, 3, side, side)
    assert (images[-1] == 77).all()


@pytest.mark.parametrize(
    ("image", "name", "rgb"),
    [
        (Image.new("RGBA", (4, 4), (9, 9, 9, 0)), "a.png", (255, 255, 255)),
        (Image.new("LA", (4, 4), (9, 255)), "a.png", (9, 9, 9)),
        (Image.new("RGB", (4, 4), (51, 102, 0)).convert("P"), "a.gif", (51, 102, 0)),
        (Image.new("CMYK", (4, 4), (255, 0, 0, 0)), "a.tif", (0, 255, 255)),
        (Image.new("I;16", (4, 4), 100 * 257), "a.png", (100, 100, 100)),
        (Image.new("1", (4, 4), 1), "a.bmp", (255, 255, 255)),
    ],
)
def test_modes(tmp_path, image, name, rgb):
    image.save(name)
    assert tuple(load_image(tmp_path / name, (3, 2, 2))[:, 1, 1]) == rgb


def test_exif_rotation(tmp_path):
    upright = np.arange(24, dtype=np.uint8).reshape(6, 4)
    exif = Image.Exif()
    exif[0x112] = 6  # Shown turned a quarter clockwise.
    Image.fromarray(np.rot90(upright)).save("a.png", exif=exif)
    assert image_shape(tmp_path / "a.png") == (1, 6, 4)
    np.testing.assert_array_equal(load_image(tmp_path / "a.png", (1, 6, 4))[0], upright)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "train/cat/000.png").write_text("x"), r"cannot read the image .*000\.png"),
        (lambda f: shutil.rmtree(f / "test"), "needs the folders train/CLASS/ and test/CLASS/"),
        (lambda f: (f / "test/cat").rename(f / "test/cats"), r"no training images: \['cats'\]"),
    ],
)
def test_errors(tmp_path, damage, message):
    synthetic.write_folder(tmp_path / "in")
    damage(tmp_path / "in")
    with pytest.raises(RankcaffeError, match=message):
        prepare_data(DataSpec("folder", "in"))

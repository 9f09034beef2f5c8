import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from rankcaffe import DataSpec, RankcaffeError, prepare_data
from rankcaffe.data.images import load_image, read_header
from rankcaffe.data.prepare import find_data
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


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_exif_rotation(tmp_path, name):
    upright = np.arange(24, dtype=np.uint8).reshape(6, 4)
    exif = Image.Exif()
    exif[0x112] = 6  # Shown turned a quarter clockwise.
    Image.fromarray(np.rot90(upright)).save(name, exif=exif)
    assert read_header(tmp_path / name).shape == (1, 6, 4)
    np.testing.assert_array_equal(load_image(tmp_path / name, (1, 6, 4))[0], upright)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "train/cat/000.png").write_text("x"), r"cannot read the image .*000\.png"),
        (lambda f: shutil.rmtree(f / "train"), "^in has test images, but none to train on"),
        (lambda f: (f / "test/cat").rename(f / "test/cats"), r"no training images: \['cats'\]"),
        (lambda f: shutil.copytree(f / "test", f / "val/x"), r"validation has classes .* \['x'\]"),
        (lambda f: [(f / name).mkdir() for name in ("val", "Valid")], "both .* the validation"),
        (lambda f: (f / "val").symlink_to("gone"), "val is a broken link"),
        (lambda f: (f / "train/bee").symlink_to("gone"), "train/bee is a broken link, to gone"),
        (lambda f: (f / "train/cat/a").symlink_to("a"), "cat/a is a broken link"),
        (lambda f: (f / "train/cat/a").symlink_to("../dog"), "cat/a in two classes, dog and cat"),
    ],
)
def test_errors(tmp_path, damage, message):
    synthetic.write_folder(tmp_path / "in")
    damage(tmp_path / "in")
    with pytest.raises(RankcaffeError, match=message):
        prepare_data(DataSpec("folder", "in"))


def test_linked_folders_are_followed_once_and_loops_are_named(tmp_path, capsys):
    splits = synthetic.write_folder(tmp_path / "in")
    Path("in/train/dog").rename("dogs")
    Path("in/train/dog").symlink_to("../../dogs")
    Path("in/train/cat").rename("cats")
    Path("in/train/cat").mkdir()
    for name in ("first", "second"):
        Path("in/train/cat", name).symlink_to(tmp_path / "cats")
    loops = {"cats/self": ".", "cats/back": "../in/train/cat", "in/train/owl/up": ".."}
    for link, target in (loops | {"in/train/owl/top": tmp_path}).items():
        Path(link).symlink_to(target)
    dataset = prepare_data(DataSpec("folder", "in"))
    assert as_set(*read_lmdb(dataset.lmdb("train"))) == as_set(*splits["train"])
    notes = capsys.readouterr().err
    for link in ("first/self", "first/back", "owl/up", "owl/top"):
        assert f"{link}: it is a link to a folder above it" in notes
    assert "cat/second: a link leads to its images already" in notes


def test_an_empty_class_is_named_and_keeps_its_label(tmp_path, capsys):
    splits = synthetic.write_folder(tmp_path / "in")
    assert find_data(DataSpec("folder", "in")).classes == ["cat", "dog", "owl"]
    for name in ("train/cow", "unlabelled"):
        Path("in", name).mkdir()
    dataset = find_data(DataSpec("folder", "in"))
    assert dataset.classes == ["cat", "cow", "dog", "owl"]
    labels = np.array([0, 2, 3])[splits["test"][1]]
    np.testing.assert_array_equal(read_lmdb(dataset.lmdb("test"))[1], labels)
    notes = capsys.readouterr().err
    assert "train/cow has no images" in notes
    assert "unlabelled" in notes


@pytest.mark.parametrize(("name", "share"), [("val", None), ("Valid", 0.5), ("validation", 0.1)])
def test_a_validation_folder_is_the_validation_split(tmp_path, capsys, name, share):
    splits = synthetic.write_folder(tmp_path / "in")
    splits["validation"] = synthetic.write_folder(tmp_path / "other", test=6)["test"]
    Path("other/test").rename(Path("in", name))
    dataset = prepare_data(DataSpec("folder", "in", validation=share))
    assert ("own 6 validation images" in capsys.readouterr().err) == bool(share)
    for split, written in splits.items():
        assert as_set(*read_lmdb(dataset.lmdb(split))) == as_set(*written)
    # Sweeps ask for a share, and must not mix these images into the training ones.
    assert find_data(DataSpec("folder", validation=0.2)) == dataset
    resized = find_data(DataSpec("folder", validation=0.2, size=20))
    assert resized.folder != dataset.folder
    assert as_set(*read_lmdb(resized.lmdb("validation"))) == as_set(*splits["validation"])

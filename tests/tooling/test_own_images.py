"""Using a model on the user's own images: every input of predict, its CSV, and eval's page."""

import base64
import csv
import html
import io
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rankcaffe
from rankcaffe import RankcaffeError, Recipe, Run
from support import synthetic

NASTY = ("=1+1", "<img src=x onerror=alert(1)>", 'o"w,l')


def chances(predictions):
    return np.array([[p for _, p in sorted(each.probabilities.items())] for each in predictions])


@pytest.fixture(scope="module")
def flat(tmp_path_factory):
    """A run on a folder without splits, and that folder. Some of its photos are misfiled."""
    folder = tmp_path_factory.mktemp("flat")
    synthetic.write_folder(folder, NASTY, train=90)
    for path in sorted((folder / "train" / NASTY[0]).iterdir())[:9]:
        path.rename(folder / "train" / NASTY[1] / f"<b>{path.name}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        recipe = Recipe("lenet", epochs=4, batch_size=8)
        return rankcaffe.train(folder / "train", recipe, out=folder / "run"), folder / "train"


def test_every_form_of_input_gives_the_files_prediction(animals):
    run, folder = Run.open(animals[0]).result(), animals[1] / "test"
    paths = sorted(folder.glob("*/*"))
    expected = chances(rankcaffe.predict(animals[0], paths))
    array = np.stack([np.asarray(Image.open(path)) for path in paths])
    many = [folder, map(str, paths), map(Image.open, paths), array, list(array), array / 255]
    many += [np.array(paths), np.array(paths, str)]
    for images in (*many, array.transpose(0, 3, 1, 2), array.astype(np.float32)):
        np.testing.assert_array_equal(chances(rankcaffe.predict(run, images)), expected)
    for one in (
        paths[4],
        str(paths[4]),
        Image.open(paths[4]),
        array[4],
        array[4].transpose(2, 0, 1),
    ):
        np.testing.assert_allclose(chances(rankcaffe.predict(run, one)), expected[4:5], rtol=1e-3)
    assert [each.image for each in rankcaffe.predict(run, [paths[0], array[0]])] == [
        str(paths[0]),
        "image 1",
    ]


@pytest.mark.parametrize("mode", ["L", "RGBA", "I;16"])
def test_images_in_memory_are_fitted_as_files_are(animals, mode):
    shape, kind = (31, 50, 4)[: 2 + (mode == "RGBA")], np.uint16 if mode == "I;16" else np.uint8
    array = np.random.default_rng(0).integers(0, np.iinfo(kind).max, shape, kind)
    Image.fromarray(array).save("a.png")
    found = chances(rankcaffe.predict(animals[0], ["a.png", Image.fromarray(array), array]))
    np.testing.assert_allclose(found[1:], found[[0, 0]], rtol=1e-4)


def test_arrays_on_another_scale_are_refused(animals):
    with pytest.raises(RankcaffeError, match=r"from -1 to 1, .* before any normalisation"):
        rankcaffe.predict(animals[0], np.linspace(-1, 1, 400).reshape(20, 20))


def test_a_model_of_floats_takes_floats_like_them_and_bytes():
    images, labels = synthetic.learnable(30, (1, 16, 16), 3)
    result = rankcaffe.train((images / 255, labels), Recipe("lenet", epochs=1))
    assert rankcaffe.predict(result, images / 255) == rankcaffe.predict(result, images)
    for other in (images * 1.0, (images - images.mean()) / images.std()):
        with pytest.raises(RankcaffeError, match="the model takes 0 to 1"):
            rankcaffe.predict(result, other)


def test_an_unreadable_file_is_reported_and_the_rest_go_on(cli, flat):
    shutil.copytree(flat[1] / NASTY[0], "=new/deep")
    Path("=new/cut.png").write_bytes(next(Path("=new/deep").iterdir()).read_bytes()[:200])
    Path("=new/notes.txt").touch()
    Image.new("RGB", (9, 9)).save(os.fsdecode(b"=new/latin\xe4.png"))
    printed = cli("predict", flat[0].folder, "=new", "gone.jpg", "--csv", "to/p.csv", exit_code=1)
    assert "2 of 24 images could not be read" in printed.stderr
    assert "=new/cut.png" in printed.stderr
    with Path("to/p.csv").open(newline="") as file:
        cut, latin, *rows, gone = csv.DictReader(file)
    assert (cut["label"], gone["image"], latin["error"]) == ("", "gone.jpg", "")
    assert "truncated" in cut["error"]
    for row, each in zip(rows, rankcaffe.predict(flat[0], "=new/deep"), strict=True):
        assert (row["image"], row["label"]) == (f"'{each.image}", "'=1+1")
        assert float(row["probability"]) == each.probabilities["=1+1"]
        assert {name: float(row[f"p_{name}"]) for name in NASTY} == each.probabilities
    with pytest.raises(RankcaffeError, match=r"cut\.png"):
        rankcaffe.predict(flat[0], "=new")


def test_a_broken_link_is_one_unreadable_file(animals):
    shutil.copytree(animals[1] / "test/cat", "new")
    count, errors = len(list(Path("new").iterdir())), []
    for name, target in {"a.png": "gone.png", "album": "gone", "self": "self"}.items():
        Path("new", name).symlink_to(target)
    assert len(rankcaffe.predict(animals[0], "new", on_unreadable=errors.append)) == count
    named = [re.search(r"new/([\w.]+)", str(each))[1] for each in errors]
    assert named == ["a.png", "album", "self"]


def test_a_forgotten_csv_name_costs_no_photo(cli, animals):
    first, second = (shutil.copy(path, ".") for path in list(animals[1].glob("test/cat/*"))[:2])
    assert "--csv takes" in cli("predict", animals[0], "--csv", first, second, exit_code=1).stderr
    assert Image.open(first).size == (20, 20)


def test_eval_takes_labelled_images_in_any_form(animals):
    run, test = animals[0], animals[1] / "test"
    own, paths = rankcaffe.evaluate(run), sorted(test.glob("*/*"))
    shutil.copytree(test, "only/test")
    Path("t.csv").write_text("".join(f"{path},{path.parent.name.upper()}\n" for path in paths))
    arrays = [np.asarray(Image.open(p)) for p in paths], [p.parent.name for p in paths]
    np.savez("a.npz", *arrays)
    for source in (test, "only", "t.csv", "a.npz", arrays, shutil.make_archive("z", "zip", test)):
        assert rankcaffe.evaluate(run, source=source) == own
    Path("only/test").rename("only/val")
    assert rankcaffe.evaluate(run, source="only").split == "validation"
    with pytest.raises(RankcaffeError, match="only has no test split"):
        rankcaffe.evaluate(run, source="only", split="test")
    shutil.copytree(test / "owl", "one/owl/2024")
    assert rankcaffe.evaluate(run, source="one").confusion == [[0] * 3] * 2 + own.confusion[2:]


def test_a_published_sets_model_is_scored_on_a_folder(digits):
    result = rankcaffe.train(digits, Recipe("lenet", epochs=1))
    for at, (image, label) in enumerate(
        zip(*synthetic.read_lmdb(digits.source / "test_lmdb"), strict=True)
    ):
        Path(f"mine/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[0]).convert("RGB").save(f"mine/{label}/{at:02}.png")
    assert rankcaffe.evaluate(result, source="mine") == rankcaffe.evaluate(result)


def test_training_images_do_not_pass_for_test_images(flat, capsys):
    result, folder = flat
    shutil.copytree(folder, "moved")
    assert rankcaffe.evaluate(result, source="moved").outputs == result.test_outputs
    Image.new("RGB", (9, 9)).save(f"moved/{NASTY[0]}/new.png")
    assert rankcaffe.evaluate(result, source="moved").samples == 91
    trained = Run.open(result).dataset.counts["train"]
    assert f"was trained on {trained} of these 91 images" in capsys.readouterr().err


def test_eval_announces_no_split_that_it_does_not_use(flat, capsys):
    synthetic.write_folder(Path("as_many"), NASTY, train=90, side=21)
    assert rankcaffe.evaluate(flat[0], source="as_many/train").samples == 90
    assert "drew" not in capsys.readouterr().err


@pytest.mark.parametrize("own_split", [True, False])
def test_the_page_shows_the_surest_mistakes_with_their_files(cli, flat, own_split):
    result, folder = flat
    shutil.copytree(folder / NASTY[1], f"new/{NASTY[1]}")
    data, root = (["--split", "train"], folder) if own_split else (["--source", "new"], Path("new"))
    scores = json.loads(cli("eval", result.folder, *data, "--html", "e.html", "--json").stdout)
    page, confusion = Path("e.html").read_text(), np.array(scores["confusion"])
    assert "<img src=x" not in page
    assert "<b>00" not in page
    counts = re.findall(r'<td class="count[^>]*>([0-9·]+)<', page)
    assert [int(count.replace("·", "0")) for count in counts] == confusion.ravel().tolist()
    pattern = r'base64,(.*?)">.*?for <b>(.*?)</b>, (.*?)%.*?<b>(.*?)</b>.*?"file">(.*?)<'
    shown = [list(map(html.unescape, each)) for each in re.findall(pattern, page, re.DOTALL)]
    assert len(shown) == confusion.sum() - confusion.trace() > 2
    sureness = []
    for picture, predicted, percent, label, name in shown:
        (each,) = rankcaffe.predict(result, root / name)
        sureness.append(each.probabilities[predicted])
        assert each.label == predicted != label == Path(name).parent.name
        assert float(percent) == pytest.approx(100 * sureness[-1], abs=0.06)
        embedded = Image.open(io.BytesIO(base64.b64decode(picture)))
        np.testing.assert_array_equal(embedded, Image.open(root / name))
    assert sureness == sorted(sureness, reverse=True)


def test_the_page_of_many_classes_lists_them_and_shows_what_the_net_saw():
    images, labels = synthetic.learnable(225, (1, 16, 16), 45)
    result = rankcaffe.train((images, labels), Recipe("lenet", epochs=1))
    scores = rankcaffe.evaluate(result, html="e.html")
    page = Path("e.html").read_text()
    assert page.count('<th scope="row" class="text">') == 45
    shown = re.findall(r'alt="image ([0-9]+)" src="[^,]*,(.*?)"', page)
    assert len(shown) == round(45 * (1 - scores.accuracy)) > 0
    tested, _ = synthetic.read_lmdb(Run.open(result).dataset.lmdb("test"))
    for at, picture in shown:
        embedded = Image.open(io.BytesIO(base64.b64decode(picture)))
        np.testing.assert_array_equal(embedded, tested[int(at), 0])

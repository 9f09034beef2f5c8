"""The user's own images in every form that people keep them, and the splits drawn from them."""

import csv
import gzip
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import rankcaffe
from rankcaffe import DataSpec, RankcaffeError, Recipe, Run, prepare_data
from rankcaffe.data import whitening
from rankcaffe.data.label_table import list_table
from rankcaffe.data.prepare import find_data
from rankcaffe.data.splits import stratified_draw
from support import synthetic
from support.synthetic import as_set, read_lmdb

CLASSES = ["cat", "dog", "owl"]
QUICK = Recipe("lenet", epochs=1, batch_size=10)


@pytest.fixture(autouse=True)
def _quick_whitening(monkeypatch):
    monkeypatch.setattr(whitening, "_PATCHES", 100)


@pytest.fixture
def photos():
    """photos/ holds 20 images of each class, and nothing else."""
    written = synthetic.write_folder(Path("in"), train=60)["train"]
    Path("in/train").rename("photos")
    return written


def records(dataset, *splits):
    return sorted(each for split in splits for each in as_set(*read_lmdb(dataset.lmdb(split))))


def class_counts(dataset):
    return {s: np.bincount(read_lmdb(dataset.lmdb(s))[1]).tolist() for s in dataset.counts}


def converted(source, **options):
    return prepare_data(DataSpec("folder", source, **options), "out")


def test_a_flat_folder_is_split_class_by_class(photos, capsys):
    dataset = converted("photos")
    assert "drew 12 test and 6 validation images" in capsys.readouterr().err
    assert class_counts(dataset) == {"train": [14] * 3, "validation": [2] * 3, "test": [4] * 3}
    assert records(dataset, *dataset.counts) == as_set(*photos)
    test = records(dataset, "test")
    other = converted("photos", validation=0)
    assert (other.counts, records(other, "test")) == ({"train": 48, "test": 12}, test)
    assert converted(shutil.make_archive("all", "zip", ".", "photos")).digest == dataset.digest


def test_the_draw_is_the_same_in_every_release():
    drawn = stratified_draw(np.repeat([0, 1], 10), np.arange(20), 0.2)
    assert np.flatnonzero(drawn).tolist() == [2, 8, 12, 18]


@given(
    st.lists(st.tuples(st.integers(0, 4), st.integers(0, 30)), min_size=1, max_size=80),
    st.floats(0.01, 0.99),
)
@settings(derandomize=True, deadline=None, max_examples=60)
def test_a_draw_takes_its_share_of_each_class_and_keeps_copies_together(images, share):
    labels, pictures = np.array(images).T
    drawn = stratified_draw(labels, pictures, share)
    for label in set(labels):
        out, kept = (set(pictures[(labels == label) & side]) for side in (drawn, ~drawn))
        assert kept
        if len(out | kept) > 1:
            assert out
            assert not out & kept
            assert abs(len(out) - share * len(out | kept)) <= 1


def test_copies_of_a_photo_are_not_tested_on(photos):
    for path in list(Path("photos").glob("*/*")):
        shutil.copy(path, path.with_stem(f"{path.stem} (copy)"))
    dataset = converted("photos")
    assert not set(records(dataset, "train")) & set(records(dataset, "validation", "test"))


@pytest.mark.parametrize("name", ["val", "valid", "validation"])
def test_a_missing_test_split_is_drawn_and_the_validation_split_kept(cli, name):
    written = synthetic.write_folder(Path("in"))
    Path("in/test").rename(Path("in", name))
    dataset = converted("in")
    assert class_counts(dataset) == {"train": [8] * 3, "validation": [3] * 3, "test": [2] * 3}
    assert records(dataset, "validation") == as_set(*written["test"])
    assert records(dataset, "train", "test") == as_set(*written["train"])


def test_a_run_on_its_own_validation_split_names_no_share(cli):
    synthetic.write_folder(Path("in"))
    shutil.copytree("in/test", "in/val")
    printed = cli("train", "folder", "--source", "in", "--arch", "lenet", "--epochs", 1).output
    assert "data: folder: 30 train, 9 validation, 9 test" in printed
    assert "validation 0" not in printed + rankcaffe.write_report("runs").read_text()


def test_a_validation_share_is_stratified_unless_the_run_is_of_format_1():
    synthetic.write_folder(Path("in"), train=60)
    spec = DataSpec("folder", "in", validation=0.25)
    assert class_counts(find_data(spec))["validation"] == [5] * 3
    order = np.random.RandomState(0).permutation(60)[:15]
    old = find_data(spec, stratify=False)
    np.testing.assert_array_equal(read_lmdb(old.lmdb("validation"))[1], order // 20)

    result = rankcaffe.train(old, QUICK)
    stored = json.loads((result.folder / "run.json").read_text())
    stored["options"]["source"] = "in"
    del stored["data"]["own_validation"]
    (result.folder / "run.json").write_text(json.dumps(stored))
    os.renames(old.folder, "sweep/data/folder-old")
    assert rankcaffe.evaluate(result, split="validation").accuracy == result.validation_accuracy
    assert rankcaffe.train(spec, QUICK, out=result.folder, resume_existing=True) == result
    manifest = Path("sweep/data/folder-old/dataset.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 1}))
    assert find_data(spec, Path("sweep/data")).digest == old.digest


@pytest.mark.parametrize("names", [("training", "testing"), ("seg_train", "Test Set"), None])
def test_other_ways_to_keep_splits(names):
    synthetic.write_folder(Path("in"))
    expected = converted("in").digest
    for at, split in enumerate(("train", "test")):
        for name in CLASSES:
            os.renames(
                f"in/{split}/{name}", f"in/{names[at]}/{name}" if names else f"in/{name}/{split}"
            )
    assert converted("in").digest == expected


def test_a_class_may_be_called_train_and_unlabelled_test_images_are_named(photos, capsys):
    Path("photos/owl").rename("photos/train")
    assert converted("photos").classes == ["cat", "dog", "train"]
    Path("kaggle").mkdir()
    Path("photos").rename("kaggle/train")
    Path("in/test/cat").rename("kaggle/test")
    assert converted("kaggle").counts["test"] == 12
    assert "skipping kaggle/test: it has no folders" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("photos/cat", "^photos/cat has no folders of images"),
        ("one", r"^one needs training images of at least two classes, and has only \['cat'\]"),
        ("one.zip", "^one.zip needs training"),
        ("photos/cat/000.png", "^photos/cat/000.png is not a folder"),
        ("unsorted", "^the splits in unsorted have no folders of classes"),
        ("gone", "^the source gone does not exist"),
    ],
)
def test_errors_name_the_path_as_it_was_given(photos, source, message):
    for copy in ("one/cat", "unsorted/train", "unsorted/test"):
        shutil.copytree("photos/cat", copy)
    shutil.make_archive("one", "zip", ".", "one")
    with pytest.raises(RankcaffeError, match=message):
        converted(source)


def table(row="{path},{label}\n", top=""):
    files = sorted(Path("photos").glob("*/*"), key=lambda path: path.name[::-1])
    cells = [
        {"path": p, "label": p.parent.name, "name": p.name, "n": n} for n, p in enumerate(files)
    ]
    return top + "".join(row.format(**each) for each in cells)


@pytest.mark.parametrize(
    ("row", "top"),
    [
        ("{path},{label}\n", ""),
        ("{path},{label},{n}\n,,{n}\n# checked\n", "path,label,weight\n-,-,kg\n"),
        ("{label};{path}\r\n", "\ufeffsep=;\r\nKlasse;Datei\r\n"),
        ('{n},"{path}", {label} ,\n\n', "My photos,,,\n,,,\n,File Name,Class,\n"),
        ("photos\\{label}\\{name}\t{n}\t{label}\r", "Image\tClass id\tLabel\r"),
    ],
)
def test_a_table_gives_the_folders_data(photos, row, top):
    Path("labels.CSV").write_text(table(row, top), newline="")
    assert converted("labels.CSV").manifest() == converted("photos").manifest()


def test_a_table_with_splits_and_numbers_for_labels(photos):
    rows = ["file,label,split"]
    for path in Path("photos").glob("*/*"):
        label = {"cat": "2", "dog": "10.0", "owl": "11"}[path.parent.name]
        split = ("Test", "val", "train", "train")[int(path.stem) % 4]
        rows.append(f"{path.relative_to('photos')},{label},{split}")
    Path("photos/labels.csv.gz").write_bytes(gzip.compress("\n".join(rows).encode()))
    dataset = converted("photos/labels.csv.gz")
    assert dataset.classes == ["2", "10", "11"]
    assert records(dataset, "test") == as_set(photos[0][::4], photos[1][::4])
    assert records(dataset, "validation") == as_set(photos[0][1::4], photos[1][1::4])


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("photos/gone.png,cat", "line 62: there is no file 'photos/gone.png'"),
        ("in/test/cat/000.png,", "line 62 has no label"),
        ("in/test/cat/000.png,Cat", "line 2 has the label 'cat' and line 62 has 'Cat'"),
        ("in/test/cat/000.png,\uff43at.", "line 2 has the label 'cat' and line 62"),
        (",cat", "line 62 has no path"),
        ("./photos/cat/000.png,dog", "lines 2 and 62 give .* different labels"),
        ("in/test/cat/000.png,B\udce4r", "is not UTF-8 text"),
    ],
)
def test_a_tables_faults_are_named(photos, more, message):
    Path("t.csv").write_text(table(top="path,label\n") + more, errors="surrogateescape")
    with pytest.raises(RankcaffeError, match=f"^t.csv.*{message}"):
        converted("t.csv")


def test_a_first_record_with_another_ending_is_no_header(photos):
    shutil.copy("in/test/cat/000.png", "scan")
    Path("t.csv").write_text(table(top="scan,cat\n"))
    assert sum(converted("t.csv").counts.values()) == 61


def test_two_columns_that_could_be_the_label(photos):
    Path("t.csv").write_text(table("{path},{label},{n}\n", "path,animal,age\n"))
    with pytest.raises(RankcaffeError, match="the label could be any of 'animal', 'age'"):
        converted("t.csv")


@given(
    st.lists(st.text("ab,;\"'|é#", min_size=1, max_size=5), min_size=1, max_size=6, unique=True),
    st.sampled_from(",;\t"),
    st.booleans(),
    st.booleans(),
)
@settings(
    derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
def test_what_a_spreadsheet_writes_is_read_back(names, separator, has_header, label_first):
    rows = [["path", "label"]] * has_header + [[f"{name}.png", name] for name in names]
    for name in names:
        Path(f"{name}.png").touch()
    with Path("t.csv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=separator).writerows(
            r[:: -1 if label_first else 1] for r in rows
        )
    assert list_table(Path("t.csv")) == {"all": {name: [Path(f"{name}.png")] for name in names}}


@pytest.mark.parametrize(
    "arrays",
    [
        lambda x, y: {"images": x, "labels": np.array(CLASSES)[y]},
        lambda x, y: {"X": x.transpose(0, 2, 3, 1) / 255, "y": y[:, None], "class_names": CLASSES},
        lambda x, y: {"arr_0": x.astype(int), "arr_1": np.eye(3)[y], "classes": CLASSES},
    ],
)
def test_arrays_give_the_folders_data(photos, arrays):
    np.savez_compressed("a.npz", **arrays(*photos))
    for size in (None, 12):
        ours, folders = converted("a.npz", size=size), converted("photos", size=size)
        assert (ours.digest, ours.classes) == (folders.digest, CLASSES)


def test_arrays_keep_their_splits_and_their_labels_order():
    images, labels = synthetic.learnable(48, (1, 8, 9), 12)
    pairs = (images[1::2, 0], labels[1::2] + 1), (images[::2, 0], labels[::2] + 1)
    np.savez(
        "a.npz", train_images=pairs[0][0], y_train=pairs[0][1], testX=pairs[1][0], testY=pairs[1][1]
    )
    for dataset in (converted("a.npz"), prepare_data(pairs)):
        assert dataset.classes == [str(n) for n in range(1, 13)]
        assert records(dataset, "test") == as_set(images[::2], labels[::2])
        assert records(dataset, "train") == as_set(images[1::2], labels[1::2])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.ones((4, 64)), "y": [0, 0, 1, 1]}, r"the shape \(4, 64\)"),
        ({"x": np.ones((4, 3, 8, 3)), "y": [0, 0, 1, 1]}, r"the shape \(4, 3, 8, 3\)"),
        ({"x": np.ones((5, 8, 8)), "y": [0, 0, 1, 1]}, "x has 5 images, but y has 4 labels"),
        ({"x": np.ones((2, 8, 8)), "y": [0.5, 1]}, "one whole number or name"),
        ({"x": np.ones((2, 8, 8)), "y": [0, 1]}, "too few images to draw a test split"),
        ({"x": np.full((2, 8, 8), np.nan), "y": [0, 1]}, "NaN"),
        ({"x": np.array([None, 1]), "y": [0, 1]}, "cannot read x"),
        ({"a": [1], "b": [2]}, "has a, b: name the arrays"),
    ],
)
def test_bad_arrays(arrays, message):
    np.savez("a.npz", **arrays)
    with pytest.raises(RankcaffeError, match=message) as raised:
        converted("a.npz")
    assert "a.npz" in str(raised.value)


def test_train_takes_arrays_a_dataset_and_a_path(photos):
    images, labels = photos
    forms = [photos, (images.transpose(0, 2, 3, 1), list(labels)), converted("photos"), "photos"]
    results = [rankcaffe.train(data, QUICK) for data in forms]
    assert len({(Run.open(each).data_digest, each.test_loss) for each in results}) == 1
    assert rankcaffe.evaluate(results[0]).outputs == results[0].test_outputs
    converted("in/../photos", size=16)
    with pytest.raises(RankcaffeError, match="the data in out has been replaced"):
        rankcaffe.train(forms[2], QUICK)


def test_a_sweep_takes_a_dict_as_it_takes_a_file(photos):
    Path("s.toml").write_text(
        "seeds = [1, 2]\n[options]\ndataset = 'folder'\nsource = 'photos'\narch = 'lenet'\n"
        "[grid]\npool = ['max', 'rankweighting']\np_a = [0.25, 0.5]"
    )
    sweep = {
        "seeds": range(1, 3),
        "options": {"dataset": "folder", "source": Path("photos"), "arch": "lenet"},
        "grid": {"pool": ("max", "rankweighting"), "p_a": np.array([0.25, 0.5])},
    }
    trials = rankcaffe.run_sweep(sweep, "sweep", check_only=True)
    assert len(trials) == 6
    assert trials == rankcaffe.run_sweep("s.toml", "sweep", check_only=True)

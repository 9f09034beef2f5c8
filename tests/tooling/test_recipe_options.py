"""The options of the solver and the loss, and fine-tuning, for architectures and solver files."""

import dataclasses
import json
import shutil
from pathlib import Path

import caffe
import numpy as np
import pytest

import rankcaffe
from rankcaffe import DataSpec, RankcaffeError, Recipe, Run
from rankcaffe.options import LR_SCHEDULES, OPTIMIZERS
from support import data_sources, netkit, synthetic

LENET = Recipe("lenet", epochs=2, batch_size=20)


def like(recipe=LENET, **options):
    return dataclasses.replace(recipe, **options)


def trained(run, file="weights.caffemodel"):
    net = caffe.Net(str(Path(run, "deploy.prototxt")), caffe.TEST, weights=str(Path(run, file)))
    return {name: blobs[0].data.copy() for name, blobs in net.params.items()}


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_each_optimizer_learns_at_its_default_rate(digits, optimizer):
    result = rankcaffe.train(digits, like(optimizer=optimizer, epochs=4))
    assert Run.open(result).job().solver.type.lower() == optimizer
    assert result.test_accuracy > 0.9


def rates(digits, **options):
    solver = caffe.get_solver(rankcaffe.write_prototxt(digits, like(**options), out="nets"))
    found = []
    for _ in range(20):
        found.append(solver.lr / 0.01)
        solver.apply_update()
    return np.array(found)


def test_the_schedules(digits):
    steps = np.arange(20)
    expected = {
        "constant": np.ones(20),
        "step": [1] * 10 + [0.1] * 5 + [0.01] * 5,
        "linear": 1 - steps / 20,
        "cosine": np.cos(steps * np.pi / 40) ** 2,
        "warm-up": [0.5, 1, *np.cos(steps[:18] * np.pi / 36) ** 2],
    }
    assert {*expected, "one-cycle"} == set(LR_SCHEDULES)
    for schedule, factors in expected.items():
        np.testing.assert_allclose(rates(digits, lr_schedule=schedule), factors, rtol=1e-4)
    assert rates(digits, lr_schedule="OneCycle").argmax() == 5
    warmed = rates(digits, lr_schedule="constant", warmup=0.4)
    np.testing.assert_allclose(warmed, np.minimum((steps + 1) / 4, 1), rtol=1e-5)


def test_every_option_reaches_a_solver_file_on_its_own_data(cli, tmp_path):
    images = data_sources.image_list(tmp_path, 8)
    lines = [f"{tmp_path}/{n}.png {int(n > 5)}" for n in range(8)]
    net = data_sources.image_data(data_sources.write_list(images, lines), 3, "shuffle: true")
    net += netkit.dense("out", "data", 2) + netkit.layer(
        "SoftmaxWithLoss", "loss", ["out", "label"]
    )
    options = "--optimizer adamw --weight-decay 0.2 --lr-schedule cosine --warmup 1 --epochs 3"
    options += " --label-smoothing 0.25 --translate 1 --cutout 2 --balance-classes --out run"
    printed = cli("train", "--solver", netkit.write_solver(tmp_path, net), *options.split())
    assert "changed loss: label_smoothing 0.25, class_weight 0.66667 2" in printed.stderr
    job = Run.open("run").job()
    solver, transform = job.solver, job.net.layer[0].transform_param
    assert (solver.type, solver.lr_policy, solver.warmup_iter) == ("AdamW", "cosine", 3)
    assert [solver.base_lr, solver.weight_decay] == pytest.approx([0.001, 0.2])
    assert (transform.translate, transform.cutout) == (1, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--optimizer lion", "choose from sgd, nesterov, adam, adamw"),
        ("--lr-schedule cosin", "Did you mean cosine?"),
        ("--keep first", "choose from best, last"),
        ("--keep best", "needs a validation split"),
        ("--patience 2", "needs a validation split"),
        ("--label-smoothing 1", "must be in [0, 1)"),
        ("--arch paper --label-smoothing 0.1", "needs a net with a SoftmaxWithLoss layer"),
        ("--translate 16", "below the images' side of 16"),
        ("--cutout 40", "below the images' side of 16"),
        ("--epochs 2 --warmup 2", "must be shorter than the run"),
        ("--arch resnet18 --batch-size 1", "layer3_0_shortcut_bn would normalise a single value"),
        ("--weight-decay nan", "must be in [0, 1000]"),
    ],
)
def test_a_bad_setting_is_refused_before_the_folder_is_made(cli, digits, options, message):
    printed = cli("train", "mnist", "--source", digits.source, *options.split(), exit_code=1)
    assert message in printed.stderr
    assert not Path("runs").exists()


def test_so_is_a_bad_policy_in_a_solver_file(cli, tmp_path):
    net = netkit.classifier(netkit.images_lmdb(tmp_path / "lmdb"))
    solver = netkit.write_solver(tmp_path, net, lr_policy='"cyclic"')
    assert "known policies: fixed, step" in cli("train", "--solver", solver, exit_code=1).stderr
    assert not Path("runs").exists()


@pytest.fixture(scope="module")
def pets(tmp_path_factory):
    """A run on cats, dogs and owls; and other folders by their classes."""
    folder = tmp_path_factory.mktemp("pets")
    sets = {"own": ("cat", "dog", "owl"), "three": ("ant", "bee", "fly"), "two": ("ant", "bee")}
    for name, classes in sets.items():
        synthetic.write_folder(folder / name, classes)
        rankcaffe.prepare_data(DataSpec("folder", folder / name), folder / f"{name}-data")
    data = {name: DataSpec("folder", folder / f"{name}-data") for name in sets}
    rankcaffe.train(data["own"], like(pool="rankave", head="fixed"), out=folder / "run")
    return folder / "run", data


FROZEN = Recipe(epochs=1, learning_rate=1e-20, seed=5)


def kept_layers(run, original):
    ours, theirs = trained(run).values(), trained(original).values()
    return [np.array_equal(*pair) for pair in zip(ours, theirs, strict=True)]


@pytest.mark.parametrize(("data", "keeps"), [("own", True), ("three", False), ("two", False)])
def test_a_run_is_fine_tuned_with_a_new_classifier_for_other_classes(pets, data, keeps):
    run, sets = pets
    result = rankcaffe.train(sets[data], like(FROZEN, weights=run))
    assert kept_layers(result, run) == [True, True, True, keeps]
    options = Run.open(result).options
    assert (options["arch"], options["pool"], options["head"]) == ("lenet", "rankave", "fixed")
    again = rankcaffe.train(sets[data], like(FROZEN, weights=result, seed=6))
    assert kept_layers(again, result) == [True] * 4
    back = rankcaffe.train(sets["own"], like(FROZEN, weights=again, seed=7))
    assert kept_layers(back, again)[-1] == keeps


@pytest.mark.parametrize(("data", "keeps"), [("own", True), ("two", False)])
def test_a_file_is_fine_tuned_in_a_solver_of_ones_own(cli, pets, data, keeps):
    run, sets = pets
    shutil.copy(run / "weights.caffemodel", "bare.caffemodel")
    options = f"--source {sets[data].source} --weights bare.caffemodel --learning-rate 1e-20"
    printed = cli("train", "--solver", run / "solver.prototxt", *options.split(), "--out", "run")
    assert ("no classifier for these classes" in printed.stderr) != keeps
    assert kept_layers("run", run) == [True, True, True, keeps]
    Path("bare.caffemodel").unlink()
    assert rankcaffe.resume("run", epochs=4).epochs == 4
    [prediction] = rankcaffe.predict("run", [run.parent / "own/test/cat/000.png"])
    assert len(prediction.probabilities) == (3 if keeps else 2)


def test_weights_that_do_not_fit_are_refused(pets):
    run, sets = pets
    with pytest.raises(RankcaffeError, match=r"does not fit this net.*dense"):
        rankcaffe.train(dataclasses.replace(sets["own"], size=32), Recipe(weights=run))
    assert not Path("runs").exists()


def test_the_options_are_sweep_keys(pets):
    run, sets = pets
    shared = {"dataset": "folder", "source": sets["two"].source, "arch": "lenet", "epochs": 2}
    values = {"optimizer": "adamw", "weight_decay": 0.1, "lr_schedule": "cosine", "warmup": 1}
    values |= {"label_smoothing": 0.1, "translate": 1, "cutout": 2, "balance_classes": True}
    values |= {"keep": "best", "patience": 1, "weights": run}
    blocks = [{}, {"tensorboard": True}, *({name: value} for name, value in values.items())]
    sweep = {"seeds": [1], "options": shared, "grid": blocks}
    assert len(rankcaffe.run_sweep(sweep, "sweep", check_only=True)) == 1 + len(values)


def test_options_take_numpys_numbers():
    recipe = Recipe(epochs=np.int64(3), learning_rate=np.float32(0.5))
    assert json.dumps([recipe.epochs, recipe.learning_rate]) == "[3, 0.5]"
    with pytest.raises(RankcaffeError, match="epochs must be a whole number"):
        Recipe(epochs=np.float64(3))

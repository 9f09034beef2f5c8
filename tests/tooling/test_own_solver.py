import csv
import json
import os
import re
import shutil
from pathlib import Path

import caffe
import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

import rankcaffe
from rankcaffe import DataSpec, RankcaffeError, Recipe, Run
from rankcaffe.training import loop
from support import synthetic
from support.netkit import run_tool

SOLVER = "base_lr: 0.1 lr_policy: 'fixed' max_iter: 30 random_seed: 3 snapshot_prefix: 'mine'\n"
TESTING = "test_iter: 2 test_interval: 12\n"
BODY = """
layer { name: 'ip' type: 'InnerProduct' bottom: 'x' top: 'ip'
    inner_product_param { num_output: 10 } }
layer { name: 'loss' type: 'SoftmaxWithLoss' bottom: 'ip' bottom: 'y' top: 'loss' }
layer { name: 'top1' type: 'Accuracy' bottom: 'ip' bottom: 'y' top: 'top1' }
"""


def data_layer(digits, split, rule=""):
    return f"""layer {{ name: 'in' type: 'Data' top: 'x' top: 'y' {rule}
        transform_param {{ scale: 0.004 mean_value: 120 }}
        data_param {{ source: '{digits.source}/{split}_lmdb' backend: LMDB batch_size: 10 }} }}"""


@pytest.fixture
def net(digits):
    train = data_layer(digits, "train", "exclude { phase: TEST }")
    return train + data_layer(digits, "test", "include { phase: TEST stage: 'a' }") + BODY


def test_weights_are_caffes_own_and_every_sample_is_scored(cli, digits, net):
    Path("nets").mkdir()
    Path("nets/net.prototxt").write_text("\ufeff" + net, newline="\r\n")
    settings = f"{SOLVER}{TESTING} test_state {{ stage: 'a' }} snapshot: 20"
    Path("nets/solver.prototxt").write_text(f"net: 'net.prototxt' {settings}")
    cli("train", "--solver", "nets/solver.prototxt", "--out", "run")
    run = Run.open("run")
    assert run.result().test_samples == 53
    assert [row["iteration"] for row in run.metrics()] == [12, 24, 30]
    assert Path("run/snapshots/model_iter_20.caffemodel").exists()

    Path("plain.prototxt").write_text(f"net_param {{ {net} }} {settings}")
    solver = caffe.get_solver("plain.prototxt")
    solver.step(30)
    trained = caffe.Net("run/deploy.prototxt", caffe.TEST, weights="run/weights.caffemodel")
    weights, bias = (blob.data for blob in trained.params["ip"])
    np.testing.assert_array_equal(weights, solver.net.params["ip"][0].data)

    images, labels = synthetic.read_lmdb(digits.source / "test_lmdb")
    scores = (images.reshape(53, -1) - 120.0) * 0.004 @ weights.T + bias
    losses = np.log(np.exp(scores).sum(1)) - scores[np.arange(53), labels]
    assert run.result().test_outputs["loss"] == pytest.approx(losses.mean(), rel=1e-4)
    assert rankcaffe.evaluate("run").accuracy == np.mean(scores.argmax(1) == labels)
    Image.fromarray(images[20, 0]).save("digit.png")
    (prediction,) = rankcaffe.predict("run", ["digit.png"])
    assert prediction.probabilities[str(labels[20])] == pytest.approx(np.exp(-losses[20]), rel=1e-4)


def test_separate_nets_for_training_and_testing(digits):
    for split in ("train", "test"):
        Path(f"{split}.prototxt").write_text(data_layer(digits, split) + BODY)
    nets = "train_net: 'train.prototxt' test_net: 'test.prototxt' snapshot_format: HDF5 "
    Path("solver.prototxt").write_text(nets + SOLVER + TESTING)
    result = rankcaffe.train_solver("solver.prototxt", out="run")
    assert (result.test_samples, result.test_accuracy) == (53, 1)
    shutil.copytree("run", "again", ignore=shutil.ignore_patterns("result.json"))
    assert rankcaffe.resume("again").test_outputs == result.test_outputs


def test_a_net_that_is_no_classifier_in_the_old_format():
    Path("net.prototxt").write_text("""
        layers { name: 'in' type: DUMMY_DATA top: 'x' top: 'y' dummy_data_param {
            num: 4 channels: 1 height: 1 width: 1 data_filler { value: 2 } } }
        layers { name: 'ip' type: INNER_PRODUCT bottom: 'x' top: 'ip'
            inner_product_param { num_output: 1 } }
        layers { name: 'error' type: EUCLIDEAN_LOSS bottom: 'ip' bottom: 'y' top: 'error' }""")
    Path("solver.prototxt").write_text(f"net: 'net.prototxt' {SOLVER}{TESTING}")
    result = rankcaffe.train_solver("solver.prototxt", out="run")
    assert (result.test_accuracy, result.test_samples) == (None, 8)
    assert result.test_outputs["error"] < 1e-6
    with pytest.raises(RankcaffeError, match="not a classifier"):
        rankcaffe.predict("run", ["a.png"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("'InnerProduct'", "'InerProduct'", "InerProduct"),
        ("num_output", "nun_output", "solver.prototxt:7:"),
        ("train_lmdb", "gone_lmdb", "gone_lmdb, which"),
        ("max_iter: 30", "", "max_iter must be"),
        ("max_iter", "dropout_rate: '0.5' max_iter", "dropout_rate"),
    ],
)
def test_mistakes_are_found_before_a_run_is_made(cli, net, old, new, message):
    Path("solver.prototxt").write_text(f"net_param {{ {net} }} {SOLVER}".replace(old, new))
    assert message in cli("train", "--solver", "solver.prototxt", exit_code=1).stderr
    assert not Path("runs").exists()


def write_solver(net, settings=SOLVER + TESTING, name="solver"):
    Path(f"{name}-net.prototxt").write_text(net)
    Path(f"{name}.prototxt").write_text(f"net: '{name}-net.prototxt' {settings}")
    return f"{name}.prototxt"


def both_phases(layer):
    """`layer(split, rule)` writes a data layer."""
    return "".join(layer(s, f"include {{ phase: {s.upper()} }}") for s in ("train", "test"))


def reading(folder, transform="scale: 0.004", backend="LMDB"):
    return both_phases(
        lambda split, rule: (
            f"""layer {{ name: 'in' type: 'Data' top: 'x' top: 'y' {rule}
        transform_param {{ {transform} }}
        data_param {{ source: '{folder}/{split}_lmdb' backend: {backend} batch_size: 10 }} }}"""
        )
    )


def listing(folder, fields="", transform="scale: 0.004"):
    for split in ("train", "test"):
        files = sorted(folder.glob(f"{split}/*/*"), key=lambda file: file.name[::-1])
        lines = [f"{file} {('cat', 'dog', 'owl').index(file.parent.name)}\n" for file in files]
        Path(f"{split}.txt").write_text("".join(lines))
    return both_phases(
        lambda split, rule: (
            f"""layer {{ name: 'in' type: 'ImageData' top: 'x' top: 'y' {rule}
        transform_param {{ {transform} }}
        image_data_param {{ source: '{split}.txt' batch_size: 4 {fields} }} }}"""
        )
    )


def copy_databases(converted, folder):
    """Without dataset.json, they are anybody's."""
    for name in ("train_lmdb", "test_lmdb"):
        shutil.copytree(converted / name, Path(folder, name), dirs_exist_ok=True)
    return folder


def unfinish(run):
    Path(run, "result.json").unlink()


def report_rows(folder):
    with rankcaffe.write_report(folder).with_suffix(".csv").open() as file:
        return list(csv.DictReader(file))


def test_validation_and_test_go_by_their_names(cli, digits):
    data = DataSpec("mnist", digits.source, validation=0.3)
    recipe = Recipe("lenet", epochs=2, batch_size=20)
    solver = rankcaffe.write_prototxt(data, recipe, out="nets")
    printed = cli("train", "--solver", solver, "--out", "runs/own")
    own, generated = Run.open("runs/own").result(), rankcaffe.train(data, recipe, out="generated")
    assert "epoch 2 of 2: loss" in printed.stderr
    assert f"validation accuracy {generated.validation_accuracy:.2%}" in printed.stdout
    assert (own.test_samples, own.test_outputs) == (53, generated.test_outputs)
    assert "validation_accuracy" in Run.open("runs/own").metrics()[0]
    sizes = [rankcaffe.evaluate("runs/own", split=s).samples for s in ("train", "validation")]
    assert sizes == [140, 60]
    synthetic.write_idx(Path("other"), 10, 7)
    assert rankcaffe.evaluate("runs/own", source="other").samples == 7


def test_a_test_net_on_the_training_data_gives_no_test_accuracy(cli, digits):
    copy_databases(digits.source, "db")
    net = reading("db").replace("test_lmdb", "train_lmdb") + BODY
    printed = cli("train", "--solver", write_solver(net), "--out", "run")
    assert "train accuracy" in printed.stderr
    assert "test accuracy" not in printed.output


def test_rows_follow_the_content_of_the_net(digits):
    net = reading(digits.source) + BODY
    for seed in (3, 4):
        settings = SOLVER.replace("seed: 3", f"seed: {seed}") + TESTING + f" display: {seed}"
        rankcaffe.train_solver(write_solver(net, settings), out=f"runs/a{seed}")
    edited = net.replace("num_output: 10", "num_output: 10 bias_term: false")
    rankcaffe.train_solver(write_solver(edited), out="runs/b")
    found = [(row["configuration"], row["test_accuracy_seeds"]) for row in report_rows("runs")]
    assert found == [("no ip bias_term", "2"), ("ip bias_term false", "1")]


def test_runs_on_other_data_at_the_same_path_are_not_compared(digits):
    solver = write_solver(reading(copy_databases(digits.source, "db")) + BODY)
    rankcaffe.train_solver(solver, out="runs/a")
    synthetic.write_idx(Path("raw"), seed=9)
    copy_databases(rankcaffe.prepare_data(DataSpec("mnist", "raw")).folder, "db")
    rankcaffe.train_solver(solver, out="runs/b")
    assert len({row["group"] for row in report_rows("runs")}) == 2


@pytest.mark.parametrize("converted", [True, False])
def test_resuming_refuses_changed_data_and_finds_the_original(digits, converted):
    synthetic.write_idx(Path("raw"), seed=9)
    other = rankcaffe.prepare_data(DataSpec("mnist", "raw")).folder
    place = shutil.copytree if converted else copy_databases
    solver = write_solver(reading(place(digits.source, "db")) + BODY)
    result = rankcaffe.train_solver(solver, out="run")
    unfinish("run")
    Path("db").rename("moved")
    place(other, "db")
    for attempt in (
        lambda: rankcaffe.resume("run"),
        lambda: rankcaffe.train_solver(solver, out="run", resume_existing=True),
    ):
        with pytest.raises(RankcaffeError, match="the data has changed"):
            attempt()
    assert rankcaffe.resume("run", source="moved") == result
    with pytest.raises(RankcaffeError, match="the data has changed"):
        rankcaffe.evaluate("run")


def test_resuming_with_the_whole_command_refuses_an_edited_net(cli, digits):
    net = reading(digits.source) + BODY
    command = ["train", "--solver", write_solver(net), "--resume", "run"]
    first = cli(*command).stdout
    unfinish("run")
    assert cli(*command).stdout == first
    write_solver(net.replace("0.004", "0.005"))
    assert "the net or the solver has changed" in cli(*command, exit_code=1).stderr


def test_a_listed_image_that_changes_during_training_stops_the_run(tmp_path, monkeypatch):
    synthetic.write_folder(tmp_path / "in")
    solver, step = write_solver(listing(Path("in")) + BODY), loop._Training._step

    def step_then_paint(self):
        step(self)
        if self._checkpoint.iteration == 2:
            Image.new("RGB", (20, 20)).save("black.png")
            Path("black.png").rename("in/test/cat/000.png")

    monkeypatch.setattr(loop._Training, "_step", step_then_paint)
    with pytest.raises(RankcaffeError, match="the data has changed"):
        rankcaffe.train_solver(solver, out="run")


def assert_all_agree(run, files, channel_order=None):
    """Caffe's test, predict and the export, image by image. Return the export's description."""
    with np.load(Path(run, "predictions.npz")) as stored:
        labels, predicted = stored["labels"], stored["predictions"]
    predictions = rankcaffe.predict(run, files, channel_order=channel_order)
    names = rankcaffe.evaluate(run).classes
    found = np.array([[each.probabilities[name] for name in names] for each in predictions])
    assert list(found.argmax(1)) == list(predicted)
    loss = -np.log(found[np.arange(len(labels)), labels]).mean()
    assert loss == pytest.approx(rankcaffe.evaluate(run).outputs["loss"], rel=1e-4)

    rankcaffe.export_model(run, "net.onnx", raw_pixels=True, channel_order=channel_order)
    told = {each.key: json.loads(each.value) for each in onnx.load("net.onnx").metadata_props}
    session = onnxruntime.InferenceSession("net.onnx")
    pixels = np.stack([np.asarray(Image.open(file)).transpose(2, 0, 1) for file in files])
    if list(pixels.shape[1:]) == told["image_shape"]:
        side = session.get_inputs()[0].shape[-1]
        start = (pixels.shape[-1] - side) // 2
        pixels = pixels[:, :: -1 if told["channel_order"] == "BGR" else 1]
        cropped = pixels[..., start : start + side, start : start + side].astype(np.float32)
        (exported,) = session.run(None, {"x": cropped})
        np.testing.assert_allclose(exported, found, atol=1e-4)
    return told


# Weights that have barely learnt tell every mistake in the input.
BRIEF = SOLVER.replace("0.1", "0.0001").replace("30", "2") + TESTING
RANDOM_BODY = BODY.replace("num_output: 10", "num_output: 3 weight_filler { type: 'xavier' }")
# The slice's other half sorts after `prob`.
SECOND_OUTPUT = RANDOM_BODY.replace("bottom: 'x'", "bottom: 'half'").replace(
    "layer { name: 'ip'",
    """layer { name: 'cut' type: 'Slice' bottom: 'x' top: 'half' top: 'zzz'
        slice_param { axis: 2 } } layer { name: 'ip'""",
)


@pytest.mark.parametrize("body", [RANDOM_BODY, SECOND_OUTPUT], ids=["one output", "two outputs"])
def test_our_databases_behind_links_with_a_crop(animals, body):
    Path("db").mkdir()
    for name in ("train_lmdb", "test_lmdb"):
        Path("db", name).symlink_to(animals[1].with_name("data") / name)
    net = reading("db", "scale: 0.01 crop_size: 14 mean_value: [20, 90, 160]") + body
    rankcaffe.train_solver(write_solver(net, BRIEF), out="run")
    told = assert_all_agree("run", sorted(animals[1].glob("test/*/*")))
    assert (told["channel_order"], told["classes"]) == ("RGB", ["cat", "dog", "owl"])


def test_the_channel_order_of_other_databases_is_asked_for(cli, animals):
    copy_databases(animals[1].with_name("data"), "db")
    net = reading("db", "scale: 0.01 crop_size: 15") + RANDOM_BODY
    rankcaffe.train_solver(write_solver(net, BRIEF), out="run")
    files = sorted(animals[1].glob("test/*/*"))
    assert "--channel-order" in cli("predict", "run", files[0], exit_code=1).stderr
    assert "--channel-order" in cli("export", "run", "--out", "net.onnx").stderr
    assert assert_all_agree("run", files, "rgb")["image_shape"] == [3, 20, 20]
    assert rankcaffe.evaluate("run", split="train").samples == 30
    assert rankcaffe.evaluate("run", source="db/train_lmdb").samples == 30


@pytest.mark.parametrize("case", ["as they are", "resized", "of many sizes"])
def test_image_lists(tmp_path, case):
    synthetic.write_folder(tmp_path / "in")
    if case == "of many sizes":
        for at, file in enumerate(sorted(Path("in").glob("*/*/*"))):
            Image.open(file).resize((20 + at % 5, 26 - at % 3)).save(file)
    size = "new_height: 13 new_width: 17" * (case == "resized")
    net = listing(Path("in"), size, "scale: 0.01 crop_size: 12") + RANDOM_BODY
    result = rankcaffe.train_solver(write_solver(net, BRIEF), out="run")
    files = [line.split()[0] for line in Path("test.txt").read_text().splitlines()]
    if case == "of many sizes":
        predictions = rankcaffe.predict("run", files)
        labels = np.load("run/predictions.npz")["labels"]
        chances = [each.probabilities[str(n)] for each, n in zip(predictions, labels, strict=True)]
        assert -np.log(chances).mean() == pytest.approx(result.test_loss, rel=1e-4)
    else:
        assert assert_all_agree("run", files)["channel_order"] == "BGR"
    assert rankcaffe.evaluate("run").outputs == result.test_outputs
    assert rankcaffe.evaluate("run", source="train.txt").samples == 30
    in_memory, on_disk = rankcaffe.predict("run", [Image.open(files[0]), files[0]])
    assert in_memory.probabilities == pytest.approx(on_disk.probabilities)
    scores = rankcaffe.evaluate("run", html="page.html")
    assert Path("page.html").read_text().count('"file">') == round(9 * (1 - scores.accuracy)) > 0
    assert '"file">image' not in Path("page.html").read_text()
    for number, name in enumerate(("cat", "dog", "owl")):
        shutil.copytree(f"in/test/{name}", f"numbered/{number}")
    assert rankcaffe.evaluate("run", source="numbered").outputs == pytest.approx(scores.outputs)


@pytest.mark.parametrize("data", ["database", "list"])
def test_sampling_at_test_scores_as_caffe_train_does(tmp_path, data):
    synthetic.write_folder(tmp_path / "in", train=40, test=20)
    rankcaffe.prepare_data(DataSpec("folder", "in"), "db")
    dropout = """layer { name: 'drop' type: 'Dropout' bottom: 'x' top: 'kept'
        dropout_param { sample_at_test: true } }"""
    net = (reading("db") if data == "database" else listing(Path("in"))) + dropout
    settings = f"{SOLVER} dropout_rate: '0.1' epoch_size: 40 test_interval: 10"
    settings += f" test_iter: {2 if data == 'database' else 5}"
    solver = write_solver(net + RANDOM_BODY.replace("bottom: 'x'", "bottom: 'kept'"), settings)
    result = rankcaffe.train_solver(solver, out="run", learning_rate=1e-5)
    Path(solver).write_text(Path(solver).read_text().replace("lr: 0.1", "lr: 1e-5"))
    variables = os.environ | {"GLOG_minloglevel": "0"}
    log = run_tool("caffe", "train", "--solver", solver, env=variables).stderr
    caffes = [float(loss) for loss in re.findall(r"Test net output #\d: loss = (\S+)", log)]
    ours = [row["test_loss"] for row in Run.open("run").metrics()]
    assert ours == pytest.approx(caffes[1:], rel=1e-4)
    assert rankcaffe.evaluate("run").outputs == result.test_outputs


@pytest.mark.parametrize("layers", [2, 3], ids=["a loss alone", "an Accuracy layer"])
def test_tied_scores_give_one_figure(cli, digits, layers):
    body = "layer".join(BODY.split("layer")[: layers + 1])
    solver = write_solver(reading(digits.source) + body, SOLVER.replace("0.1", "0") + TESTING)
    for command in (["train", "--solver", solver, "--out"], ["eval"]):
        lines = cli(*command, "run").stdout.splitlines()
        figures = [line for line in lines if line.startswith("test") and "loss" not in line]
        assert figures == ["test accuracy 0.00%"]
    assert np.trace(rankcaffe.evaluate("run").confusion) == 0


def test_layers_that_the_weights_leave_untrained_are_named(cli, digits):
    rankcaffe.train_solver(write_solver(reading(digits.source) + BODY), out="first")
    more = "layer { name: 'gain' type: 'Scale' bottom: 'x' top: 'scaled' }"
    net = reading(digits.source) + more + BODY.replace("bottom: 'x'", "bottom: 'scaled'")
    solver = write_solver(net, f"{BRIEF} weights: 'first/weights.caffemodel'")
    printed = cli("train", "--solver", solver, "--out", "run")
    assert "leaves these layers untrained: gain\n" in printed.stderr
    assert "test accuracy 100.00%" in printed.stdout


def test_other_data_and_its_mean_for_a_net_whose_own_are_missing(cli, digits):
    solver = write_solver(reading("gone", "scale: 0.004 mean_file: 'gone/mean'", "LEVELDB") + BODY)
    options = ["--source", digits.source, "--validation", "0.25", "--epochs", "3", "--seed", "8"]
    printed = cli("train", "--solver", solver, *options, "--out", "run").stderr
    assert "max_iter 45 (was 30)" in printed
    run = Run.open("run")
    assert (run.seed, run.result().epochs, run.result().test_samples) == (8, 3, 53)
    assert run.result().validation_accuracy > 0.9
    assert (run.folder / "mean.binaryproto").exists()
    Path("solver-net.prototxt").write_text(reading("gone") + RANDOM_BODY)
    failed = cli("train", "--solver", solver, *options, exit_code=1)
    assert "mnist has 10 classes, but the net's ip has 3" in failed.stderr


def test_a_sweep_holds_images_out_of_converted_data_that_has_no_validation_split(digits):
    data = rankcaffe.prepare_data(DataSpec("mnist", digits.source, validation=0), "converted")
    solver = rankcaffe.write_prototxt(data, Recipe("lenet", epochs=1), out="nets")
    sweep = {"seeds": [1], "options": {"solver": str(solver)}}
    rankcaffe.run_sweep(sweep, "out", check_only=True)
    assert [row["validation"] for row in report_rows("out")] == ["0.1"]


def test_a_sweep_compares_a_net_without_accuracy_by_its_loss(cli, tmp_path):
    synthetic.write_folder(tmp_path / "in", train=12, test=15, side=8)
    listing(Path("in"))
    for split in ("train", "test"):
        run_tool("convert_imageset", "--backend=leveldb", "./", f"{split}.txt", f"{split}_lmdb")
    net = (
        (reading(".", backend="LEVELDB").replace("size: 10", "size: 3"))
        + """
        layer { name: 'pool' type: 'Pooling' bottom: 'x' top: 'p' pooling_param { kernel_size: 8 } }
        layer { name: 'ip' type: 'InnerProduct' bottom: 'p' top: 'ip'
            inner_product_param { num_output: 1 weight_filler { type: 'xavier' } } }
        layer { name: 'error' type: 'EuclideanLoss' bottom: 'ip' bottom: 'y' top: 'error' }"""
    )
    Path("sweep.toml").write_text(
        f"seeds = [1, 2]\n[options]\nsolver = '{write_solver(net)}'\n"
        "[[grid]]\n[[grid]]\npool = ['max', 'rankave']"
    )
    printed = cli("sweep", "sweep.toml", "--out", "out")
    assert "'max pooling' and 'the net as written' train the same" in printed.stderr
    rows = report_rows("out")
    assert [(row["configuration"], row["measure"]) for row in rows] == [
        ("the net as written", "loss"),
        ("rank-based average pooling", "loss"),
    ]
    errors = [
        [
            Run.open(run).result().test_outputs["error"]
            for run in sorted(Path("out/runs").iterdir())
            if Run.open(run).options.get("pool") == pool
        ]
        for pool in (None, "rankave")
    ]
    assert float(rows[1]["test_difference_mean"]) == pytest.approx(np.diff(np.mean(errors, 1))[0])
    assert "| test loss |" in Path("out/report.md").read_text()
    assert (
        "LevelDB" in cli("sweep", "sweep.toml", "--out", "out", "--jobs", "2", exit_code=1).stderr
    )


def test_a_net_that_spells_out_its_batch_is_scored_in_whole_batches(digits):
    flat = """layer { name: 'flat' type: 'Reshape' bottom: 'x' top: 'flat'
        reshape_param { shape { dim: [10, 256] } } }"""
    net = reading(digits.source) + flat + BODY.replace("bottom: 'x'", "bottom: 'flat'")
    assert rankcaffe.train_solver(write_solver(net), out="run").test_samples == 20


def test_our_test_split_beside_other_training_data(digits):
    copy_databases(digits.source, "db")
    net = reading("db").replace("db/test", f"{digits.source}/test") + BODY
    rankcaffe.train_solver(write_solver(net), out="run")
    synthetic.write_idx(Path("other"), 10, 7)
    assert [rankcaffe.evaluate("run", source=s).samples for s in (None, "other")] == [53, 7]


def test_prototxt_writes_the_changed_net_and_spares_the_original(cli, digits):
    solver = write_solver(reading(digits.source) + BODY)
    options = ["--solver", solver, "--head", "drop", "--head-layers", "ip"]
    assert "holds the solver" in cli("prototxt", *options, "--out", ".", exit_code=1).stderr
    assert "ip: type PerNodeDrop" in cli("prototxt", *options, "--out", "nets").stderr
    assert list(caffe.get_solver("nets/solver.prototxt").net.dropout_rates) == ["ip"]
    idle = cli("prototxt", "--solver", solver, "--select-num", "2", "--out", "nets").stderr
    assert "select_num has no effect" in idle

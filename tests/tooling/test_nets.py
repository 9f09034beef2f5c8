import itertools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import caffe
import numpy as np
import pytest

import rankcaffe
from devtools.release.example_nets import EXAMPLES, write_examples
from rankcaffe import DataSpec, RankcaffeError, Recipe, prepare_data, write_prototxt
from rankcaffe.data.prepare import expected_data
from rankcaffe.nets import prototxt, surgery
from rankcaffe.nets.generate import generate
from rankcaffe.options import ARCHITECTURES, DATASETS, HEADS, POOLS
from support import synthetic
from support.netkit import run_tool

ROOT = Path(__file__).parents[2]


def job_for(dataset, gpus=(), **options):
    return generate(expected_data(DataSpec(dataset)), Recipe(**options), list(gpus))


def layers_of(net):
    return {layer.name: layer for layer in net.layer}


@pytest.mark.parametrize(
    ("arch", "dataset", "pool", "head"),
    [
        (arch, dataset, POOLS[at % len(POOLS)], HEADS[at % len(HEADS)])
        for at, (arch, dataset) in enumerate(itertools.product(ARCHITECTURES, DATASETS[:-1]))
    ],
)
def test_every_architecture_classifies_every_data_set(arch, dataset, pool, head):
    job = job_for(dataset, arch=arch, pool=pool, head=head)
    layers = layers_of(job.deploy)
    probabilities = surgery.instantiate(job.deploy).forward()["prob"]
    assert probabilities.size == len(expected_data(DataSpec(dataset)).classes)
    assert probabilities.sum() == pytest.approx(1, abs=1e-5)
    for name in ("pool1",) if arch == "resnet18" else ("pool1", "pool2"):
        assert layers[name].pooling_param.pool == getattr(caffe.params.Pooling, pool.upper())
    regularisers = {layer.type for layer in job.net.layer} & {"Dropout", "PerNodeDrop"}
    assert regularisers == {"dense": set(), "dropout": {"Dropout"}}.get(head, {"PerNodeDrop"})


def test_the_paper_recipe_is_the_published_one():
    job = job_for("cifar10", pool="rankave")
    layers, net = layers_of(job.net), surgery.instantiate(job.deploy)
    shapes = [tuple(net.blobs[name].shape)[1:] for name in ("pool1", "pool2", "pool3", "dense")]
    assert shapes == [(64, 16, 16), (64, 8, 8), (64, 4, 4), (500,)]
    assert layers["pool3"].pooling_param.select_num == 8
    assert [(p.lr_mult, p.decay_mult) for p in layers["scores"].param] == [(100, 250), (200, 0)]
    steps = [*job.solver.stepvalue, job.solver.max_iter]
    np.testing.assert_allclose(steps, [46_800, 93_600, 117_000], rtol=0.002)
    short = job_for("cifar10", epochs=8).solver
    assert [*short.stepvalue, short.max_iter] == [1250, 2500, 3125]
    assert short.test_iter[0] * layers["data"].data_param.batch_size == 10_000


def test_a_schedule_leaves_the_rate_to_the_solver():
    job = job_for("mnist", arch="lenet", dropout_schedule="0*3:0.5")
    assert job.solver.dropout_rate == "0*3:0.5"
    assert not layers_of(job.net)["drop3"].dropout_param.HasField("dropout_ratio")


def test_gpus_share_the_batch():
    one, four = job_for("mnist", gpus=[0]), job_for("mnist", gpus=[2, 3, 4, 5])
    assert four.net.layer[0].data_param.batch_size == 32
    assert (four.solver.max_iter, four.solver.device_id) == (one.solver.max_iter, 2)
    with pytest.raises(RankcaffeError, match="does not divide among 3"):
        job_for("mnist", gpus=[0, 1, 2])


def test_an_option_without_effect_is_pointed_out(cli):
    assert (
        "select_num has no effect"
        in cli(*["prototxt", "mnist", "--select-num=3", "--out=p"]).stderr
    )


def test_generated_files_run_under_caffe_train(digits):
    solver = write_prototxt(digits, Recipe("lenet", "rankave", epochs=2, batch_size=10), out="nets")
    command = [Path(sys.executable).with_name("caffe"), "train", "-solver", solver]
    ended = subprocess.run(
        ["env", "-u", "GLOG_minloglevel", *command], capture_output=True, text=True, check=True
    )
    assert float(re.findall(r"accuracy = (\S+)", ended.stderr)[-1]) > 0.9
    assert Path("nets/snapshots/model_iter_40.caffemodel").exists()


def test_examples_have_not_drifted(tmp_path):
    def files(root):
        paths = (root / "prototxt").rglob("*.prototxt")
        return {path.relative_to(root): path.read_text() for path in paths}

    write_examples()
    assert files(ROOT) == files(tmp_path), "run: scripts/examples"


@pytest.mark.parametrize("dataset", ["mnist", "cifar10", "cifar100", "norb"])
def test_every_example_steps(tmp_path, dataset):
    {
        "mnist": lambda folder: synthetic.write_idx(folder, 10, 10, side=28),
        "cifar10": synthetic.write_cifar,
        "cifar100": lambda folder: synthetic.write_cifar(folder, hundred=True),
        "norb": synthetic.write_norb,
    }[dataset](tmp_path / "in")
    prepare_data(DataSpec(dataset, "in"))
    for name in (name for name in EXAMPLES if name.startswith(f"{dataset}/")):
        folder = Path(shutil.copytree(ROOT / "prototxt" / name, f"prototxt/{name}"))
        net = folder / prototxt.NET
        net.write_text(re.sub(r"batch_size: \d+", "batch_size: 2", net.read_text()))
        solver = caffe.get_solver(folder / prototxt.SOLVER)
        before = solver.net.params["scores"][1].data.copy()
        solver.step(1)
        assert 0 < solver.loss < 100
        assert (solver.net.params["scores"][1].data != before).any()


def test_plain_caffe_scores_the_final_weights(digits):
    solver = rankcaffe.write_prototxt(digits, Recipe("lenet", epochs=3), out="nets")
    assert (
        "Iteration 12, Testing net"
        in run_tool(
            "caffe", "train", "--solver", solver, env=os.environ | {"GLOG_minloglevel": "0"}
        ).stderr
    )

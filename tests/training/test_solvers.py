"""AdamW and the rate policies, against PyTorch."""

import caffe
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from torch.optim import lr_scheduler

from support.netkit import classifier, images_lmdb, inputs, layer, solver, weights

RATE = 0.05


def weights_solver(folder, extra="", **fields):
    param = "parameter_param { shape { dim: 37 } } param { lr_mult: 2 decay_mult: 4 }"
    return solver(folder, inputs(x=(1,)) + layer("Parameter", "w", extra=param), extra, **fields)


def test_adamw_steps_as_pytorchs_does(tmp_path):
    fields = {"momentum": 0.9, "momentum2": 0.95, "weight_decay": 0.1, "iter_size": 2}
    ours = weights_solver(tmp_path, type='"AdamW"', **fields)
    assert isinstance(ours, caffe.AdamWSolver)
    random, blob = np.random.default_rng(0), ours.net.params["w"][0]
    blob.data[...] = random.normal(size=37)
    theirs = torch.tensor(blob.data.copy(), requires_grad=True)
    optimizer = torch.optim.AdamW([theirs], 2 * RATE, (0.9, 0.95), weight_decay=0.4)
    for _ in range(8):
        blob.diff[...] = random.normal(size=37)
        theirs.grad = torch.tensor(blob.diff / 2)
        ours.apply_update()
        optimizer.step()
    assert_allclose(blob.data, theirs.detach(), atol=1e-5)


def test_adamw_refuses_l1(tmp_path):
    with pytest.raises(caffe.Error, match="AdamW takes only"):
        weights_solver(tmp_path, type='"AdamW"', regularization_type='"L1"')


def our_rates(folder, policy, length, **fields):
    made, rates = weights_solver(folder, lr_policy=f'"{policy}"', max_iter=length, **fields), []
    for _ in range(length):
        rates.append(made.lr)
        made.apply_update()
    return np.array(rates)


def their_rates(make, length):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], RATE)
    scheduler, rates = make(optimizer), []
    for _ in range(length):
        rates.append(scheduler.get_last_lr()[0])
        optimizer.step()
        scheduler.step()
    return rates


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(4, 60))
def test_cosine_and_one_cycle_give_pytorchs_rates(tmp_path_factory, length):
    schedulers = {
        "cosine": lambda each: lr_scheduler.CosineAnnealingLR(each, length),
        "one_cycle": lambda each: lr_scheduler.OneCycleLR(each, RATE, length),
    }
    for policy, make in schedulers.items():
        rates = our_rates(tmp_path_factory.mktemp("rates"), policy, length)
        assert_allclose(rates, their_rates(make, length), rtol=1e-5)


@pytest.mark.parametrize("policy", ["cosine", "one_cycle"])
@pytest.mark.parametrize("length", [1, 2, 3])
def test_the_shortest_runs_have_rates(tmp_path, policy, length):
    rates = our_rates(tmp_path, policy, length) / RATE
    assert ((rates > 0) & (rates < 1.00001)).all()


def test_warm_up_rises_in_a_line_and_then_the_policy_starts(tmp_path):
    rise = [0.25, 0.5, 0.75, 1]
    assert_allclose(our_rates(tmp_path, "fixed", 6, warmup_iter=4) / RATE, [*rise, 1, 1], 1e-6)
    cosine = our_rates(tmp_path, "cosine", 7, warmup_iter=4) / RATE
    assert_allclose(cosine, [*rise, 1, 0.75, 0.25], 1e-6)
    assert our_rates(tmp_path, "one_cycle", 20, warmup_iter=2).argmax() == 2


@pytest.mark.parametrize("snapshot_format", ["BINARYPROTO", "HDF5"])
def test_a_run_with_every_feature_resumes_exactly(tmp_path, snapshot_format):
    net = classifier(images_lmdb(tmp_path / "lmdb"), param="shuffle: true")
    net = net.replace("scale: 0.004", "scale: 0.004 translate: 2 cutout: 3 mirror: true")
    soft = "loss_param { label_smoothing: 0.1 class_weight: [1, 2, 0.5] }"
    net = net.replace('top: "loss"', f'top: "loss" {soft}')
    fields = {"type": '"AdamW"', "lr_policy": '"cosine"', "warmup_iter": 6, "momentum": 0.9}
    fields |= {"weight_decay": 0.1, "random_seed": 3, "snapshot_format": snapshot_format}
    first = solver(tmp_path, net, **fields)
    first.step(4)
    first.snapshot()
    first.step(6)
    expected = weights(first.net)
    del first
    second = solver(tmp_path, net, **fields)
    second.restore(next(tmp_path.glob("*.solverstate*")))
    second.step(6)
    assert_array_equal(weights(second.net), expected)

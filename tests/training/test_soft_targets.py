"""Label smoothing and class weights, against PyTorch."""

import caffe
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from support.netkit import inputs, layer, net

WEIGHTS = [0.5, 0, 3]


def loss_and_gradient(kind, scores, labels, fields, phase=caffe.TRAIN):
    built = net(
        "force_backward: true\n",
        inputs(scores=scores.shape, label=labels.shape),
        layer(kind, "loss", ["scores", "label"], extra=fields),
        phase=phase,
    )
    built.blobs["scores"].data[...], built.blobs["label"].data[...] = scores, labels
    loss = float(built.forward()["loss"])
    built.backward()
    return loss, built.blobs["scores"].diff.copy()


def assert_matches(ours, loss, scores):
    loss.backward()
    assert ours[0] == pytest.approx(loss.item(), rel=1e-5, abs=1e-6)
    assert_allclose(ours[1], scores.grad, atol=1e-5)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.sampled_from([(5,), (2, 3, 2)]),
    st.sampled_from([0, 0.1, 0.9]),
    st.booleans(),
    st.sampled_from([1, 200]),
    st.integers(0, 99),
)
def test_softmax(positions, smoothing, weighted, spread, seed):
    random = np.random.default_rng(seed)
    scores = torch.tensor(random.normal(0, spread, (positions[0], 3, *positions[1:])))
    labels = torch.tensor(random.integers(-1, 3, positions))
    fields = f"ignore_label: -1 label_smoothing: {smoothing}"
    fields += f" class_weight: {WEIGHTS}" * weighted
    ours = loss_and_gradient("SoftmaxWithLoss", scores, labels, f"loss_param {{ {fields} }}")
    each = torch.nn.functional.cross_entropy(
        scores.requires_grad_(),
        labels,
        ignore_index=-1,
        reduction="none",
        label_smoothing=smoothing,
    )
    factors = torch.tensor(WEIGHTS)[labels] if weighted else 1
    assert_matches(ours, (each * factors).sum() / max(1, (labels >= 0).sum()), scores)


@pytest.mark.parametrize("power", [1, 2])
def test_hinge(power):
    scores, labels = torch.tensor(np.random.default_rng(0).normal(size=(6, 3))), torch.arange(6) % 3
    fields = f"loss_param {{ class_weight: {WEIGHTS} }} hinge_loss_param {{ norm: L{power} }}"
    ours = loss_and_gradient("HingeLoss", scores, labels, fields)
    signs = 2 * torch.nn.functional.one_hot(labels) - 1
    each = ((1 - signs * scores.requires_grad_()).relu() ** power).sum(1)
    assert_matches(ours, (each * torch.tensor(WEIGHTS)[labels]).mean(), scores)


def test_a_test_loss_is_the_plain_one():
    arguments = ("SoftmaxWithLoss", np.random.default_rng(0).normal(size=(3, 3)), np.arange(3))
    fields = f"loss_param {{ label_smoothing: 0.5 class_weight: {WEIGHTS} }}"
    assert (
        loss_and_gradient(*arguments, fields, caffe.TEST)[0] == loss_and_gradient(*arguments, "")[0]
    )


@pytest.mark.parametrize(
    ("kind", "fields", "message"),
    [
        ("SoftmaxWithLoss", "label_smoothing: 1", r"must be in \[0, 1\)"),
        ("SoftmaxWithLoss", "class_weight: [1, 2]", "2 of class_weight, for 3 classes"),
        ("HingeLoss", "class_weight: [1, 2]", "2 of class_weight, for 3 classes"),
        ("SoftmaxWithLoss", "class_weight: [1, -2, 1]", "at least 0"),
        ("HingeLoss", "label_smoothing: 0.1", "only SoftmaxWithLoss takes"),
        ("MultinomialLogisticLoss", "class_weight: [1, 1, 1]", "only SoftmaxWithLoss and Hinge"),
    ],
)
def test_bad_fields_are_refused(kind, fields, message):
    with pytest.raises(caffe.Error, match=message):
        loss_and_gradient(kind, np.ones((2, 3)), np.zeros(2), f"loss_param {{ {fields} }}")

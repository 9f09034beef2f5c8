"""Faults of stock Caffe, each on the smallest net that shows it."""

import caffe
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from support.netkit import dense, inputs, layer, net, solver, weights
from support.random_nets import random_net

RESHAPE = "reshape_param { shape { dim: [0, 2, -1] } }"
NOT_TO_LABELS = "propagate_down: [true, false]"
SUM = layer("Reduction", "loss", ["y"], extra="loss_weight: 1")


def test_the_gradient_passes_reshape_and_flatten(device):
    made = net(
        inputs(x=(2, 3)),
        dense("dense", "x", 4),
        layer("Reshape", "square", ["dense"], extra=RESHAPE),
        layer("Flatten", "y", ["square"]),
        SUM,
    )
    made.forward(x=np.float32([[1, 2, 3], [4, 5, 6]]))
    made.backward()
    assert_allclose(made.params["dense"][0].diff, [[5, 7, 9]] * 4)


@pytest.mark.parametrize("shape", [(1, 3), (1, 3, 2, 2)])
def test_scale_adds_to_its_gradient_at_batch_one(device, shape):
    made = net(inputs(x=shape), layer("Scale", "y", ["x"]), SUM)
    for _ in range(4):
        made.forward(x=np.ones(shape, np.float32))
        made.backward()
    assert_allclose(made.params["y"][0].diff, 4 * np.prod(shape[2:]))


@pytest.mark.parametrize("iter_size", [1, 4])
def test_a_clipped_step_has_the_length_of_the_clip(tmp_path, iter_size):
    text = inputs(x=(1, 3)) + dense("y", "x", 2) + SUM
    trainer = solver(tmp_path, text, base_lr=1, clip_gradients=1, iter_size=iter_size)
    trainer.net.blobs["x"].data[...] = 10
    before = weights(trainer.net)
    trainer.step(1)
    assert np.linalg.norm(weights(trainer.net) - before) == pytest.approx(1, 1e-5)


@pytest.mark.parametrize("across", ["true", "false"])
def test_mvn_of_a_plain_image_is_zero(device, across):
    param = f"mvn_param {{ across_channels: {across} }}"
    made = net(inputs(x=(256, 3, 31, 31)), layer("MVN", "y", ["x"], extra=param))
    made.blobs["x"].data[...] = (np.arange(256) / 255).reshape(-1, 1, 1, 1)
    assert not made.forward()["y"].any()


@pytest.mark.parametrize(
    ("kind", "param"),
    [
        ("Power", "power_param { power: 3 }"),
        ("Eltwise", "eltwise_param { operation: PROD stable_prod_grad: false }"),
    ],
)
def test_a_cube_has_a_gradient_at_zero(device, kind, param):
    cube = layer(kind, "y", ["x"] * (3 if kind == "Eltwise" else 1), extra=param)
    made = net("force_backward: true\n", inputs(x=(3,)), cube, SUM)
    made.forward(x=np.float32([0, 1, -2]))
    assert_allclose(made.backward()["x"], [0, 3, 12])


def test_the_softmax_loss_has_no_ceiling(device):
    made = net(inputs(x=(1, 2), label=(1,)), layer("SoftmaxWithLoss", "loss", ["x", "label"]))
    made.blobs["x"].data[...] = [-300, 200]
    assert made.forward()["loss"] == 500


def test_a_script_can_still_change_a_loss_weight():
    made = net(inputs(x=(1, 2), y=(1, 2)), layer("EuclideanLoss", "loss", ["x", "y"]))
    made.blobs["loss"].diff[...] = 0.25
    made.forward()
    assert made.blobs["loss"].diff == 0.25


def test_the_second_top_of_a_loss_gives_probabilities_but_no_gradient():
    start = inputs(x=(1, 2), label=(1,)) + dense("scores", "x", 4)
    start += layer("SoftmaxWithLoss", "softmax", ["scores", "label"], ["first", "y"])
    assert_allclose(net(start).forward()["y"], 0.25)
    with pytest.raises(caffe.Error, match="second top of a loss has no gradient"):
        net(start, SUM)


def test_training_on_statistics_that_do_not_exist_is_refused(tmp_path):
    frozen = layer("BatchNorm", "y", ["dense"], extra="batch_norm_param { use_global_stats: true }")
    trainer = solver(tmp_path, inputs(x=(2, 3)) + dense("dense", "x", 2) + frozen + SUM)
    before = weights(trainer.net)
    with pytest.raises(caffe.Error, match=r"layer 'y'.*use_global_stats.*no statistics"):
        trainer.step(1)
    assert_array_equal(weights(trainer.net), before)
    for blob in trainer.net.params["y"]:
        blob.data[...] = 1
    trainer.step(1)
    assert trainer.iter == 1


def test_flatten_takes_an_input_that_is_empty_at_times():
    made = net(inputs(x=(0, 3)), layer("Flatten", "y", ["x"]))
    for batch in (2, 0, 0, 3):
        made.blobs["x"].reshape(batch, 3)
        made.blobs["x"].data[...] = 7
        assert_array_equal(made.forward()["y"], np.full((batch, 3), 7))


def test_a_filter_that_passes_nothing_costs_nothing(device):
    made = net(
        inputs(x=(2, 3), label=(2,), keep=(2,)),
        dense("scores", "x", 3),
        layer("Filter", "filter", ["scores", "label", "keep"], ["kept", "kept_label"]),
        layer("SoftmaxWithLoss", "loss", ["kept", "kept_label"], extra=NOT_TO_LABELS),
    )
    for keep in (1, 0):
        made.clear_param_diffs()
        made.blobs["keep"].data[...] = keep
        assert made.forward()["loss"] == pytest.approx(keep * np.log(3))
        made.backward()
        assert made.params["scores"][1].diff.any() == keep


def test_no_net_crashes_on_an_input_with_an_empty_axis():
    ran = 0
    for seed in range(400):
        spec = random_net(seed)
        made = caffe.Net.from_string(spec.text(spec.batch(2)), caffe.TRAIN)
        for name, values in spec.batch(2).items():
            shape = list(values.shape)
            if len(shape) == 4:
                shape[1 + seed % 3] = 0
            made.blobs[name].reshape(*shape)
        try:
            made.forward()
            made.backward()
            ran += 1
        except caffe.Error:
            pass
    assert ran > 20


def test_a_multinomial_loss_that_is_flat_has_no_gradient(device):
    loss = layer("MultinomialLogisticLoss", "loss", ["p", "label"], extra=NOT_TO_LABELS)
    made = net("force_backward: true\n", inputs(p=(2, 2), label=(2,)), loss)
    made.forward(p=np.float32([[1e-21, 1], [0.5, 0.5]]), label=np.float32([0, 0]))
    assert_array_equal(made.backward()["p"], [[0, 0], [-1, 0]])

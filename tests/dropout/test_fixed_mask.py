"""The fixed mask, and weights that move between layers."""

import hashlib

import caffe
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from rankcaffe.reference.dropout import default_mask_seed, per_node_mask
from support.dropout_nets import (
    assert_close,
    inner_product_layer,
    input_layer,
    make_net,
    make_solver,
    per_node_layer,
    seeded_forward,
)

FIXED = "num_output: 40 fixed_mask: true"


def fixed_net(fields="", name="fc", phase=caffe.TRAIN, batch=3):
    return make_net((batch, 50), per_node_layer(f"{FIXED} {fields}", name, True), phase=phase)


@pytest.fixture(params=["caffemodel", "h5"])
def transfer(request, tmp_path):
    def save_and_load(source, target):
        path = str(tmp_path / f"weights.{request.param}")
        (source.save_hdf5 if request.param == "h5" else source.save)(path)
        target.copy_from(path)

    return save_and_load


# Saved models depend on these values. If this test fails, the code is wrong, not the test.
def test_golden_values(simd_target, tmp_path):
    net = fixed_net("drop_rate: 0.3")
    bits = np.packbits(net.fixed_mask("fc") > 0).tobytes()
    assert hashlib.sha256(bits).hexdigest()[:16] == "bf1386fc6f249a6d"
    gaussian = fixed_net("drop_rate: 0.3 stir_type: GAUSSIAN mask_seed: 7").fixed_mask("fc")
    assert_close(
        gaussian[[0, 1, 7, 39], [0, 0, 17, 49]], [0.2564041, 0.3752927, 1.1802216, 1.2723354], 1e-6
    )
    net.save(str(tmp_path / "weights"))
    saved = caffe.proto.caffe_pb2.NetParameter.FromString((tmp_path / "weights").read_bytes())
    assert saved.layer[1].mask_fingerprint == 0x1045519F7BF28B17


@pytest.mark.parametrize("stir", ["DROP", "GAUSSIAN"])
@pytest.mark.parametrize(
    ("name", "fields", "seed"),
    [("fc", "", None), ("tête", "", None), ("fc", f"mask_seed: {2**64 - 1}", 2**64 - 1)],
)
@pytest.mark.parametrize(("phase", "batch"), [(caffe.TRAIN, 3), (caffe.TEST, 20)])
def test_one_mask_for_every_sample_and_phase(device, stir, name, fields, seed, phase, batch):
    net = fixed_net(f"drop_rate: 0.25 stir_type: {stir} {fields}", name, phase, batch)
    expected = per_node_mask(seed or default_mask_seed(name), 0.25, stir, (1, 40, 50))
    assert_close(net.fixed_mask(name), expected, 1e-6)
    assert_close(net.forward()[f"{name}_mask"], expected.repeat(batch, axis=0), 1e-6)


def test_survives_training_with_weight_decay_and_reloading(device, tmp_path):
    layers = input_layer((3, 50)) + per_node_layer(FIXED, mask_top=True)
    fields = "weight_decay: 0.5 test_iter: 1 test_interval: 1"
    solver = make_solver(tmp_path, layers, fields)
    before, weights = solver.net.fixed_mask("fc"), solver.net.params["fc"][0].data.copy()
    solver.step(3)
    assert_close(solver.net.params["fc"][0].data, weights * (1 - 0.01 * 0.5) ** 3)
    solver.snapshot()
    restored = make_solver(tmp_path, layers, fields)
    restored.restore(str(tmp_path / "model_iter_3.solverstate"))
    for net in (solver.net, solver.test_nets[0], restored.net):
        assert_close(net.forward()["fc_mask"][1], before, 1e-7)


@pytest.mark.parametrize(
    "other", ["mask_seed: 1", "drop_rate: 0.21", "stir_type: GAUSSIAN"], ids=str
)
def test_weights_of_another_mask_are_refused(transfer, other):
    target = fixed_net(other)
    target.params["fc"][0].data[...] = 7
    with pytest.raises(caffe.Error, match=r"fc.*mask"):
        transfer(fixed_net(), target)
    assert (target.params["fc"][0].data == 7).all()


def test_weights_of_the_same_mask_load(transfer):
    source, target = fixed_net(), fixed_net(f"mask_seed: {default_mask_seed('fc')}")
    source.params["fc"][0].data[...] += 1
    transfer(source, target)
    assert_array_equal(seeded_forward(target), seeded_forward(source))


@pytest.mark.parametrize("unmasked", [inner_product_layer, per_node_layer])
def test_masked_weights_are_refused_by_a_layer_without_the_mask(transfer, unmasked):
    with pytest.raises(caffe.Error, match=r"layer 'fc'.*trained under a fixed mask"):
        transfer(fixed_net(), make_net((3, 50), unmasked("num_output: 40")))


@pytest.mark.parametrize(
    ("fields", "order"),
    [("num_output: 40", 1), ("num_output: 40", -1), (FIXED, -1)],
    ids=["to InnerProduct", "from InnerProduct", "from InnerProduct to a fixed mask"],
)
def test_weights_are_exchanged_with_inner_product(transfer, fields, order):
    layers = [per_node_layer(fields), inner_product_layer("num_output: 40")][::order]
    source, target = (make_net((3, 50), layer, phase=caffe.TEST) for layer in layers)
    for blob in source.params["fc"]:
        blob.data[...] += 1
    transfer(source, target)
    for ours, theirs in zip(target.params["fc"], source.params["fc"], strict=True):
        assert_array_equal(ours.data, theirs.data)


@pytest.mark.parametrize("batch", [3, 20])
def test_changed_weights_take_effect_at_once(device, batch):
    net = fixed_net("bias_term: false", batch=batch)
    y = seeded_forward(net)
    net.params["fc"][0].data[...] *= 2
    assert_array_equal(seeded_forward(net), 2 * y)


def test_its_rate_cannot_be_set():
    with pytest.raises(caffe.Error, match=r"fc.*cannot change with fixed_mask"):
        fixed_net().set_dropout_rate("fc", 0.1)


@pytest.mark.parametrize("name", ["fc", "x", "missing"])
def test_other_layers_have_no_fixed_mask(name):
    with pytest.raises(caffe.Error, match=f"{name}.*fixed_mask"):
        make_net((3, 50), per_node_layer("num_output: 4")).fixed_mask(name)

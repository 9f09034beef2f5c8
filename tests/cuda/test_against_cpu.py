"""The GPU against the CPU, layer by layer and over a training.

The tests named `own_kernels` launch none of upstream's kernels, so the fake GPUs can run them too.
"""

import contextlib

import caffe
import numpy as np
import pytest

from support.netkit import data, dense, images_lmdb, inputs, layer, solver, weights
from support.random_nets import random_net

pytestmark = pytest.mark.skipif(not caffe.gpu_count(), reason="needs a GPU")


@contextlib.contextmanager
def on_gpu():
    caffe.set_mode_gpu()
    try:
        yield
    finally:
        caffe.set_mode_cpu()


def assert_alike(compute, tolerance=1e-4):
    """`compute` gives arrays by name."""
    expected = compute()
    with on_gpu():
        found = compute()
    for name, values in expected.items():
        allowed = tolerance * (np.abs(values).max(initial=0) + 1e-2)
        np.testing.assert_allclose(found[name], values, 0, allowed, False, name)


def both_passes(text, phase=caffe.TRAIN, feeds=None):
    """Every blob, weight and gradient after two passes, whose weight gradients add up."""
    net, random = caffe.Net.from_string(text, phase), np.random.default_rng(0)
    kinds = {name: each.type for name, each in net.layer_dict.items()}
    for name, blobs in net.params.items():
        for blob in blobs:
            values = random.normal(size=blob.data.shape) * max(blob.data.size, 4) ** -0.3
            blob.data[...] = 1 + values**2 if kinds[name] == "BatchNorm" else values
    found = {}
    for _ in range(2):
        caffe.set_random_seed(1)
        for name in net.inputs:
            blob = net.blobs[name]
            blob.data[...] = feeds[name] if feeds else random.normal(1, 2, blob.data.shape)
        found["loss"] = np.array(net._forward(0, len(net.layers) - 1))
        for name in [] if feeds else net.outputs:
            net.blobs[name].diff[...] = random.normal(size=net.blobs[name].data.shape)
        net.backward()
    found |= {name: blob.data.copy() for name, blob in net.blobs.items()}
    found |= {f"diff of {name}": net.blobs[name].diff.copy() for name in net.inputs if not feeds}
    for name, blobs in net.params.items():
        for index, blob in enumerate(blobs):
            found |= {
                f"{name}[{index}]": blob.data.copy(),
                f"diff of {name}[{index}]": blob.diff.copy(),
            }
    return found


def convolution(fields, kind="Convolution", bottom="x", name="y"):
    return layer(kind, name, [bottom], extra=f"convolution_param {{ {fields} }}")


def in_place(*kinds, blob="y"):
    fields = {
        "Scale": "scale_param { bias_term: true }",
        "ReLU": "relu_param { negative_slope: 0.1 }",
    }
    return "".join(layer(k, f"{blob} {k}", [blob], [blob], fields.get(k, "")) for k in kinds)


def lrn(size, beta=0.75):
    fields = f"local_size: {size} alpha: 2 beta: {beta} norm_region: WITHIN_CHANNEL"
    return layer("LRN", "y", ["x"], extra=f"lrn_param {{ {fields} }}")


SMALL = "num_output: 4 kernel_size: 3 "
NORMALISED = in_place("BatchNorm", "Scale", "ReLU")
OWN_LAYERS = {
    "convolution": ((3, 3, 9, 7), convolution(SMALL + "pad: 1") + in_place("ReLU")),
    "long convolution": ((9, 2, 31, 33), convolution(SMALL) + in_place("ReLU")),
    "groups": ((2, 6, 9, 8), convolution(SMALL + "group: 2 stride: 2 bias_term: false")),
    "depthwise": ((2, 4, 9, 8), convolution(SMALL + "group: 4 dilation: 2 pad: 2")),
    "oblong": (
        (2, 3, 9, 8),
        convolution("num_output: 5 kernel_h: 1 kernel_w: 4 pad_h: 0 pad_w: 2"),
    ),
    "deconvolution": (
        (2, 6, 5, 4),
        convolution(SMALL + "group: 2 stride: 2 pad: 1", "Deconvolution"),
    ),
    "BatchNorm": ((9, 3, 31, 33), layer("BatchNorm", "y", ["x"]) + in_place("Scale", "ReLU")),
    "BatchNorm of vectors": ((37, 5), dense("y", "x", 7) + NORMALISED),
    "MVN": ((3, 2, 50, 51), layer("MVN", "y", ["x"], extra="mvn_param { across_channels: true }")),
    "Bias": ((3, 5, 4, 4), layer("Bias", "y", ["x"]) + in_place("ReLU")),
    "LRN": ((3, 5, 16, 15), lrn(9)),
    "wide LRN": ((1, 2, 40, 50), lrn(13, 0.6)),
    "large LRN": ((1, 2, 70, 67), lrn(3)),
    "residual sum": (
        (2, 4, 6, 6),
        convolution(SMALL + "pad: 1", name="inner")
        + layer("Eltwise", "y", ["inner", "x"])
        + in_place("ReLU"),
    ),
}


@pytest.mark.parametrize("name", OWN_LAYERS)
@pytest.mark.parametrize("phase", [caffe.TRAIN, caffe.TEST], ids=["train", "test"])
def test_layers_of_own_kernels(name, phase):
    shape, layers = OWN_LAYERS[name]
    assert_alike(lambda: both_passes(f"force_backward: true {inputs(x=shape)}{layers}", phase))


LARGE_LAYERS = {
    "3x3": ((32, 64, 16, 16), convolution("num_output: 96 kernel_size: 3 pad: 1")),
    "5x5": ((16, 3, 32, 32), convolution("num_output: 64 kernel_size: 5 pad: 2")),
    "depthwise": ((8, 256, 14, 14), convolution("num_output: 256 kernel_size: 3 group: 256")),
    "up": (
        (4, 32, 12, 12),
        convolution("num_output: 16 kernel_size: 4 stride: 2", "Deconvolution"),
    ),
    "BatchNorm": ((64, 4, 130, 130), layer("BatchNorm", "y", ["x"]) + in_place("Scale")),
    "folded BatchNorm": ((4, 3, 9, 9), convolution(SMALL + "bias_term: false") + NORMALISED),
    "dense": ((128, 1024), dense("y", "x", 500)),
    "one row": (
        (1, 40),
        layer(
            "InnerProduct",
            "y",
            ["x"],
            extra="inner_product_param { num_output: 9 transpose: true }",
        ),
    ),
    "Softmax": ((33, 1000), layer("Softmax", "y", ["x"])),
    "Softmax of pixels": ((2, 21, 9, 9), layer("Softmax", "y", ["x"])),
}


@pytest.mark.parametrize("name", LARGE_LAYERS)
@pytest.mark.parametrize(("precision", "tolerance"), [("FLOAT32", 1e-4), ("MIXED", 3e-2)])
@pytest.mark.parametrize("phase", [caffe.TRAIN, caffe.TEST], ids=["train", "test"])
def test_large_layers(name, phase, precision, tolerance):
    shape, layers = LARGE_LAYERS[name]
    text = f"force_backward: true {inputs(x=shape)}{layers}"
    chosen = iter(["FLOAT32", precision])
    assert_alike(lambda: both_passes(f"precision: {next(chosen)} {text}", phase), tolerance)


@pytest.mark.parametrize("kernel", [3, 5])
def test_a_convolution_keeps_zeros_and_confines_a_wild_value(kernel):
    fields = f"num_output: 64 kernel_size: {kernel} weight_filler {{ type: 'xavier' }}"
    with on_gpu():
        net = caffe.Net.from_string(inputs(x=(64, 64, 20, 20)) + convolution(fields), caffe.TRAIN)
        net.blobs["x"].data[:, :, :9] = np.random.default_rng(0).normal(size=(64, 64, 9, 20))
        net.blobs["x"].data[0, 0, 0, 0] = np.inf
        y = net.forward()["y"]
    assert not y[:, :, 9:].any()
    assert np.count_nonzero(~np.isfinite(y)) == 64


@pytest.mark.parametrize("first", range(0, 400, 100))
def test_random_nets(first):
    for seed in range(first, first + 100):
        spec = random_net(seed)
        batch = spec.batch(1 + seed % 4)
        text = spec.text(batch)
        try:
            assert_alike(lambda: both_passes(text, feeds=batch), 2e-3)  # noqa: B023
        except Exception as error:
            error.add_note(f"seed {seed}:\n{text}")
            raise


def small_model(folder, loss="HingeLoss", fields=""):
    filler = "weight_filler { type: 'xavier' } bias_term: false"
    source = images_lmdb(folder / "db", 23)
    return (
        data(source, 5, "shuffle: true", "transform_param { scale: 0.004 mirror: true }")
        + convolution(f"{SMALL} pad: 1 {filler}", bottom="data")
        + NORMALISED
        + layer(
            "Pooling",
            "pool",
            ["y"],
            extra="pooling_param { pool: RANKWEIGHTING kernel_size: 3 stride: 2 }",
        )
        + dense("scores", "pool", 3)
        + layer(loss, "loss", ["scores", "label"], extra=f"loss_weight: 0.5 {fields}")
    )


def training(folder, model, extra="", **fields):
    trainer = solver(
        folder, model, extra, random_seed=1, weight_decay=0.01, average_loss=3, **fields
    )
    trainer.step(12)
    return {"weights": weights(trainer.net), "loss": np.array(trainer.loss)}


@pytest.mark.parametrize(
    "kind", ["SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam", "AdamW"]
)
def test_training_on_own_kernels(tmp_path, kind):
    model = small_model(
        tmp_path, fields="hinge_loss_param { norm: L2 } loss_param { class_weight: [1, 2, 0.5] }"
    )
    momentum = 0 if kind in ("AdaGrad", "RMSProp") else 0.9
    fields = {"momentum": momentum, "delta": 1e-4, "base_lr": 0.01, "iter_size": 2}
    assert_alike(lambda: training(tmp_path, model, f"type: '{kind}'", **fields), 1e-3)


@pytest.mark.parametrize(
    "fields", ["", "ignore_label: 1", "label_smoothing: 0.1 class_weight: [1, 2, 3]"]
)
def test_training_with_softmax(tmp_path, fields):
    model = small_model(tmp_path, "SoftmaxWithLoss", f"loss_param {{ {fields} }}")
    assert_alike(lambda: training(tmp_path, model, momentum=0.9, clip_gradients=1), 1e-3)


def test_divergence_on_own_kernels_stops_before_the_update(tmp_path):
    with on_gpu():
        trainer = solver(tmp_path, small_model(tmp_path))
        trainer.step(3)
        trainer.net.params["scores"][1].data[0] = np.nan
        before = trainer.net.params["y"][0].data.copy()
        with pytest.raises(caffe.DivergedError, match="iteration 3"):
            trainer.step(5)
        assert (trainer.net.params["y"][0].data == before).all()


@pytest.mark.skipif(not caffe.has_nccl(), reason="needs NCCL")
@pytest.mark.parametrize("layer_wise", ["true", "false"])
def test_nccl_alone_changes_no_step(tmp_path, layer_wise):
    model = small_model(tmp_path)

    def train(with_nccl):
        trainer = solver(tmp_path, model, random_seed=1, layer_wise_reduce=layer_wise)
        if with_nccl:
            nccl = caffe.NCCL(trainer, caffe.NCCL.new_uid())
            nccl.bcast()
            trainer.add_callback(nccl)
            if layer_wise == "true":
                trainer.net.after_backward(nccl)
        trainer.step(5)
        found = {"weights": weights(trainer.net)}
        if with_nccl:
            nccl.abort()
            caffe.set_multiprocess(False)
        return found

    on_device = iter([False, True])
    assert_alike(lambda: train(next(on_device)), 1e-3)

"""Layers with several bottoms or tops, alone and in the nets that use them."""

from pathlib import Path

import caffe
import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rankcaffe
from rankcaffe import RankcaffeError
from support.netkit import inputs, layer


def assert_agrees(text, fixed=()):
    """Compare every output at another batch size than the net's. `fixed` inputs have no batch."""
    Path("net.prototxt").write_text(text)
    net, random = caffe.Net("net.prototxt", caffe.TEST), np.random.default_rng(0)
    for name, blobs in net.params.items():
        for blob in blobs:
            values = random.normal(size=blob.data.shape) / np.sqrt(np.prod(blob.data.shape[1:]))
            blob.data[...] = np.abs(values) + 0.5 if name.endswith("bn") else values
    net.save("net.caffemodel")
    rankcaffe.export_model("net.prototxt", "net.onnx", weights="net.caffemodel")
    feed = {}
    for name in net.inputs:
        if name not in fixed:
            net.blobs[name].reshape(3, *net.blobs[name].data.shape[1:])
        feed[name] = random.normal(size=net.blobs[name].data.shape).astype(np.float32)
        net.blobs[name].data[...] = feed[name]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    found = onnxruntime.InferenceSession("net.onnx", options).run(net.outputs, feed)
    expected = net.forward()
    for name, values in zip(net.outputs, found, strict=True):
        assert expected[name].any()
        np.testing.assert_allclose(values, expected[name], rtol=0, atol=1e-4, strict=True)


def conv(name, bottom, outputs, fields="kernel_size: 1", kind="Convolution"):
    extra = f"convolution_param {{ num_output: {outputs} {fields} }}"
    return layer(kind, name, [bottom], extra=extra)


def in_place(kind, blob, extra="", name=""):
    return layer(kind, f"{blob}/{name or kind}", [blob], [blob], extra)


def test_fcn_8s():
    def up(name, bottom, stride):
        fields = f"kernel_size: {2 * stride} stride: {stride} bias_term: false"
        return conv(name, bottom, 3, fields, "Deconvolution")

    def crop(name, bottom, like, offset):
        return layer("Crop", name, [bottom, like], extra=f"crop_param {{ offset: {offset} }}")

    text, halve = inputs(pool0=(1, 3, 37, 50)), "pooling_param { kernel_size: 2 stride: 2 }"
    for n in range(1, 6):
        text += conv(f"conv{n}", f"pool{n - 1}", 4, f"kernel_size: 3 pad: {100 if n == 1 else 1}")
        text += in_place("ReLU", f"conv{n}") + layer(
            "Pooling", f"pool{n}", [f"conv{n}"], extra=halve
        )
    text += conv("fc6", "pool5", 8, "kernel_size: 7") + in_place("Dropout", "fc6")
    text += conv("fuse5", "fc6", 3)
    for n, offset in ((4, 5), (3, 9)):
        text += up(f"up{n}", f"fuse{n + 1}", 2) + conv(f"score{n}", f"pool{n}", 3)
        text += crop(f"crop{n}", f"score{n}", f"up{n}", offset)
        text += layer("Eltwise", f"fuse{n}", [f"up{n}", f"crop{n}"])
    assert_agrees(text + up("up8", "fuse3", 8) + crop("score", "up8", "pool0", 31))


@pytest.mark.parametrize("gate", ["Flatten", "Reshape", "InnerProduct"])
def test_se_resnet(gate):
    extra = {
        "Reshape": "reshape_param { shape { dim: [0, 0] } }",
        "InnerProduct": "inner_product_param { num_output: 8 }",
    }.get(gate, "")
    text = inputs(data=(1, 3, 9, 7)) + conv("block0", "data", 8, "kernel_size: 3")
    for n in (1, 2):
        body, squeeze = f"body{n}", "pooling_param { pool: AVE global_pooling: true }"
        text += conv(body, f"block{n - 1}", 8, "kernel_size: 3 pad: 1")
        text += in_place("BatchNorm", body, name="bn")
        text += in_place("Scale", body, "scale_param { bias_term: true }")
        text += layer("Pooling", f"mean{n}", [body], extra=squeeze)
        text += conv(f"down{n}", f"mean{n}", 4) + conv(f"up{n}", f"down{n}", 8)
        text += layer(gate, f"gate{n}", [f"up{n}"], extra=extra) + in_place("Sigmoid", f"gate{n}")
        text += layer("Scale", f"se{n}", [body, f"gate{n}"], extra="scale_param { axis: 0 }")
        text += layer("Eltwise", f"block{n}", [f"se{n}", f"block{n - 1}"])
        text += in_place("ReLU", f"block{n}")
    assert_agrees(text)


SHAPE = (1, 4, 6, 5)


@pytest.mark.parametrize("kind", ["Scale", "Bias"])
@pytest.mark.parametrize(
    ("axis", "end"), [(0, 1), (0, 2), (-4, 4), (1, 2), (-2, 3), (2, 4), (1, 1)]
)
def test_a_second_bottom_from_any_axis(kind, axis, end):
    fields = f"axis: {axis}" + " bias_term: true" * (
        kind == "Scale" and axis % 4 > 0 and axis < end
    )
    text = inputs(x=SHAPE, y=SHAPE[axis % 4 : end])
    text += layer(kind, "out", ["x", "y"], extra=f"{kind.lower()}_param {{ {fields} }}")
    assert_agrees(text, fixed=["y"] if axis % 4 else [])


@settings(max_examples=25)
@given(st.integers(-4, 3), st.lists(st.integers(0, 2), min_size=3, max_size=3), st.integers(0, 2))
def test_crop_from_any_axis(axis, each, style):
    offsets = [[], each[:1] if axis % 4 else [0], [0, *each][axis:]][style]
    text = inputs(x=SHAPE, like=(1, 2, 3, 1))
    extra = f"crop_param {{ axis: {axis} offset: {offsets} }}"
    assert_agrees(text + layer("Crop", "out", ["x", "like"], extra=extra))


def test_a_learned_scalar_has_no_axis():
    extra = "scale_param { axis: 0 num_axes: 0 bias_term: true }"
    assert_agrees(inputs(x=SHAPE) + layer("Scale", "out", ["x"], extra=extra))


def test_several_tops():
    text = inputs(x=SHAPE)
    text += layer("Slice", "slice", ["x"], "abc", "slice_param { axis: -2 slice_point: [2, 5] }")
    text += layer("Silence", "silence", ["c"], [])
    text += layer("Slice", "halves", ["a"], "de")
    extra = "convolution_param { num_output: 2 kernel_size: 2 }"
    assert_agrees(text + layer("Convolution", "shared", "de", "fg", extra))


@pytest.mark.parametrize(
    ("kind", "extra", "reason"),
    [
        ("Crop", "crop_param { axis: 0 }", "it crops the batch"),
        ("Scale", "", "its second bottom must start at axis 0"),
    ],
)
def test_what_depends_on_the_batch_size_is_refused(kind, extra, reason):
    text = inputs(x=(4, 3, 2), y=(3, 2, 2) if kind == "Crop" else (3, 2)) + layer(
        "TanH", "z", ["y"]
    )
    with pytest.raises(RankcaffeError, match=rf"layer 'out' \({kind}\): {reason}"):
        assert_agrees(text + layer(kind, "out", ["x", "z"], extra=extra))

import json
from pathlib import Path

import caffe
import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rankcaffe
from rankcaffe import DataSpec, RankcaffeError, Recipe
from rankcaffe.data.prepare import expected_data
from rankcaffe.nets import prototxt
from rankcaffe.nets.generate import generate
from rankcaffe.options import POOLS
from support import synthetic

FILES = {"model": "net.prototxt", "weights": "net.caffemodel"}


def layer(kind, fields="", bottom="data", top="out"):
    bottoms = " ".join(f"bottom: '{name}'" for name in bottom.split())
    return f"layer {{ name: '{top}' type: '{kind}' {bottoms} top: '{top}' {fields} }}\n"


def save_net(text, shape=None):
    """Write a deploy net with random weights that keep its activations near 1, and return it."""
    dims = " ".join(f"dim: {size}" for size in shape or ())
    inputs = layer("Input", f"input_param {{ shape {{ dim: 1 {dims} }} }}", "", "data")
    Path("net.prototxt").write_text((inputs if shape else "") + text)
    net, random = caffe.Net("net.prototxt", caffe.TEST), np.random.default_rng(0)
    for name, blobs in net.params.items():
        for blob in blobs:
            values = random.normal(size=blob.data.shape) * np.sqrt(2 * len(blob.data) / blob.count)
            blob.data[...] = np.abs(values) + 0.5 if name == "norm" else values
    net.save("net.caffemodel")
    return net


def forward(net, x):
    net.blobs["data"].reshape(*x.shape)
    return net.forward(data=x)[net.outputs[0]]


def inputs_for(net):
    shape = (3, *net.blobs["data"].data.shape[1:])
    return (np.random.default_rng(1).normal(size=shape).round(1) * 2).astype(np.float32)


def run_onnx(x):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession("net.onnx", options).run(None, {"data": x})[0]


def assert_onnx_agrees(net):
    rankcaffe.export_model(out="net.onnx", **FILES)
    x = inputs_for(net)
    np.testing.assert_allclose(run_onnx(x), forward(net, x), rtol=1e-4, atol=1e-5, strict=True)


@st.composite
def geometries(draw):
    kernel = [draw(st.integers(1, 4)) for _ in "hw"]
    fields = [f"round_mode: {draw(st.sampled_from(['CEIL', 'FLOOR']))}"]
    for axis, size in zip("hw", kernel, strict=True):
        fields += [f"kernel_{axis}: {size} stride_{axis}: {draw(st.integers(1, 4))}"]
        fields += [f"pad_{axis}: {draw(st.integers(0, size - 1))}"]
    shape = (2, *(draw(st.integers(size, 9)) for size in kernel))
    return shape, draw(st.sampled_from([" ".join(fields)] * 5 + ["global_pooling: true"]))


@pytest.mark.parametrize("pool", POOLS)
@settings(max_examples=20)
@given(geometries(), st.integers(1, 10), st.sampled_from([0.1, 0.5, 1]), st.booleans())
def test_onnx_pooling(pool, geometry, select_num, p_a, normalize):
    shape, fields = geometry
    fields += f" pool: {pool.upper()} select_num: {select_num} p_a: {p_a}"
    fields += " normalize_weights: true" * (normalize and pool == "rankweighting")
    assert_onnx_agrees(save_net(layer("Pooling", f"pooling_param {{ {fields} }}"), shape))


@pytest.mark.parametrize(
    ("dataset", "recipe"),
    [
        ("mnist", Recipe("paper", "rankstochastic")),
        ("cifar100", Recipe("paper", "rankave", head="gaussian")),
        ("norb", Recipe("paper", "rankweighting", head="fixed")),
        ("cifar10", Recipe("nin", "expstochastic")),
        ("cifar10", Recipe("pernodedrop", "valueweighting")),
        ("mnist", Recipe("lenet", "max")),
    ],
)
def test_onnx_architectures(dataset, recipe):
    deploy = generate(expected_data(DataSpec(dataset, size=18)), recipe, []).deploy
    del deploy.layer[-1]  # A saturated softmax would hide differences.
    net = save_net(prototxt.to_text(deploy))
    rankcaffe.export_model(out="net.onnx", **FILES)
    x = inputs_for(net)
    expected = forward(net, x)
    np.testing.assert_allclose(run_onnx(x), expected, atol=1e-5 * np.abs(expected).max())
    assert {node.domain for node in onnx.load("net.onnx").graph.node} == {""}


@pytest.mark.parametrize(
    "text",
    [
        *(
            layer(kind)
            for kind in ("AbsVal", "Sigmoid", "TanH", "Flatten", "Softmax", "MVN", "Bias")
        ),
        layer("BNLL"),
        layer("Clip", "clip_param { min: -1 max: 2 }"),
        layer("Exp", "exp_param { base: 2 scale: 0.5 shift: 1 }"),
        layer("Log", "log_param { scale: 0.5 shift: 9 }"),
        layer("Swish", "swish_param { beta: 0.5 }"),
        layer("Threshold", "threshold_param { threshold: 1 }"),
        layer("Tile", "tile_param { axis: -2 tiles: 3 }"),
        *(
            layer("Reduction", f"reduction_param {{ operation: {operation} axis: 2 coeff: 3 }}")
            for operation in ("SUM", "ASUM", "SUMSQ", "MEAN")
        ),
        layer("ELU", "elu_param { alpha: 0.3 }"),
        layer("LRN", "lrn_param { local_size: 3 alpha: 0.5 k: 2 }"),
        layer("LRN", "lrn_param { local_size: 9 alpha: 2 k: 2 norm_region: WITHIN_CHANNEL }"),
        layer("Power", "power_param { power: 2 scale: 3 shift: 1 }"),
        layer("Reshape", "reshape_param { shape { dim: 0 dim: -1 dim: 5 } }"),
        layer("InnerProduct", "inner_product_param { num_output: 3 transpose: true axis: 2 }"),
        layer(
            "PerNodeDrop",
            "per_node_drop_param { num_output: 3 axis: -1 fixed_mask: true stir_type: GAUSSIAN }",
        ),
        *(
            layer(kind, f"convolution_param {{ num_output: 6 group: 2 kernel_size: 2 {fields} }}")
            for kind in ("Convolution", "Deconvolution")
            for fields in ("dilation: 2 pad: 1", "stride_h: 2 stride_w: 1 pad_h: 0 pad_w: 1")
        ),
        layer("BatchNorm", top="norm") + layer("Scale", "scale_param { bias_term: true }", "norm"),
        layer("TanH", top="a") + layer("Eltwise", "eltwise_param { coeff: [2, -1] }", "a data"),
        layer("TanH", top="a") + layer("Concat", "concat_param { axis: 2 }", "a data"),
    ],
    ids=lambda text: text.split("type: '")[-1].split("'")[0],
)
def test_onnx_layers(text):
    assert_onnx_agrees(save_net(text, (4, 6, 5)))


def test_onnx_of_a_run_can_take_raw_pixels(cli, animals):
    run, images = animals
    cli("export", run, "--format", "onnx", "--raw-pixels", "--out", "net.onnx")
    pixels = synthetic.learnable(9, (3, 20, 20), 3, seed=9)[0][:, :, 1:18, 1:18]
    classes = json.loads({p.key: p.value for p in onnx.load("net.onnx").metadata_props}["classes"])
    predictions = rankcaffe.predict(run, sorted(images.glob("test/*/*.png")))
    expected = [[each.probabilities[name] for name in classes] for each in predictions]
    np.testing.assert_allclose(run_onnx(pixels.astype(np.float32)), expected, atol=1e-4)


def assert_stock_agrees(net):
    folder = rankcaffe.export_model(out="stock", format="caffe", **FILES)
    text = (folder / "deploy.prototxt").read_text()
    for word in ("PerNodeDrop", "per_node", "RANK", "select_num", "p_a", "round_mode", "schedule"):
        assert word not in text
    stock = caffe.Net(folder / "deploy.prototxt", caffe.TEST, weights=folder / "weights.caffemodel")
    x = inputs_for(net)
    np.testing.assert_allclose(
        forward(stock, x), forward(net, x), rtol=1e-4, atol=1e-5, strict=True
    )


@pytest.mark.parametrize("head", ["drop", "fixed"])
def test_stock_pernodedrop(head):
    deploy = generate(expected_data(DataSpec("mnist")), Recipe("pernodedrop", head=head), []).deploy
    assert_stock_agrees(save_net(prototxt.to_text(deploy)))


@pytest.mark.parametrize(
    "fields",
    [
        "pool: RANKAVE select_num: 9",
        "pool: RANKAVE select_num: 1 pad: 1",
        "pool: RANKWEIGHTING p_a: 1 round_mode: FLOOR",
        "pool: AVE round_mode: FLOOR pad: 1",
    ],
)
def test_stock_pooling_where_there_is_an_equal(fields):
    text = layer("Pooling", f"pooling_param {{ kernel_size: 3 stride: 2 {fields} }}", top="pool")
    text += layer("Dropout", "dropout_param { schedule: '0:0.5' }", "pool")
    assert_stock_agrees(save_net(text, (2, 8, 7)))


def test_what_cannot_be_exported_is_named(cli, animals):
    failed = cli("export", animals[0], "--format", "caffe", "--out", "stock", exit_code=1)
    assert "layer 'pool1' (Pooling): stock Caffe has no RANKWEIGHTING" in failed.stderr
    save_net(layer("ArgMax", top="winner"), (4,))
    failed = cli("export", *FILES.values(), "--out", "net.onnx", exit_code=1)
    assert "layer 'winner' (ArgMax)" in failed.stderr
    assert not Path("stock").exists()
    assert not Path("net.onnx").exists()


def test_missing_weights_and_overwriting_an_input_are_refused():
    first = layer("Scale", top="first")
    save_net(first, (4,))
    with pytest.raises(RankcaffeError, match="one of the inputs"):
        rankcaffe.export_model(out="net.caffemodel", **FILES)
    with Path("net.prototxt").open("a") as file:
        file.write(layer("Scale", bottom="first", top="second"))
    with pytest.raises(RankcaffeError, match="no weights, or NaN, for layer 'second'"):
        rankcaffe.export_model(out="net.onnx", **FILES)

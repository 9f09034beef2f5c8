import gzip
import os
import re

import caffe
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.netkit import dense, inputs, layer, net, run_tool, solver

IMAGE = inputs(x=(1, 2, 5, 5))
CONV = "convolution_param {{ num_output: 2 kernel_size: 3 {} }}"
VALID = IMAGE + "# naïve\n" + dense("h", "x", 3)


@pytest.mark.parametrize(
    ("kind", "extra", "cause"),
    [
        ("Convolutoin", "", "Unknown layer type: Convolutoin"),
        ("Convolution", CONV.format("stride: 0"), r"convolution_param.stride must be in \[1, "),
        ("Convolution", CONV.format("stride_h: 2"), "convolution_param.stride_w must be given"),
        ("Scale", "scale_param { num_axes: 2147483647 }", "scale_param.num_axes"),
        ("Convolution", CONV.format("group: 0"), "convolution_param.group"),
        ("Convolution", CONV.format("dilation: 0"), "convolution_param.dilation"),
        ("Convolution", CONV.format("dilation: 9"), "kernel"),
        ("Pooling", "pooling_param { kernel_size: 2 stride: 0 }", "stride"),
        ("Dropout", "dropout_param { dropout_ratio: 1 }", "dropout_ratio"),
        ("InnerProduct", "", "inner_product_param.num_output must be given"),
        ("InnerProduct", "inner_product_param { num_output: 4000000000 }", "not 4000000000"),
        ("ReLU", "relu_param { negative_slope: nan }", "relu_param.negative_slope .* not nan"),
        ("Softmax", "softmax_param { axis: 7 }", "axis 7 out of range"),
    ],
)
def test_a_bad_layer_is_named_and_the_process_goes_on(device, kind, extra, cause):
    with pytest.raises(caffe.Error, match=f"^layer 'odd': .*{cause}"):
        net(IMAGE, layer(kind, "odd", ["x"], extra=extra))
    assert net(VALID).forward()["h"].shape == (1, 3)


def test_a_bad_solver_field_is_named(tmp_path):
    with pytest.raises(caffe.Error, match=r"iter_size must be in \[1, "):
        solver(tmp_path, VALID, iter_size=0)


def test_a_failed_forward_leaves_the_net_usable():
    built = net(VALID)
    built.blobs["x"].reshape(1, 7)
    with pytest.raises(caffe.Error, match="layer 'h': Input size incompatible"):
        built.forward()
    built.blobs["x"].reshape(4, 50)
    assert built.forward()["h"].shape == (4, 3)


def python_layer(name, text=""):
    param = (
        f'python_param {{ module: "support.python_layers" layer: "{name}" param_str: "{text}" }}'
    )
    return layer("Python", "mine", ["x"], extra=param)


def test_a_python_layers_exception_is_the_cause():
    with pytest.raises(caffe.Error, match="layer 'mine': ValueError: from the layer") as raised:
        net(IMAGE, python_layer("Raise", "ValueError")).forward()
    assert isinstance(raised.value.__cause__, ValueError)
    assert raised.value.__cause__.__traceback__.tb_frame.f_code.co_name == "forward"
    with pytest.raises(KeyboardInterrupt):
        net(IMAGE, python_layer("Raise", "KeyboardInterrupt")).forward()
    with pytest.raises(caffe.Error, match=r"must derive from caffe\.Layer"):
        net(IMAGE, python_layer("NoLayer"))


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (layer("Nope", "odd"), "error: layer 'odd': Unknown layer type: Nope"),
        (python_layer("Raise", "OSError"), "error: layer 'mine': OSError: from the layer"),
    ],
)
def test_the_command_prints_one_line_and_exits_with_1(tmp_path, request, text, line):
    (tmp_path / "net.prototxt").write_text(IMAGE + text)
    environment = os.environ | {"PYTHONPATH": str(request.config.rootpath / "tests")}
    done = run_tool("caffe", "time", "-model", tmp_path / "net.prototxt", env=environment)
    assert done.returncode == 1
    assert [text[: len(line)] for text in done.stderr.splitlines()] == [line]


@pytest.mark.parametrize(
    "saved", [VALID.encode("utf-8-sig"), VALID.replace("\n", "\r\n").encode("cp1252")]
)
def test_prototxt_as_editors_save_it(tmp_path, saved):
    (tmp_path / "net.prototxt").write_bytes(saved)
    assert list(caffe.Net(tmp_path / "net.prototxt", caffe.TEST).blobs) == ["x", "h"]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"", "net.prototxt is empty"),
        (b"\xef\xbb\xbf# nothing\n", "net.prototxt is empty"),
        (b'name: "bare"', "no layers"),
        (VALID.encode("utf-16"), "UTF-16"),
        (gzip.compress(VALID.encode()), "gzipped"),
        (b'name: "a"\nlayer {\n  name: 7 }', "net.prototxt:3:9: Expected string"),
    ],
)
def test_prototxt_that_is_no_net(tmp_path, saved, cause):
    (tmp_path / "net.prototxt").write_bytes(saved)
    with pytest.raises(caffe.Error, match=cause):
        caffe.Net(tmp_path / "net.prototxt", caffe.TEST)


def test_a_missing_or_endless_prototxt(tmp_path):
    for path, cause in [
        (tmp_path / "gone", "gone: No such file"),
        (tmp_path, "Is a directory"),
        ("/dev/zero", "limit of 256 MiB"),
    ]:
        with pytest.raises(caffe.Error, match=cause):
            caffe.Net(path, caffe.TEST)


@given(st.integers(0, len(VALID)), st.integers(0, 5), st.text('{}[]:"\\#x-\n\0é', max_size=3))
def test_damaged_prototxt_loads_or_raises(start, removed, inserted):
    try:
        built = net(VALID[:start] + inserted + VALID[start + removed :])
    except caffe.Error as error:
        assert re.search(r"<string>:\d+:\d+: |<string> is empty|layer|blob", str(error))
    else:
        assert len(built.layers) in (1, 2)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (inputs(x=(2**32 + 1,)), "limit of 2147483647 values"),
        (inputs(x=(10**5, 10**5)), "100000 x 100000 is past the limit of 2147483647"),
        (inputs(x=(0, 10**5, 10**5)), "limit of 2147483647"),
        (inputs(x=(1,) * 33), "limit of 32"),
        (inputs(x=(1, 10**5)) + dense("h", "x", 10**5), "layer 'h'.*limit of 2147483647"),
        (inputs(**{f"x{i}": (2 * 10**9,) for i in range(1000)}), "this machine's memory"),
    ],
    ids=range(6),
)
def test_absurd_sizes_state_the_limit(text, limit):
    with pytest.raises(caffe.Error, match=limit):
        net(text)


def test_a_refused_reshape_changes_nothing():
    blob = net(inputs(x=(2, 3))).blobs["x"]
    blob.data[...] = 7
    for shape in [(4, -1), (2**20, 2**20), (2**32, 1)]:
        with pytest.raises(caffe.Error):
            blob.reshape(*shape)
        np.testing.assert_array_equal(blob.data, np.full((2, 3), 7))

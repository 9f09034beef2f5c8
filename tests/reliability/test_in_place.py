"""The oracle is the same net with a new blob for every top."""

import itertools

import caffe
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.netkit import dense, inputs, layer, net

SHAPE = (3, 2, 4, 4)
WEIGHTED = 'filler { type: "gaussian" }'
FILTERS = 'convolution_param { num_output: 2 kernel_size: 1 weight_filler { type: "gaussian" } }'
CAN_OVERWRITE = [
    ("BatchNorm", ""),
    ("Bias", f"bias_param {{ {WEIGHTED} }}"),
    ("BNLL", ""),
    ("Clip", "clip_param { min: -0.2 max: 0.6 }"),
    ("Concat", ""),
    ("Dropout", ""),
    ("ELU", ""),
    ("ELU", "elu_param { alpha: -1 }"),
    ("Exp", "exp_param { scale: 0.3 }"),
    ("Log", "log_param { shift: 50 }"),
    ("LRN", "lrn_param { norm_region: WITHIN_CHANNEL local_size: 3 }"),
    ("MVN", ""),
    ("Power", "power_param { power: 2 scale: 0.5 shift: -0.3 }"),
    ("Power", "power_param { scale: -2 }"),
    ("PReLU", ""),
    ("Python", 'python_param { module: "support.python_layers" layer: "Negate" }'),
    ("ReLU", ""),
    ("ReLU", "relu_param { negative_slope: 0.3 }"),
    ("ReLU", "relu_param { negative_slope: -0.3 }"),
    ("Scale", f"scale_param {{ {WEIGHTED} bias_term: true }}"),
    ("Sigmoid", ""),
    ("Slice", ""),
    ("Softmax", ""),
    ("Swish", ""),
    ("TanH", ""),
]
CANNOT = [
    ("AbsVal", ""),
    ("Convolution", FILTERS),
    ("Deconvolution", FILTERS),
    ("LRN", "lrn_param { local_size: 3 }"),
    ("Pooling", "pooling_param { pool: MAX kernel_size: 3 pad: 1 }"),
    ("Pooling", "pooling_param { pool: AVE kernel_size: 2 }"),
    ("Reshape", "reshape_param { shape { dim: [0, 0, 2, 8] } }"),
    ("Split", ""),
    ("Tile", "tile_param { tiles: 1 }"),
]


def chain(steps):
    """Each step is (type, parameters, whether in place)."""
    text, blob = "force_backward: true\n" + inputs(x=SHAPE), "x"
    for index, (kind, extra, in_place) in enumerate(steps):
        top = blob if in_place else f"blob{index}"
        text, blob = text + layer(kind, f"step{index}", [blob], [top], extra), top
    return text + layer("Power", "out", [blob])


def results(text):
    caffe.set_random_seed(1)
    built = net(text)
    random = np.random.default_rng(2)
    out = built.forward(x=random.normal(size=SHAPE))["out"].copy()
    built.backward(out=random.normal(size=out.shape))
    gradients = [blob.diff for blobs in built.params.values() for blob in blobs]
    return [out, built.blobs["x"].diff, *gradients]


def assert_as_out_of_place(steps):
    expected = results(chain([(kind, extra, False) for kind, extra, _ in steps]))
    assert np.isfinite(expected[1]).all()
    for ours, wanted in zip(results(chain(steps)), expected, strict=True):
        np.testing.assert_allclose(ours, wanted, rtol=1e-4, atol=1e-5, err_msg=str(steps))


@pytest.mark.parametrize("first", CAN_OVERWRITE + CANNOT, ids=lambda step: step[0])
def test_every_pair(device, first):
    for second, first_in_place in itertools.product(CAN_OVERWRITE, {False, first not in CANNOT}):
        start = ("Convolution", FILTERS, False)
        assert_as_out_of_place([start, (*first, first_in_place), (*second, True)])


@settings(max_examples=150)
@given(st.lists(st.tuples(st.sampled_from(CAN_OVERWRITE), st.booleans()), min_size=1, max_size=5))
def test_chains_from_the_input(steps):
    assert_as_out_of_place([(*step, in_place) for step, in_place in steps])


@pytest.mark.parametrize(("kind", "extra"), [*CANNOT, ("InnerProduct", ""), ("Eltwise", "")])
def test_a_layer_that_cannot_is_refused(kind, extra):
    with pytest.raises(caffe.Error, match=f"layer 'step0': {kind} cannot run in place"):
        net(chain([(kind, extra, True)]))


def test_every_layer_type_is_classed():
    sources_and_sinks = {"HDF5Output", "Input", "Parameter", "Silence"}
    allowed = {kind for kind, _ in CAN_OVERWRITE} | {"Threshold"} | sources_and_sinks
    for kind in set(caffe.layer_type_list()) - allowed:
        if not kind.endswith("Data"):
            with pytest.raises(caffe.Error, match="cannot run in place"):
                net(chain([(kind, "", True)]))


def test_a_write_does_not_reach_blobs_that_share_the_memory():
    built = net(
        inputs(x=(1, 2)),
        layer("Flatten", "flat", ["x"]),
        layer("ReLU", "relu", ["flat"], ["flat"]),
        layer("Power", "raw", ["x"]),
        phase=caffe.TEST,
    )
    out = built.forward(x=np.float32([[-1, 2]]))
    assert (out["flat"].tolist(), out["raw"].tolist()) == ([[0, 2]], [[-1, 2]])


def test_a_write_does_not_accumulate_in_a_constant():
    ones = "dummy_data_param { shape { dim: 1 } data_filler { value: 1 } }"
    double = layer("Power", "double", ["c"], ["c"], "power_param { scale: 2 }")
    built = net(layer("DummyData", "c", extra=ones), double, layer("Power", "out", ["c"]))
    assert [built.forward()["out"].item() for _ in range(3)] == [2, 2, 2]


def test_safe_chains_and_names_are_left_alone():
    def names(*kinds, backward=True):
        steps = [layer(kind, kind, ["h"], ["h"]) for kind in kinds]
        force = "force_backward: true\n" * backward
        return list(net(force, inputs(x=(2, 3)), dense("h", "x", 3), *steps).blobs)

    assert names("BatchNorm", "Scale", "ReLU", "Dropout") == ["x", "h"]
    assert names("Sigmoid", "Dropout", backward=False) == ["x", "h"]
    assert names("Sigmoid", "Dropout") == ["x", "h_before_Dropout", "h"]

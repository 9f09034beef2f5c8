"""The oracle is the same net with each layer on its own: a `propagate_down` field keeps it so."""

import caffe
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.convolutions import ALGORITHMS, forced
from support.netkit import inputs, layer, net, solver
from support.torch_passes import assert_all_close, top_diff

FILTERS = "convolution_param { num_output: 19 kernel_size: 3 pad: 1 }"
STEPS = {
    "convolution": ("Convolution", FILTERS),
    "norm": ("BatchNorm", "batch_norm_param { eps: 0.01 }"),
    "stored": ("BatchNorm", "batch_norm_param { use_global_stats: true }"),
    "scale": ("Scale", "scale_param { bias_term: true }"),
    "only scale": ("Scale", ""),
    "bias": ("Bias", ""),
    "relu": ("ReLU", ""),
    "leaky": ("ReLU", "relu_param { negative_slope: 0.25 }"),
    "sum": ("Eltwise", "eltwise_param { coeff: [1, -0.5] }"),
    "join": ("Concat", ""),
    "join last": ("Concat", "concat_param { axis: -1 }"),
    "mvn": ("MVN", "mvn_param { eps: 0.01 }"),
    "centre": ("MVN", "mvn_param { normalize_variance: false across_channels: true }"),
    "gate": ("Scale", "scale_param { axis: 0 }"),
    "clip": ("Clip", "clip_param { min: 0 max: 2 }"),
    "line": ("Power", "power_param { scale: -2 shift: 1 }"),
    "elu": ("ELU", "elu_param { alpha: 0.7 }"),
    "swish": ("Swish", "swish_param { beta: 1.3 }"),
    **{kind.lower(): (kind, "") for kind in ("Sigmoid", "TanH", "BNLL", "AbsVal")},
}
OWN_TOP = {"Convolution", "Eltwise", "Concat", "MVN", "Swish", "BNLL", "AbsVal", "Clip", "Power"}
BLOCK = ["convolution", "norm", "scale", "relu"]
chains = st.one_of(
    st.lists(st.sampled_from(list(STEPS)), min_size=1, max_size=4),
    st.tuples(
        *map(st.sampled_from, (["convolution", "sum"], ["norm", "stored"], ["scale", "bias"])),
        st.sampled_from(["relu", "leaky"]),
    ).flatmap(
        lambda steps: st.lists(st.booleans(), min_size=4, max_size=4).map(
            lambda kept: (
                [step for step, keep in zip(steps, kept, strict=True) if keep] or list(steps)
            )
        )
    ),
)
shapes = st.tuples(st.integers(2, 5), st.integers(1, 21), *[st.sampled_from([1, 2, 7, 24])] * 2)


def build(steps, shape, phase, fused, first_in_place=True):
    text, blob = "force_backward: true\n" + inputs(x=shape) + layer("Power", "copy", ["x"]), "copy"
    for index, step in enumerate(steps):
        kind, param = STEPS[step]
        bottoms = [blob] * (2 if kind in ("Eltwise", "Concat") else 1)
        if step == "gate":
            mean = "reduction_param { operation: MEAN axis: 2 }"
            text += layer("Reduction", f"mean{index}", [blob], extra=mean)
            text += layer("Power", f"own{index}", [blob])
            bottoms = [blob := f"own{index}", f"mean{index}"]
        blob = f"top{index}" if kind in OWN_TOP or not (index or first_in_place) else blob
        param += "" if fused else f" propagate_down: {[True] * len(bottoms)}"
        text += layer(kind, f"step{index}", bottoms, [blob], param)
    made, generator = net(text, phase=phase), np.random.default_rng(0)
    made.blobs["x"].data[...] = generator.normal(3, 2, shape)
    for name, blobs in made.params.items():
        for each in blobs:
            low = 0.5 if made.layer_dict[name].type == "BatchNorm" else -0.5
            each.data[...] = generator.uniform(low, low + 1, each.data.shape)
    return made


def visible(made):
    blobs = [*made.blobs.values(), *(blob for blobs in made.params.values() for blob in blobs)]
    return [values.copy() for blob in blobs for values in (blob.data, blob.diff)]


def run(made, forward_cut=0, backward_cut=0):
    last = len(made.layers) - 1
    made._forward(0, min(forward_cut, last))
    made._forward(forward_cut + 1, last)
    output = made.blobs[made.outputs[0]]
    output.diff[...] = top_diff(output.data.shape)
    made._backward(last, backward_cut + 1)
    halfway = visible(made)
    made._backward(min(backward_cut, last), 0)
    return halfway + visible(made)


@settings(max_examples=60)
@given(chains, shapes, st.sampled_from([caffe.TRAIN, caffe.TEST]), st.booleans(), st.data())
def test_every_blob_is_as_without_fusion(simd_target, steps, shape, phase, in_place, data):
    cuts = [data.draw(st.sampled_from([0, 0, 0, 2, 3, 4])) for _ in range(2)]
    ours, theirs = (build(steps, shape, phase, fused, in_place) for fused in (True, False))
    assert_all_close(run(ours, *cuts), run(theirs, *cuts), tolerance=3e-4)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_algorithm_finishes_its_sums(simd_target, algorithm):
    ours, theirs = (build(BLOCK, (3, 9, 12, 11), caffe.TEST, fused) for fused in (True, False))
    for made in (ours, theirs):
        made.blobs["x"].data[:, :, 5:] = 0
    with forced(algorithm, only=False):
        assert_all_close(run(ours), run(theirs))


def test_a_part_of_a_chain_can_run_again_before_backward():
    def gradients(fused):
        made = build(BLOCK, (4, 3, 6, 6), caffe.TRAIN, fused)
        made.forward()
        made.blobs["top0"].data[...] -= 0.1
        made.forward(start="step3")
        made.backward(top0=top_diff((4, 19, 6, 6)))
        return visible(made)

    assert_all_close(gradients(True), gradients(False), tolerance=1e-4)


@pytest.mark.parametrize("step", ["sigmoid", "tanh", "elu", "swish", "bnll"])
def test_curves_hold_at_the_extremes(simd_target, step):
    values = np.float32([0, 1e-20, 1e-4, 0.5, 17, 86, 90, 200, 1e30, np.nan])
    outputs = []
    for fused in (True, False):
        made = build([step], (2, len(values)), caffe.TEST, fused)
        outputs += made.forward(x=np.stack([values, -values])).values()
    np.testing.assert_allclose(*outputs, rtol=2e-6, atol=1e-7)


@pytest.mark.parametrize("algorithm", ["winograd", "onednn"])
def test_kept_weights_follow_every_change(tmp_path, algorithm):
    shape = (1, 9, 8, 8)
    made, other = (build(BLOCK[:1], shape, caffe.TEST, True) for _ in range(2))
    made.params["step0"][1].data[...] = other.params["step0"][1].data[...] = 0

    def assert_output_is(factor):
        for _ in range(2):
            assert_all_close([made.forward()["top0"]], [factor * first])

    with forced(algorithm):
        first = made.forward()["top0"].copy()
        made.params["step0"][0].data[...] *= 2
        assert_output_is(2)
        view = made.params["step0"][0].data[:]
        assert_output_is(2)
        view *= 2
        assert_output_is(4)
        view *= 2
        del view
        assert_output_is(8)
        other.save(tmp_path / "weights")
        made.copy_from(tmp_path / "weights")
        assert_output_is(1)
        text = inputs(copy=shape) + layer(
            "Convolution", "step0", ["copy"], extra=f"{FILTERS} loss_weight: 1e-30"
        )
        trainer = solver(tmp_path, text, base_lr=0.5, weight_decay=1)
        trainer.net.copy_from(tmp_path / "weights")
        made.share_with(trainer.net)
        assert_output_is(1)
        trainer.step(1)
        assert_output_is(0.5)

"""Small seeded nets of every layer type, with branches, shared weights and in-place layers."""

import math
import random
from dataclasses import dataclass, field

import numpy as np

from rankcaffe.reference.pooling import METHODS
from support.netkit import inputs, layer

CAN_OVERWRITE = {
    *("BatchNorm", "Bias", "BNLL", "Clip", "Dropout", "ELU", "Exp", "Log", "MVN", "Power"),
    *("PReLU", "ReLU", "Scale", "Sigmoid", "Softmax", "Swish", "TanH"),
}


@dataclass(frozen=True)
class Blob:
    name: str
    shape: tuple  # Without the batch, which comes first.
    planes: str = ""  # Blobs with the same text have planes of one size, whatever the input's is.

    @property
    def size(self):
        return math.prod(self.shape)


@dataclass
class Layer:
    kind: str
    bottoms: list
    tops: list
    param: str
    in_place: bool = False
    sum_weight: float = 0  # A loss weight on the first top, for a batch of 1.
    stopped: bool = False  # Part of a branch that passes no gradient back.

    @property
    def name(self):
        return f"{self.kind}_{(self.tops or self.bottoms)[0]}"


@dataclass
class RandomNet:
    """`feeds` maps each input to a function of (generator, batch, extra rows and columns)."""

    seed: int
    layers: list = field(default_factory=list)
    feeds: dict = field(default_factory=dict)
    any_size: bool = False  # It takes planes larger than those it was made for.
    per_sample: bool = True  # A sample's loss depends on that sample alone.
    takes_empty: bool = True

    def batch(self, size, growth=0, salt=0):
        generator = np.random.default_rng([self.seed, salt])
        return {name: feed(generator, size, growth) for name, feed in self.feeds.items()}

    def text(self, batch, plain=False, python=False, weight_batch=1):
        """`plain` leaves out the stopped branches and gives every top a blob of its own."""
        layers = [each for each in self.layers if not (plain and each.stopped)]
        text = "state { phase: TRAIN }\n" + inputs(**{k: v.shape for k, v in batch.items()})
        written = {}
        for index, each in enumerate(layers):
            bottoms = [written.get(name, name) for name in each.bottoms]
            read_later = [name for later in layers[index + 1 :] for name in later.bottoms]
            if each.in_place and not plain and each.bottoms[0] not in read_later + each.bottoms[1:]:
                written[each.tops[0]] = bottoms[0]
            kind, param = each.kind, each.param
            if kind == "Python" and not python:
                kind, param = "Power", "power_param { scale: -1 }"
            if each.sum_weight:
                weights = [each.sum_weight / weight_batch] + [0] * (len(each.tops) - 1)
                param += f" loss_weight: {weights}"
            tops = [written.get(name, name) for name in each.tops]
            text += layer(kind, each.name, bottoms, tops, param)
        return text


class Builder:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.net = RandomNet(seed, any_size=self.random.random() < 0.3)
        self.count = 0
        shape = (self.pick(1, 2, 3, 4), self.pick(2, 3, 4, 5), self.pick(2, 3, 4, 6))
        x = self.feed(
            lambda r, n, more: r.normal(size=(n, shape[0], shape[1] + more, shape[2] + more))
        )
        # Weights at the very start make every later layer pass a gradient back.
        self.blobs = [self.same("Scale", Blob(x, shape, x), "scale_param { bias_term: true }")]

    def pick(self, *choices):
        return self.random.choice(choices)

    def maybe(self, text, chance=0.5):
        return text if self.random.random() < chance else ""

    def fresh(self):
        self.count += 1
        return f"b{self.count}"

    def feed(self, make):
        name = self.fresh()
        self.net.feeds[name] = make
        return name

    def labels(self, classes):
        return self.feed(lambda r, n, _: r.integers(classes, size=n))

    def add(self, kind, bottoms, param="", tops=1):
        names = [self.fresh() for _ in range(tops)]
        bottoms = [getattr(bottom, "name", bottom) for bottom in bottoms]
        in_place = kind in CAN_OVERWRITE and self.random.random() < 0.6
        self.net.layers.append(Layer(kind, bottoms, names, param, in_place))
        return names[0] if tops == 1 else names

    def same(self, kind, x, param="", others=()):
        return Blob(self.add(kind, [x, *others], param), x.shape, x.planes)

    def other(self, kind, bottoms, shape, param=""):
        name = self.add(kind, bottoms, param)
        return Blob(name, tuple(shape), name)

    def shared(self, *identity):
        """Layers that give the same identity may share their first weights."""
        return self.maybe(f'param {{ name: "{identity}" }} ')

    def partner(self, x):
        return self.pick(*(y for y in self.blobs if (y.shape, y.planes) == (x.shape, x.planes)), x)

    def reshaped(self, x, *dims):
        return self.add("Reshape", [x], f"reshape_param {{ shape {{ dim: {list(dims)} }} }}")

    def vector(self, x, units=None):
        if self.net.any_size and len(x.shape) > 1:
            pool = "pooling_param { pool: AVE global_pooling: true }"
            x = self.other("Pooling", [x], (x.shape[0], 1, 1), pool)
        units, transpose = units or self.pick(1, 2, 3), self.maybe("transpose: true")
        param = f"inner_product_param {{ num_output: {units} {transpose} }}"
        shared = self.shared("dense", x.size, units, transpose)
        return Blob(self.add("InnerProduct", [x], shared + param), (units,))


def activation(b, x):
    kind, param = b.pick(
        *[(kind, "") for kind in ("AbsVal", "BNLL", "ReLU", "Sigmoid", "Softmax", "TanH")],
        ("Clip", "clip_param { min: -0.2 max: 0.6 }"),
        ("ELU", f"elu_param {{ alpha: {b.pick(1, 0.5, -1)} }}"),
        ("Power", f"power_param {{ power: {b.pick(1, 2, 3)} scale: 0.4 shift: {b.pick(0, 0.3)} }}"),
        ("PReLU", b.maybe("prelu_param { channel_shared: true }")),
        ("Python", 'python_param { module: "support.python_layers" layer: "Negate" }'),
        ("ReLU", f"relu_param {{ negative_slope: {b.pick(0, 0.3, -0.3)} }}"),
        ("Swish", "swish_param { beta: 1.5 }"),
    )
    return b.same(kind, x, param)


def exponential(b, x):
    kind = b.pick("Exp", "Log")
    param = f"{kind.lower()}_param {{ base: {b.pick(-1, 2)} scale: 0.5 shift: 1 }}"
    return b.same(kind, b.same("TanH", x), param)


def dropout(b, x):
    b.net.per_sample = False
    return b.same("Dropout", x, "dropout_param { dropout_ratio: 0.3 }")


def affine(b, x):
    kind = b.pick("Scale", "Bias")
    axes = b.pick(0, 1) if b.net.any_size else b.pick(0, 1, -1)
    bias = b.maybe("bias_term: true") if kind == "Scale" else ""
    param = f"{kind.lower()}_param {{ num_axes: {axes} {bias} }}"
    return b.same(kind, x, b.shared(x.shape[: None if axes < 0 else axes]) + param)


def affine_by_blob(b, x):
    kind, shape = b.pick("Scale", "Bias"), f"shape {{ dim: {x.shape[0]} }}"
    source, axis = b.pick("Parameter", "Parameter", "DummyData", "dense", "partner"), 0
    if source == "dense":
        factor = b.vector(b.pick(*b.blobs), x.shape[0])
    elif source == "partner":
        factor = b.partner(x)
    elif source == "Parameter":
        param = b.shared(x.shape[:1]) + f"parameter_param {{ {shape} }}"
        factor, axis = b.add(source, [], param), 1
        factor = b.pick(factor, b.reshaped(factor, -1))
    else:
        param = f"dummy_data_param {{ {shape} data_filler {{ value: 0.7 }} }}"
        factor, axis = b.add(source, [], param), 1
    bias = b.maybe("bias_term: true") if kind == "Scale" and axis else ""
    return b.same(kind, x, f"{kind.lower()}_param {{ axis: {axis} {bias} }}", [factor])


def batch_norm(b, x):
    b.net.per_sample = b.net.takes_empty = False
    stored = b.maybe("use_global_stats: true", 0.3)
    y = b.same("BatchNorm", x, f"batch_norm_param {{ eps: 0.05 {stored} }}")
    if b.pick(True, True, False):
        y = b.same("Scale", y, f"scale_param {{ {b.maybe('bias_term: true', 0.7)} }}")
    return b.same("ReLU", y, b.maybe("relu_param { negative_slope: 0.2 }")) if b.pick(0, 1) else y


def elementwise(b, x):
    others = [b.partner(x) for _ in range(b.pick(1, 1, 2))]
    coefficients = f"coeff: {[1.5, -0.5, 1][: len(others) + 1]}"
    unstable = "operation: PROD stable_prod_grad: false"
    operation = b.pick("", coefficients, "operation: PROD", unstable, "operation: MAX")
    y = b.same("Eltwise", x, f"eltwise_param {{ {operation} }}", others)
    return b.same("ReLU", y) if b.pick(0, 1) else y


def gate(b, x):
    mask = b.same("Threshold", b.partner(x), "threshold_param { threshold: 0.1 }")
    param = "eltwise_param { operation: PROD } propagate_down: [true, false]"
    return b.same("Eltwise", x, param, [mask])


def alias(b, x):
    for _ in range(b.pick(1, 2, 3)):
        kind = b.pick("Concat", "Flatten", "Reshape", "Slice", "Split")
        if kind == "Flatten" and not b.net.any_size:
            x = Blob(b.add(kind, [x]), (x.size,))
        elif kind == "Reshape" and not b.net.any_size and b.pick(0, 1):
            x = Blob(b.reshaped(x, 0, 1, -1, x.shape[-1]), (1, x.size // x.shape[-1], x.shape[-1]))
        else:
            params = {
                "Flatten": "flatten_param { end_axis: 1 }",
                "Reshape": "reshape_param { num_axes: 2 shape { dim: [0, -1] } }",
            }
            x = b.same(kind, x, params.get(kind, ""))
    return x


def rearrange(b, x):
    kind, (channels, *rest) = b.pick("Concat", "Tile", "Slice"), x.shape
    if kind == "Slice" and channels > 1:
        first, others = b.add(kind, [x], "slice_param { slice_point: 1 }", tops=2)
        b.blobs.append(Blob(first, (1, *rest), x.planes))
        return Blob(others, (channels - 1, *rest), x.planes)
    if kind == "Tile":
        return Blob(b.add(kind, [x], "tile_param { tiles: 2 }"), (2 * channels, *rest), x.planes)
    return Blob(b.add("Concat", [x, b.partner(x)]), (2 * channels, *rest), x.planes)


def reindex(b, x):
    b.net.per_sample = False
    order = b.feed(lambda r, n, _: r.integers(max(n, 1), size=n))
    return b.same("BatchReindex", x, others=[order])


def dense(b, x):
    return b.vector(x)


def per_node_drop(b, x):
    x, fixed = b.vector(x), "fixed_mask: true mask_seed: 5"
    local = "stir_type: GAUSSIAN local_reparameterization: true"
    form = b.pick("", "stir_type: GAUSSIAN", local, fixed)
    b.net.per_sample &= form == fixed
    param = f"per_node_drop_param {{ num_output: 2 drop_rate: 0.3 {form} }}"
    return Blob(b.add("PerNodeDrop", [x], b.shared("dense", x.size, 2, "") + param), (2,))


def embed(b, x):
    param = f"embed_param {{ input_dim: 3 num_output: {x.shape[0]} }}"
    rows = b.add("Embed", [b.labels(3)], b.shared("embed", x.shape[0]) + param)
    return b.same("Scale", x, "scale_param { axis: 0 }", [rows])


def recurrent(b, x):
    kind, steps, exposed = b.pick("LSTM", "RNN"), b.pick(1, 2, 3), b.pick(False, True)
    states = 2 if kind == "LSTM" else 1

    def state():
        return b.reshaped(b.vector(b.pick(*b.blobs), 2), 1, -1, 2)

    def continues(_, batch, __):
        return np.ones((steps, batch)) * ((np.arange(steps) > 0) | exposed)[:, None]

    bottoms = [b.add("Concat", [state() for _ in range(steps)], "concat_param { axis: 0 }")]
    bottoms.append(b.feed(continues))
    static = [b.vector(x, 2)] if b.pick(0, 1) else []
    bottoms += static + [state() for _ in range(states * exposed)]
    names = " ".join(f'param {{ name: "{kind}{len(static)}{i}" }}' for i in range(3))
    param = f"recurrent_param {{ num_output: 2 expose_hidden: {exposed} }} {b.maybe(names)}"
    tops = np.atleast_1d(b.add(kind, bottoms, param, 1 + states * exposed)).tolist()
    tops[:1] = np.atleast_1d(b.add("Slice", tops[:1], "slice_param { axis: 0 }", steps)).tolist()
    b.blobs += [Blob(b.reshaped(top, -1, 2), (2,)) for top in tops]
    b.net.per_sample = False  # Its batch is not the first axis of every input.
    return b.pick(*b.blobs[-len(tops) :])


def lstm_unit(b, x):
    cell, gates = (b.reshaped(b.vector(x, units), 1, -1, units) for units in (2, 8))
    tops = b.add(
        "LSTMUnit", [cell, gates, b.feed(lambda r, n, _: r.integers(2, size=(1, n)))], tops=2
    )
    b.net.per_sample = False
    return Blob(b.reshaped(b.pick(*tops), -1, 2), (2,))


def convolution(b, x):
    kind = b.pick("Convolution", "Convolution", "Deconvolution", "Im2col")
    kernel, stride, dilation = b.pick(1, 2, 3, 3), b.pick(1, 1, 2), b.pick(1, 1, 1, 2)
    extent, channels = dilation * (kernel - 1) + 1, x.shape[0]
    if kind == "Deconvolution":
        pad = b.pick(0, (extent - 1) // 2)
        plane = [stride * (size - 1) + extent - 2 * pad for size in x.shape[1:]]
    else:
        pad = extent // 2 if extent > min(x.shape[1:]) else b.pick(0, extent // 2)
        plane = [(size + 2 * pad - extent) // stride + 1 for size in x.shape[1:]]
    groups = b.pick(1, 1, channels)
    filters = channels * kernel**2 if kind == "Im2col" else groups * b.pick(1, 2)
    param = f"""convolution_param {{ num_output: {filters} kernel_size: {kernel} pad: {pad}
        stride: {stride} dilation: {dilation} group: {groups} {b.maybe("bias_term: false")} }}"""
    shared = "" if kind == "Im2col" else b.shared(kind, channels, filters, groups, kernel)
    y = b.other(kind, [x], (filters, *plane), shared + param)
    return b.pick(batch_norm, activation)(b, y) if b.pick(0, 1) else y


def pooling(b, x):
    method, kernel, stride = b.pick(*METHODS).upper(), b.pick(2, 3), b.pick(1, 2)
    b.net.per_sample &= "STOCHASTIC" not in method
    window = f"kernel_size: {kernel} stride: {stride} pad: 1 round_mode: FLOOR"
    plane = [(size + 2 - kernel) // stride + 1 for size in x.shape[1:]]
    if b.pick(0, 0, 1):
        window, plane = "global_pooling: true", (1, 1)
    param = f"pooling_param {{ pool: {method} select_num: 2 {window} }}"
    return b.other("Pooling", [x], (x.shape[0], *plane), param)


def pyramid(b, x):
    if b.net.any_size or any(size % 2 for size in x.shape[1:]):
        return b.other("SPP", [x], (x.shape[0], 1, 1), "spp_param { pyramid_height: 1 }")
    param = f"spp_param {{ pyramid_height: 2 pool: {b.pick('MAX', 'AVE')} }}"
    return Blob(b.add("SPP", [x], param), (5 * x.shape[0],))


def normalisation(b, x):
    if b.pick(0, 1):
        region = b.maybe("norm_region: WITHIN_CHANNEL")
        return b.same("LRN", x, f"lrn_param {{ local_size: 3 alpha: 0.5 {region} }}")
    options = b.maybe("across_channels: true ") + b.maybe("normalize_variance: false", 0.3)
    return b.same("MVN", x, f"mvn_param {{ eps: 0.1 {options} }}")


def crop(b, x):
    pool = f"pooling_param {{ kernel_size: {min(2, *x.shape[1:])} }}"
    plane = [size - min(2, *x.shape[1:]) + 1 for size in x.shape[1:]]
    like = b.other("Pooling", [x], (x.shape[0], *plane), pool)
    param = f"crop_param {{ offset: {b.pick(0, x.shape[1] - plane[0])} }}"
    return Blob(b.add("Crop", [x, like], param), like.shape, like.planes)


def side_branch(b, x):
    kind = b.pick("Accuracy", "ArgMax", "Silence", "output", "stopped", "stopped")
    if kind == "Accuracy":
        b.net.takes_empty = False
        b.add(kind, [b.vector(x, 3), b.labels(3)])
    elif kind == "output":
        b.same("TanH", x)
    elif kind != "stopped":
        b.add(kind, [x], tops=int(kind == "ArgMax"))
    else:
        kind = b.pick("BatchNorm", "Flatten", "HingeLoss", "Scale", "Softmax", "Split")
        b.net.takes_empty &= kind != "BatchNorm"
        b.net.per_sample &= kind != "BatchNorm"
        labels = [b.labels(x.shape[0])] if kind == "HingeLoss" else []
        b.add(kind, [x, *labels], f"propagate_down: {[False] * (1 + len(labels))}")
        branch = b.net.layers[-1]
        branch.stopped, branch.sum_weight = True, 0 if labels else 0.3
    return x


def loss(b, x):
    kind = b.pick(
        *("SoftmaxWithLoss", "HingeLoss", "InfogainLoss", "MultinomialLogisticLoss"),
        *("EuclideanLoss", "ContrastiveLoss", "SigmoidCrossEntropyLoss", "Filter", "Reduction"),
        "weight",
    )
    if kind in ("Filter", "Reduction", "weight"):
        if kind == "Filter":
            x = b.add(kind, [x, b.labels(2)])
        if kind == "weight":
            b.blobs.append(b.pick(activation, alias, affine)(b, x))
        else:
            operation = b.pick("SUM", "ASUM", "SUMSQ", "MEAN")
            b.add("Reduction", [x], f"reduction_param {{ operation: {operation} axis: 1 }}")
        b.net.layers[-1].sum_weight = b.pick(0.5, -0.25)
        return
    bottoms, param = [b.vector(x, 3), b.labels(3)], b.maybe("loss_weight: 0.7 ")
    if kind == "SoftmaxWithLoss":
        param += b.maybe("loss_param { ignore_label: 1 normalization: BATCH_SIZE }")
    elif kind == "HingeLoss":
        param += b.maybe("hinge_loss_param { norm: L2 }")
    elif kind == "InfogainLoss":
        gains = "dummy_data_param { shape { dim: [3, 3] } data_filler { value: 0.4 } }"
        bottoms.append(b.add("DummyData", [], gains))
    elif kind == "MultinomialLogisticLoss":
        bottoms[0] = b.same("Softmax", bottoms[0])
    elif kind == "SigmoidCrossEntropyLoss":
        bottoms[1] = b.feed(lambda r, n, _: r.random((n, 3)))
    else:
        bottoms[1] = b.vector(b.pick(*b.blobs), 3)
    if kind == "ContrastiveLoss":
        bottoms.append(b.labels(2))
        param += f"contrastive_loss_param {{ margin: 3 {b.maybe('legacy_version: true')} }}"
    value = b.add(kind, bottoms, param)
    if b.random.random() < 0.2:
        b.add("Power", [value], "power_param { scale: 0.5 } loss_weight: 1")


ANY_BLOB = (
    *(activation, activation, activation, exponential, dropout, affine, affine_by_blob),
    *(batch_norm, elementwise, gate, alias, alias, rearrange, reindex, dense, per_node_drop),
    *(embed, recurrent, lstm_unit, side_branch, side_branch),
)
IMAGES = (convolution, convolution, convolution, pooling, pooling, pyramid, normalisation, crop)


def random_net(seed):
    b = Builder(seed)
    for _ in range(b.pick(1, 2, 4, 6)):
        x = b.pick(*b.blobs, *b.blobs[-1:] * 2 * len(b.blobs))
        is_image = len(x.shape) == 3 and x.size < 200
        b.blobs.append(b.pick(*ANY_BLOB, *IMAGES * is_image)(b, x))
        if b.random.random() < 0.15:
            loss(b, b.pick(*b.blobs))
    loss(b, b.blobs[-1])
    return b.net

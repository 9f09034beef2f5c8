"""Give the dense layers of any net another head, or their masks another rate."""

from functools import partial

import caffe
from caffe.proto.caffe_pb2 import (
    DropoutParameter,
    InnerProductParameter,
    LayerParameter,
    NetParameter,
    PerNodeDropParameter,
)

from rankcaffe.errors import RankcaffeError
from rankcaffe.nets import surgery
from rankcaffe.nets.job import Job
from rankcaffe.options import Recipe
from rankcaffe.reference.dropout import default_mask_seed

PER_NODE_HEADS = ("drop", "gaussian", "fixed")
PER_NODE_RATE = 0.3
_DROPOUT_RATE = 0.5
_DENSE = ("InnerProduct", "PerNodeDrop")
_DENSE_FIELDS = ("num_output", "bias_term", "weight_filler", "bias_filler", "axis")
# What may stand between a dense layer and the Dropout that belongs to it.
_ACTIVATIONS = (
    *("ReLU", "PReLU", "ELU", "Sigmoid", "TanH", "Swish", "AbsVal", "BNLL", "Power", "Clip"),
    *("BatchNorm", "Scale", "Bias", "Dropout"),
)


def require_per_node_drop(head: str) -> None:
    if "PerNodeDrop" not in caffe.layer_type_list():
        raise RankcaffeError(f"the {head} head needs PerNodeDrop, which this build leaves out")


def mask_fields(layer: LayerParameter) -> DropoutParameter | PerNodeDropParameter | None:
    if layer.type == "Dropout":
        return layer.dropout_param
    return layer.per_node_drop_param if layer.type == "PerNodeDrop" else None


def with_head(job: Job, recipe: Recipe) -> Job:
    """Apply the head and its rate to the recipe's head_layers, or to the hidden dense layers.

    A rate alone goes to the masks that are there. Where there are none, it selects Dropout.
    """
    train, head, names = job.train_net(), recipe.head, None
    if recipe.head_layers:
        names = surgery.named_layers(train, recipe.head_layers, _DENSE, "head_layers")
    has_rate = recipe.drop_rate is not None or recipe.dropout_schedule is not None
    if head is None and has_rate and not _masks(train, names):
        head = "dropout"
    if head:
        names = names or _hidden_dense_layers(train)
        follows_solver = job.solver.HasField("dropout_rate")
        job = job.edited(partial(_set_heads, names, head, follows_solver))
    if has_rate:
        job = job.edited(partial(_set_rates, names, recipe))
    if (head or has_rate) and all(map(_has_own_rate, _masks(job.train_net(), None))):
        job.solver.ClearField("dropout_rate")  # Caffe refuses one that governs no layer.
    return job


def _hidden_dense_layers(net: NetParameter) -> set[str]:
    layers = list(net.layer)
    names = {
        earlier.name
        for at, layer in enumerate(layers)
        if layer.type in _DENSE
        for earlier in surgery.layers_behind(layers[:at], layer.bottom)
        if earlier.type in _DENSE
    }
    if not names:
        raise RankcaffeError("the net has no hidden dense layer: name others with --head-layers")
    return names


def _block(net: NetParameter, start: int) -> list[int]:
    """Return the positions of a dense layer and of the activations and Dropout that follow it."""
    block = [start]
    for at in range(start + 1, len(net.layer)):
        layer = net.layer[at]
        if net.layer[block[-1]].top[0] in layer.bottom:
            if layer.type not in _ACTIVATIONS or len(layer.bottom) > 1:
                break
            block.append(at)
    return block


def _starts(net: NetParameter, names: set[str]) -> list[int]:
    return [at for at, one in enumerate(net.layer) if one.type in _DENSE and one.name in names]


def _masks(net: NetParameter, names: set[str] | None) -> list[LayerParameter]:
    layers = list(net.layer)
    if names is not None:
        layers = [layers[at] for start in _starts(net, names) for at in _block(net, start)]
    return [layer for layer in layers if mask_fields(layer) is not None]


def _set_heads(names: set[str], head: str, follows_solver: bool, net: NetParameter) -> None:
    # From the back, so that adding and removing layers moves none that is still to come.
    for start in reversed(_starts(net, names)):
        dense, block = net.layer[start], _block(net, start)
        dropouts = [at for at in block if net.layer[at].type == "Dropout"]
        if head in PER_NODE_HEADS:
            _make_per_node(net, dense, head, follows_solver)
        elif dense.type == "PerNodeDrop":
            _retype(dense, "InnerProduct")
        if head != "dropout":
            for at in reversed(dropouts):
                _remove(net, at)
        elif not dropouts:
            blob, name = net.layer[block[-1]].top, surgery.unused_name(net, f"{dense.name}_drop")
            dropout = LayerParameter(name=name, type="Dropout", bottom=blob[:1], top=blob[:1])
            if not follows_solver:
                dropout.dropout_param.dropout_ratio = _DROPOUT_RATE
            net.layer.insert(block[-1] + 1, dropout)


def _make_per_node(
    net: NetParameter, layer: LayerParameter, head: str, follows_solver: bool
) -> None:
    require_per_node_drop(head)
    if layer.inner_product_param.transpose:
        raise RankcaffeError(f"layer {layer.name} has transposed weights, unlike PerNodeDrop")
    fields = layer.per_node_drop_param
    if layer.type == "InnerProduct":
        _retype(layer, "PerNodeDrop")
        if not follows_solver:
            fields.drop_rate = PER_NODE_RATE
    fields.stir_type = fields.GAUSSIAN if head == "gaussian" else fields.DROP
    if head != "fixed":
        fields.ClearField("fixed_mask")
        return
    fields.fixed_mask = True
    fields.ClearField("schedule")
    if not fields.HasField("drop_rate"):
        fields.drop_rate = PER_NODE_RATE
    if layer.param and (shared := layer.param[0].name):
        # Twins that share their weights, as in a siamese net, must stay one function.
        owner = next(one for one in net.layer if one.param and one.param[0].name == shared)
        if owner.name != layer.name and not fields.HasField("mask_seed"):
            fields.mask_seed = default_mask_seed(owner.name)


def _retype(layer: LayerParameter, kind: str) -> None:
    groups: list[InnerProductParameter | PerNodeDropParameter]
    groups = [layer.inner_product_param, layer.per_node_drop_param]
    old, new = groups if kind == "PerNodeDrop" else groups[::-1]
    for field, value in old.ListFields():
        if field.name in _DENSE_FIELDS and field.message_type:
            getattr(new, field.name).CopyFrom(value)
        elif field.name in _DENSE_FIELDS:
            setattr(new, field.name, value)
    layer.ClearField("inner_product_param" if kind == "PerNodeDrop" else "per_node_drop_param")
    layer.type = kind


def _remove(net: NetParameter, at: int) -> None:
    bottom, top = net.layer[at].bottom[0], net.layer[at].top[0]
    del net.layer[at]
    for layer in net.layer[at:]:
        for blobs in (layer.bottom, layer.top):
            blobs[:] = [bottom if name == top else name for name in blobs]


def _rate_field(layer: LayerParameter) -> str:
    return "dropout_ratio" if layer.type == "Dropout" else "drop_rate"


def _has_own_rate(layer: LayerParameter) -> bool:
    fields = mask_fields(layer)
    given = {field.name for field, _ in fields.ListFields()} if fields else set()
    return bool(given & {_rate_field(layer), "schedule"}) or layer.per_node_drop_param.fixed_mask


def _set_rates(names: set[str] | None, recipe: Recipe, net: NetParameter) -> None:
    for layer in _masks(net, names):
        fields = mask_fields(layer)
        assert fields is not None
        if recipe.dropout_schedule is None:
            fields.ClearField("schedule")
            setattr(fields, _rate_field(layer), recipe.drop_rate)
        else:
            surgery.clear(fields, _rate_field(layer))
            fields.schedule = recipe.dropout_schedule

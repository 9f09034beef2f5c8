"""Derive nets from nets: one phase of it, or the part that maps an image to its scores."""

import difflib
import itertools
from collections.abc import Iterable, Sequence
from typing import TypeVar

import caffe
from caffe.proto.caffe_pb2 import TEST, TRAIN, LayerParameter, NetParameter, NetState
from google.protobuf.message import Message

from rankcaffe.caffe_log import caffe_log
from rankcaffe.errors import RankcaffeError
from rankcaffe.nets import prototxt
from rankcaffe.options import layer_names

_Message = TypeVar("_Message", bound=Message)


def copy(message: _Message) -> _Message:
    return type(message).FromString(message.SerializeToString())


def clear(message: Message, *names: str) -> None:
    """Clear those fields that are set. Clearing others would add an empty group to a layer."""
    for field, _ in message.ListFields():
        if field.name in names:
            message.ClearField(field.name)


def instantiate(net: NetParameter) -> caffe.Net:
    return caffe.Net.from_string(prototxt.to_text(net), caffe.TEST)


def in_phase(net: NetParameter, phase: int, state: NetState | None = None) -> NetParameter:
    """Return the layers that Caffe keeps, with no include or exclude rules left."""
    merged = copy(net.state)
    merged.MergeFrom(state or NetState())
    merged.MergeFrom(NetState(phase=TRAIN if phase == caffe.TRAIN else TEST))
    with caffe_log():
        result = caffe.filter_net(net, merged)
    result.ClearField("state")
    for layer in result.layer:
        layer.ClearField("include")
        layer.ClearField("exclude")
    return result


def merge_phases(train: NetParameter, test: NetParameter | None) -> NetParameter:
    """The inverse of in_phase: one net, in which what both phases have appears once."""
    merged = copy(train)
    if test is None:
        return merged
    del merged.layer[:]
    layers = [[layer.SerializeToString() for layer in net.layer] for net in (train, test)]
    for tag, *ends in difflib.SequenceMatcher(None, layers[0], layers[1], False).get_opcodes():
        in_train, in_test = train.layer[ends[0] : ends[1]], test.layer[ends[2] : ends[3]]
        if tag == "equal":
            merged.layer.extend(in_train)
            continue
        for phase, own in ((TRAIN, in_train), (TEST, in_test)):
            for layer in own:
                merged.layer.append(layer)
                merged.layer[-1].include.add(phase=phase)
    return merged


def named_layers(net: NetParameter, names: str, types: Sequence[str], option: str) -> set[str]:
    """Return the names in an option's value, each of which must be a layer of these types."""
    known = dict.fromkeys(layer.name for layer in net.layer if layer.type in types)
    for name in layer_names(names):
        if name not in known:
            raise RankcaffeError(
                f"{option}: the net has no {' or '.join(types)} layer {name!r}; "
                f"it has {', '.join(known) or 'none'}"
            )
    return set(layer_names(names))


def unused_name(net: NetParameter, wanted: str) -> str:
    taken = {name for layer in net.layer for name in (layer.name, *layer.top)}
    candidates = (f"{wanted}{number or ''}" for number in itertools.count())
    return next(name for name in candidates if name not in taken)


def input_layer(tops: Sequence[str], shapes: Sequence[Sequence[int]]) -> LayerParameter:
    layer = LayerParameter(name=tops[0], type="Input", top=tops)
    for shape in shapes:
        layer.input_param.shape.add(dim=shape)
    return layer


def data_layers(net: NetParameter) -> list[LayerParameter]:
    return [layer for layer in net.layer if not layer.bottom and layer.type != "Parameter"]


def data_layer(net: NetParameter) -> LayerParameter | None:
    """Return the layer that supplies all the data, if there is just one."""
    sources = data_layers(net)
    return sources[0] if len(sources) == 1 else None


def accuracy_or_class_loss(net: NetParameter) -> LayerParameter | None:
    """Return the layer that compares class scores with labels: top-1 Accuracy, else a loss."""
    pairs = [layer for layer in net.layer if len(layer.bottom) == 2]
    top_1 = [one for one in pairs if one.type == "Accuracy" and one.accuracy_param.top_k == 1]
    losses = [one for one in pairs if one.type in ("SoftmaxWithLoss", "HingeLoss")]
    # Of several classifiers, as in GoogLeNet, the last is the main one.
    return next(reversed(top_1 or losses), None)


def class_axis(comparison: LayerParameter) -> int:
    is_accuracy = comparison.type == "Accuracy"
    return comparison.accuracy_param.axis if is_accuracy else comparison.softmax_param.axis


def layers_behind(layers: Sequence[LayerParameter], blobs: Iterable[str]) -> list[LayerParameter]:
    """Return, in order, those of the layers that the blobs' last values depend on."""
    needed, found = set(blobs), []
    for layer in reversed(layers):
        if needed & set(layer.top):
            needed |= set(layer.bottom)
            found.append(layer)
    return found[::-1]


def deploy_net(net: NetParameter, shape: Sequence[int]) -> NetParameter | None:
    """Return the net from one image to probabilities, or None if it is no such classifier.

    The probabilities are the top of its last layer.
    """
    source, comparison = data_layer(net), accuracy_or_class_loss(net)
    if source is None or comparison is None:
        return None
    earlier = list(itertools.takewhile(lambda layer: layer != comparison, net.layer))
    layers = [layer for layer in layers_behind(earlier, comparison.bottom[:1]) if layer != source]
    if not layers or any(set(layer.bottom) & set(source.top[1:]) for layer in layers):
        return None
    deploy = NetParameter(
        name=net.name, layer=[input_layer(source.top[:1], [(1, *shape)]), *layers]
    )
    if layers[-1].type != "Softmax":
        name = unused_name(deploy, "prob")
        deploy.layer.add(name=name, type="Softmax", bottom=comparison.bottom[:1], top=[name])
        if class_axis(comparison) != 1:
            deploy.layer[-1].softmax_param.axis = class_axis(comparison)
    return deploy

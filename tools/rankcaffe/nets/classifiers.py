"""The layers of a net whose weights belong to its classes."""

from caffe.proto.caffe_pb2 import LayerParameter, NetParameter

from rankcaffe.nets import surgery

_GROUPS = {
    "InnerProduct": "inner_product_param",
    "PerNodeDrop": "per_node_drop_param",
    "Convolution": "convolution_param",
}
_BY_CHANNEL = ("BatchNorm", "Scale", "Bias", "PReLU")
_CLASS_LOSSES = ("SoftmaxWithLoss", "HingeLoss", "InfogainLoss", "MultinomialLogisticLoss")


def classifier_names(net: NetParameter) -> list[str]:
    """Behind each loss: the last layer that sets the number of outputs, and what follows it."""
    names = []
    for at, loss in enumerate(net.layer):
        if loss.type not in _CLASS_LOSSES:
            continue
        for layer in reversed(surgery.layers_behind(net.layer[:at], loss.bottom[:1])):
            if layer.type in (*_GROUPS, *_BY_CHANNEL):
                names.append(layer.name)
            if layer.type in _GROUPS:
                break
    return list(dict.fromkeys(names))


def set_class_count(net: NetParameter, names: list[str], classes: int) -> None:
    for layer in _named(net, names):
        if layer.type in _GROUPS:
            getattr(layer, _GROUPS[layer.type]).num_output = classes


def rename(net: NetParameter, new_names: dict[str, str]) -> None:
    """Caffe loads weights by their layer's name. The blobs keep theirs."""
    for layer in _named(net, list(new_names)):
        layer.name = new_names[layer.name]


def _named(net: NetParameter, names: list[str]) -> list[LayerParameter]:
    return [layer for layer in net.layer if layer.name in names]

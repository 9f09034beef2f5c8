"""Assemble an ONNX model from a trained net."""

from importlib.metadata import version

import onnx
from onnx import helper

from rankcaffe.export.onnx_graph import Graph
from rankcaffe.export.onnx_layers import TRANSLATIONS
from rankcaffe.export.trained import InexpressibleError, TrainedNet
from rankcaffe.runs.model import Preprocessing

_OPSET = 18
_IR_VERSION = 8  # The oldest that has this opset, so that older runtimes load the file.


def to_onnx(trained: TrainedNet, metadata: dict[str, str], prepare: Preprocessing | None) -> bytes:
    """With `prepare`, the model subtracts the mean and scales its input itself."""
    graph, net = Graph(), trained.net
    values = {name: name for name in net.inputs}  # Each blob's latest value.
    if prepare:
        graph.scope = "preprocessing"
        centred = graph.op("Sub", net.inputs[0], prepare.mean)
        values[net.inputs[0]] = graph.op("Mul", centred, prepare.scale)
    for layer in (layer for layer in trained.definition.layer if layer.type != "Input"):
        if layer.type not in TRANSLATIONS:
            raise InexpressibleError(layer, "there is no translation of this type to ONNX")
        graph.scope = layer.name
        tops = TRANSLATIONS[layer.type](graph, layer, trained, *(values[b] for b in layer.bottom))
        values |= zip(layer.top, [tops] if isinstance(tops, str) else tops, strict=True)
    outputs = {name: f"{name}_out" if name in net.inputs else name for name in trained.outputs}
    graph.nodes += [helper.make_node("Identity", [values[b]], [n]) for b, n in outputs.items()]

    def declared(blob: str, name: str) -> onnx.ValueInfoProto:
        shape: list[str | int] = [*trained.shape(blob)]
        if name not in graph.unbatched_inputs:
            shape[:1] = ["batch"]
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

    model = helper.make_model(
        helper.make_graph(
            graph.nodes,
            trained.definition.name or "net",
            [declared(name, name) for name in net.inputs],
            [declared(*each) for each in outputs.items()],
            graph.constants,
        ),
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", _OPSET)],
        producer_name="rankcaffe",
        producer_version=version("rankcaffe"),
    )
    helper.set_model_props(model, metadata)
    onnx.checker.check_model(model, full_check=True)
    return bytes(model.SerializeToString())

"""An ONNX graph under construction."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

# Takes the graph, the layer, the trained net and the bottoms' values. Returns the top, or the tops.
Translation = Callable[..., str | list[str]]


class Graph:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.unbatched_inputs: set[str] = set()
        self.scope = ""  # The layer being translated, which names its values.

    def op(self, kind: str, *inputs: ArrayLike, **attributes: float | Sequence[int]) -> str:
        """Add an operator, and return its first output. Inputs that are no names are constants."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"{self.scope}/{kind}_{len(self.nodes)}"
        outputs = [output, f"{output}_indices"] if kind == "TopK" else [output]
        node = helper.make_node(kind, names, outputs, name=output)
        node.attribute.extend(helper.make_attribute(*each) for each in attributes.items())
        self.nodes.append(node)
        return output

    def sum_last_axis(self, value: str) -> str:
        return self.op("ReduceSum", value, [-1], keepdims=0)

    def _constant(self, value: ArrayLike) -> str:
        array = np.asarray(value)
        if array.dtype.kind == "f":
            array = array.astype(np.float32)
        name = f"{self.scope}/constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name

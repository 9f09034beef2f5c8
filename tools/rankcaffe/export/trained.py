"""A deploy net with its weights loaded: what both formats are written from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import caffe
import numpy as np
from caffe.proto.caffe_pb2 import LayerParameter, NetParameter
from numpy.typing import NDArray

from rankcaffe.errors import RankcaffeError
from rankcaffe.nets import surgery
from rankcaffe.nets.weights import load_and_list_untrained


class InexpressibleError(RankcaffeError):
    def __init__(self, layer: LayerParameter, reason: str) -> None:
        super().__init__(f"cannot export layer '{layer.name}' ({layer.type}): {reason}")


@dataclass(frozen=True)
class TrainedNet:
    definition: NetParameter
    net: caffe.Net
    outputs: list[str]

    @classmethod
    def load(cls, deploy: NetParameter, weights: Path, output: str | None = None) -> Self:
        """Without `output`, every output of the net counts."""
        definition = surgery.in_phase(deploy, caffe.TEST)
        for layer in definition.layer:
            if not layer.bottom and layer.type != "Input":
                raise InexpressibleError(layer, "give the deploy net, which starts with Input")
            if layer.type in ("PerNodeDrop", "Pooling") and len(layer.top) > 1:
                raise InexpressibleError(layer, "its second top, the mask, exists only in Caffe")
        net = surgery.instantiate(definition)
        # Caffe leaves a layer that the file lacks as it is, and that must not pass for trained.
        for name in load_and_list_untrained(net, [weights]):
            raise RankcaffeError(f"{weights} has no weights, or NaN, for layer '{name}'")
        return cls(definition, net, [output] if output else net.outputs)

    def shape(self, blob: str) -> tuple[int, ...]:
        return tuple(self.net.blobs[blob].shape)

    def weights(self, layer: LayerParameter) -> list[NDArray[np.float32]]:
        """Return the layer's blobs, with a fixed mask folded in."""
        blobs = [blob.data for blob in self.net.params.get(layer.name, [])]
        if layer.type == "PerNodeDrop" and layer.per_node_drop_param.fixed_mask:
            blobs[0] = blobs[0] * self.net.fixed_mask(layer.name)
        return blobs

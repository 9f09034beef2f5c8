"""Stack layers into a classifier, with the recipe's pooling and head."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import caffe
from caffe import layers as L
from caffe import params as P
from caffe.proto.caffe_pb2 import NetParameter

from rankcaffe.errors import RankcaffeError
from rankcaffe.nets.heads import PER_NODE_HEADS, require_per_node_drop
from rankcaffe.options import Recipe

Fields = dict[str, Any]


@dataclass(frozen=True)
class End:
    """Where a chain of layers ends: its top, and the shorter side of that."""

    top: caffe.net_spec.Top
    side: int


class NetBuilder:
    """A chain of layers. Each method appends to it; `recipe` has its defaults filled in."""

    def __init__(self, recipe: Recipe, data_layer: Fields, side: int) -> None:
        self.recipe = recipe
        self._spec = caffe.NetSpec()
        self._spec.data, self._spec.label = L.Data(ntop=2, **data_layer)
        self.end = End(self._spec.data, side)

    def add(self, name: str, kind: str, *joined: End, **fields: object) -> None:
        top = getattr(L, kind)(*(end.top for end in (self.end, *joined)), **fields)
        self._spec[name], self.end = top, replace(self.end, top=top)

    def convolution(
        self, name: str, filters: int, kernel: int, pad: int = 0, stride: int = 1, **more: object
    ) -> None:
        self._slide(name, kernel, pad, stride, rounds_up=False)
        window = _set(pad=pad or None, stride=stride if stride > 1 else None)
        self.add(name, "Convolution", num_output=filters, kernel_size=kernel, **window, **more)

    def pool(self, name: str, kernel: int, stride: int = 2, pad: int = 0, **more: object) -> None:
        self._slide(name, kernel, pad, stride, more.get("round_mode") != P.Pooling.FLOOR)
        method = getattr(P.Pooling, str(self.recipe.pool).upper())
        fields = _set(select_num=self.recipe.select_num, p_a=self.recipe.p_a, pad=pad or None)
        self.add(name, "Pooling", pool=method, kernel_size=kernel, stride=stride, **fields, **more)

    def activation(self, number: int | str, kind: str = "ReLU", **fields: object) -> None:
        self.add(f"relu{number}", kind, in_place=True, **fields)

    def dense(self, name: str, units: int, **fields: object) -> None:
        """Append a PerNodeDrop layer if the head is of that kind, else an InnerProduct."""
        head = self.recipe.head
        if head not in PER_NODE_HEADS:
            self.add(name, "InnerProduct", num_output=units, **fields)
            return
        require_per_node_drop(head)
        stir_type = P.PerNodeDrop.GAUSSIAN if head == "gaussian" else P.PerNodeDrop.DROP
        # A layer with no rate of its own follows the solver's schedule.
        mask = _set(drop_rate=self.recipe.drop_rate, fixed_mask=head == "fixed" or None)
        self.add(name, "PerNodeDrop", num_output=units, stir_type=stir_type, **mask, **fields)

    def dropout(self, number: int) -> None:
        """Append a Dropout layer if that is the head."""
        if self.recipe.head == "dropout":
            rate = _set(dropout_ratio=self.recipe.drop_rate)
            self.add(f"drop{number}", "Dropout", in_place=True, **rate)

    def finish(self, loss: str = "SoftmaxWithLoss", **fields: object) -> NetParameter:
        scores = (self.end.top, self._spec.label)
        self._spec.accuracy = L.Accuracy(*scores, include={"phase": caffe.TEST})
        self._spec.loss = getattr(L, loss)(*scores, **fields)
        net: NetParameter = self._spec.to_proto()
        return net

    def _slide(self, name: str, kernel: int, pad: int, stride: int, rounds_up: bool) -> None:
        side, needed = self.end.side, kernel - 2 * pad
        if side < needed:
            raise RankcaffeError(
                f"the images are too small for {self.recipe.arch}: layer {name} gets "
                f"{side} pixels a side and needs {needed} (see --size and --crop)"
            )
        steps = (side - needed + (stride - 1) * rounds_up) // stride
        self.end = replace(self.end, side=steps + 1)


def learning(filler: Fields, rates: Sequence[float], decays: Sequence[float] = ()) -> Fields:
    """The fields that say how a layer's weights and biases start and learn."""
    params: list[Fields] = [{"lr_mult": rate} for rate in rates]
    for param, decay in zip(params, decays, strict=False):
        param["decay_mult"] = decay
    return {"weight_filler": filler, "param": params}


def _set(**fields: object) -> Fields:
    return {name: value for name, value in fields.items() if value is not None}

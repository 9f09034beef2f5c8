"""`L.PerNodeDrop` for NetSpec: the layer, and optionally an activation after it."""

from collections import Counter

from caffe.net_spec import Function, Top

_ACTIVATIONS = ("ReLU", "PReLU", "ELU", "Sigmoid", "TanH", "Swish", "BNLL", "AbsVal", "Softmax")


class _Activation(Function):
    """Leaves the assigned name to the dense layer, since weights and fixed masks go by it."""

    def _to_proto(
        self, layers: dict[Function, object], names: dict[object, str], autonames: Counter[str]
    ) -> None:
        linear = self.inputs[0]
        name = names.get(self.tops[0])
        if name is not None:
            names.setdefault(linear.fn, name)
            names.setdefault(linear, f"{name}_linear")
            names.setdefault(self, f"{name}_{self.type_name.lower()}")
        super()._to_proto(layers, names, autonames)  # type: ignore[no-untyped-call]


def per_node_drop(
    *bottoms: Top, activation: str | None = None, **params: object
) -> Top | tuple[Top, ...]:
    """The output, or with `ntop=2` the output and the mask."""
    tops = list(Function("PerNodeDrop", bottoms, params).tops)
    if activation is not None:
        by_name = {name.lower(): name for name in _ACTIVATIONS}
        if activation.lower() not in by_name:
            raise ValueError(f"activation is {activation!r}; choose from {', '.join(_ACTIVATIONS)}")
        kind = by_name[activation.lower()]
        tops[0] = _Activation(kind, tops[:1], {}).tops[0]  # type: ignore[no-untyped-call]
    return tops[0] if len(tops) == 1 else tuple(tops)

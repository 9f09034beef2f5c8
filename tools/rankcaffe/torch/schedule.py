"""Dropout rates by epoch."""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

from torch import nn

from rankcaffe.torch.per_node_drop import PerNodeDrop

if TYPE_CHECKING:
    import caffe

_DROPOUTS = (
    *(nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d),
    *(nn.AlphaDropout, nn.FeatureAlphaDropout),
)


@lru_cache
def _parsed(text: str) -> "caffe.DropoutSchedule":
    import caffe  # For the solver's own parser. The layers do without Caffe.

    try:
        return caffe.DropoutSchedule(text)
    except caffe.Error as error:
        raise ValueError(str(error)) from None


class DropoutSchedule:
    """Sets the rate of every dropout and sampling PerNodeDrop module, as in "0*3:0.5".

    `model` is a module, or several. The schedule's first rate holds until `step` is called.
    """

    def __init__(self, model: nn.Module | Iterable[nn.Module], schedule: str) -> None:
        roots = nn.ModuleList([model] if isinstance(model, nn.Module) else model)
        self.schedule = schedule
        self.modules = [
            module
            for module in roots.modules()
            if isinstance(module, _DROPOUTS)
            or (isinstance(module, PerNodeDrop) and not module.fixed_mask)
        ]
        if not self.modules:
            raise ValueError("the model has no dropout module, nor a PerNodeDrop that samples")
        self.step(0)

    def step(self, epochs_done: float) -> float:
        """Set the rate for this point in training, which may be within an epoch, and return it."""
        if not 0 <= epochs_done < math.inf:
            raise ValueError(f"epochs_done is {epochs_done}; it must be finite and at least 0")
        self.rate = _parsed(self.schedule).rate(epochs_done)
        self.epochs_done = float(epochs_done)
        for module in self.modules:
            setattr(module, "drop_rate" if isinstance(module, PerNodeDrop) else "p", self.rate)
        return self.rate

    def state_dict(self) -> dict[str, float]:
        return {"epochs_done": self.epochs_done}

    def load_state_dict(self, state: Mapping[str, float]) -> None:
        self.step(state["epochs_done"])

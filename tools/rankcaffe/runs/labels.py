"""Options in words, with each method under its published name."""

from collections.abc import Iterable
from pathlib import Path

from rankcaffe.options import Values

_PUBLISHED = {
    "pool": {
        "max": "max pooling",
        "ave": "average pooling",
        "rankave": "rank-based average pooling",
        "rankweighting": "rank-based weighted pooling",
        "rankstochastic": "rank-based stochastic pooling",
        "stochastic": "stochastic pooling",
        "valueweighting": "value-weighted pooling",
        "expstochastic": "exponential stochastic pooling",
    },
    "head": {
        "dense": "no dropout",
        "dropout": "Dropout",
        "drop": "PerNodeDrop",
        "gaussian": "Gaussian PerNodeDrop",
        "fixed": "fixed-mask PerNodeDrop",
    },
}
_IN_WORDS = {"drop_rate": "drop rate", "dropout_schedule": "drop schedule"}
PATH_OPTIONS = ("source", "solver", "weights")


def describe(options: Values, names: Iterable[str]) -> str:
    """Methods and solver files speak for themselves; other options are named."""
    words = []
    for name in (name for name in names if name in options):
        value = Path(options[name]).name if name in PATH_OPTIONS else options[name]
        if name in _PUBLISHED:
            words.append(_PUBLISHED[name].get(value, value))
        elif name == "solver":
            words.append(value)
        elif value is not False and (name, value) != ("validation", 0):  # No share was drawn.
            shown = _IN_WORDS.get(name, name)
            words.append(shown if value is True else f"{shown} {value}")
    return ", ".join(words)

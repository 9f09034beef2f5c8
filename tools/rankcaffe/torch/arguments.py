"""Checks of the modules' arguments."""

import ctypes
import numbers
from collections.abc import Sequence

Pair = tuple[int, int]
# Keeps sums of a size, a kernel, a stride and two pads within the kernels' int.
LONGEST = 2**28


def choice(name: str, value: str, known: Sequence[str]) -> str:
    options = [option.lower() for option in known]
    if not isinstance(value, str) or value.lower() not in options:
        raise ValueError(f"{name} is {value!r}; it must be one of {', '.join(options)}")
    return value.lower()


def integer(name: str, value: object, least: int, most: int) -> int:
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise ValueError(f"{name} is {value!r}; it must be an integer from {least} to {most}")
    return int(value)


def pair(name: str, value: int | Sequence[int], least: int) -> Pair:
    values = list(value) if isinstance(value, Sequence) else [value]
    if len(values) not in (1, 2):
        raise ValueError(f"{name} is {value!r}; it must be one integer or two")
    return integer(name, values[0], least, LONGEST), integer(name, values[-1], least, LONGEST)


def single(value: float) -> float:
    """Rounded to float32, as the fields of a prototxt are."""
    return ctypes.c_float(value).value

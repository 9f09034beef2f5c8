"""The arguments of dropout_exports.cpp."""

import ctypes
import math


class Problem(ctypes.Structure):
    """`kept_words` is the address of `kept_groups` × samples × `row_words(inputs)` uint32."""

    _fields_ = (
        ("key", ctypes.c_uint64),
        ("rate", ctypes.c_double),
        *((name, ctypes.c_int) for name in ("is_gaussian", "is_double")),
        *((name, ctypes.c_int) for name in ("samples", "steps", "units", "inputs")),
        ("kept_words", ctypes.c_void_p),
        ("kept_groups", ctypes.c_int),
    )


def row_words(inputs: int) -> int:
    return (math.ceil(inputs / 16) | 1) * 16

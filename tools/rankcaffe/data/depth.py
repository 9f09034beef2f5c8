"""Images of more than 8 bits a value, and the one scale that brings a data set of them to bytes."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rankcaffe.terminal import note

DeepValues = NDArray[np.float64]

_SAMPLED_VALUES = 1 << 20
# So small a share of the values, so far beyond the others, is hot pixels or marks for "no data".
_OUTLIER_SHARE, _OUTLIER_FACTOR = 0.001, 16


class PixelRange(NamedTuple):
    """The values from black up to white are cut into 256 equal steps."""

    black: float
    white: float

    def to_bytes(self, values: DeepValues) -> NDArray[np.uint8]:
        steps = (values - self.black) * 256 / (self.white - self.black)
        return steps.clip(0, 255).astype(np.uint8)


FULL_16_BITS = PixelRange(0, 65536)


def measure_range(images: Iterable[DeepValues], count: int) -> PixelRange:
    """Choose the range for `count` images, in bounded memory."""
    random, each = np.random.RandomState(0), max(1, _SAMPLED_VALUES // count)
    low, high, whole, samples = math.inf, -math.inf, True, []
    for values in images:
        low, high = min(low, values.min()), max(high, values.max())
        lit = values[values != 0]  # A blank background must not make outliers of the subject.
        samples.append(lit if len(lit) <= each else lit[random.randint(len(lit), size=each)])
        whole = whole and bool((samples[-1] % 1 == 0).all())
    if len(sample := np.concatenate(samples)):
        shares = (_OUTLIER_SHARE, 1 - _OUTLIER_SHARE)
        usual_low, usual_high = np.quantile(sample, shares, method="nearest")
        reach = _OUTLIER_FACTOR * max(abs(usual_low), abs(usual_high))
        if max(-low, high) > max(reach, 255):
            note(f"clipping a few extreme values: nearly all are {usual_low:g} to {usual_high:g}")
            low, high = (usual_low if -low > reach else low), (usual_high if high > reach else high)
    return _covering(float(low), float(high), whole)


def range_of_one(values: DeepValues) -> PixelRange:
    """For a model that was trained on 8-bit images: all 16 bits, unless that is nearly black."""
    fills_16_bits = values.min() >= 0 and 1 << 12 <= values.max() < 1 << 16
    return FULL_16_BITS if fills_16_bits else measure_range([values], 1)


def _covering(low: float, high: float, whole: bool) -> PixelRange:
    """Prefer a sensor's own range, 0 to a power of two, where the values fill enough of it."""
    if whole and low >= 0 and high != 1 and high <= 255:
        return PixelRange(0, 256)
    if low < 0:
        return PixelRange(low, high if high > low else 0)
    if high / 2 < low < high:
        return PixelRange(low, high)
    # Whole numbers stop one short of their power of two; fractions of 1 reach it.
    return PixelRange(0, 2.0 ** math.ceil(math.log2(high + 1 if whole and high > 1 else high)))

"""Dropout and PerNodeDrop: their masks as functions of a key, their outputs and gradients."""

import math
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from rankcaffe.reference.philox import philox

Array = NDArray[np.floating]
Stir = Literal["DROP", "GAUSSIAN"]


def _words(key: int, samples: int, groups: int, inputs: int, call: int) -> NDArray[np.int64]:
    """(samples, groups, 4, inputs) words of the counters (input, group, sample, call)."""
    sample, group, column = np.indices((samples, groups, inputs), np.uint64, sparse=True)
    words = philox(key, column + (group << 32), sample + (call << 32))
    return words.swapaxes(2, 3).astype(np.int64)


def drop_mask(key: int, rate: float, samples: int, units: int, inputs: int) -> Array:
    """1 / (1 - rate) where a connection's 17-bit draw reaches rate × 2^17, else 0.

    Thirty-two units share eight words. Unit j's top seven bits are bit j of the first seven, xor
    the threshold's. The eighth holds three 10-bit remainders, for the units whose top bits tie.
    """
    threshold = min(math.floor(rate * 2**17 + 0.5), 2**17 - 1)
    groups = math.ceil(units / 32)
    words = np.concatenate([_words(key, samples, groups, inputs, call) for call in (0, 1)], axis=2)
    unit = np.arange(32)[:, None]
    difference = np.sum([(words[:, :, [bit]] >> unit & 1) << bit for bit in range(7)], axis=0)
    earlier_ties = np.cumsum(difference == 0, axis=2) - 1
    remainder = words[:, :, [7]] >> 10 * earlier_ties.clip(0, 2) & 1023
    draw = (difference ^ threshold >> 10) << 10 | remainder
    kept = (draw >= threshold).reshape(samples, groups * 32, inputs)[:, :units]
    return np.where(kept, 1 / (1 - rate), 0.0)


def gaussian_mask(key: int, rate: float, samples: int, units: int, inputs: int) -> Array:
    """Mean 1 and variance rate / (1 - rate). Box-Muller turns a word into two units' normals."""
    groups = math.ceil(units / 8)
    words = _words(key, samples, groups, inputs, call=0)
    radius = np.sqrt(-2 * np.log(((words >> 12) + 0.5) / 2**20))
    angle = 2 * np.pi * ((words % 2**12 + 0.5) / 2**12 - 0.25)
    pairs = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=3)
    normal: Array = pairs.reshape(samples, groups * 8, inputs)[:, :units]
    return 1 + math.sqrt(rate / (1 - rate)) * normal


def per_node_mask(key: int, rate: float, stir: Stir, shape: tuple[int, int, int]) -> Array:
    """The (samples, units, inputs) mask. A fixed mask is sample 0 with `mask_seed` as the key."""
    return (drop_mask if stir == "DROP" else gaussian_mask)(key, rate, *shape)


def default_mask_seed(layer_name: str) -> int:
    """The 64-bit FNV-1a hash of the name."""
    seed = 0xCBF29CE484222325
    for byte in layer_name.encode():
        seed = (seed ^ byte) * 0x100000001B3 % 2**64
    return seed


def dropout_mask(key: int, rate: float, shape: tuple[int, ...]) -> Array:
    """Dropout's factors: DROP masks of 32 units by 32 inputs, laid end to end."""
    count = math.prod(shape)
    return drop_mask(key, rate, math.ceil(count / 1024), 32, 32).ravel()[:count].reshape(shape)


def per_node_drop(x: Array, weights: Array, bias: Array, mask: Array) -> Array:
    """y, for x of shape (samples, steps, inputs)."""
    y: Array = np.einsum("bui,ui,bti->btu", mask, weights, x, dtype=np.float64) + bias
    return y


def per_node_drop_gradients(
    x: Array, weights: Array, mask: Array, dy: Array
) -> tuple[Array, Array, Array]:
    """The gradients of x, the weights and the bias."""
    return (
        np.einsum("bui,ui,btu->bti", mask, weights, dy, dtype=np.float64),
        np.einsum("bui,bti,btu->ui", mask, x, dy, dtype=np.float64),
        dy.sum(axis=(0, 1), dtype=np.float64),
    )


def local_reparameterization(key: int, rate: float, x: Array, weights: Array, bias: Array) -> Array:
    """y with the distribution that a GAUSSIAN mask gives it, for x of shape (samples, inputs)."""
    noise = gaussian_mask(key, rate, 1, len(x), len(weights))[0] - 1
    y: Array = x @ weights.T + bias + np.sqrt(x**2 @ (weights**2).T) * noise
    return y

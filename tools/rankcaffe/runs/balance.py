"""What an accuracy is worth, given how common each class is."""

import math

import numpy as np
from numpy.typing import NDArray

from rankcaffe.runs.scoring import IGNORED, Samples, Scores

# Classes are uneven when the commonest has this many times the samples of the rarest.
_UNEVEN = 1.5


def _counts_and_hits(samples: Samples) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Of the classes that occur."""
    labels = samples.labels[samples.labels != IGNORED]
    _, places, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return counts, np.bincount(places, samples.hits()).astype(np.float64)


def balanced_accuracy(samples: Samples) -> float | None:
    """The mean of the classes' recalls."""
    counts, hits = _counts_and_hits(samples)
    return float((hits / counts).mean()) if len(counts) else None


def if_uneven(scores: Scores | None) -> float | None:
    """Return the balanced accuracy, where it can differ much from the plain one."""
    if scores is None:
        return None
    counts, _ = _counts_and_hits(scores.samples)
    is_uneven = len(counts) and counts.max() >= _UNEVEN * counts.min()
    return balanced_accuracy(scores.samples) if is_uneven else None


def warnings(scores: Scores | None) -> list[str]:
    if scores is None:
        return []
    counts, hits = _counts_and_hits(scores.samples)
    if len(counts) < 2:
        return []
    accuracy, guess = hits.sum() / counts.sum(), counts.max() / counts.sum()
    luck = 1.645 * math.sqrt(guess * (1 - guess) / counts.sum())  # One-sided, at 5%.
    margin = max(luck, min((1 - guess) / 10, guess / 2))
    # A model may give up some accuracy to find the rare classes.
    finds_rare_classes = (hits / counts).mean() >= (1 + 1 / len(counts)) / 2
    if accuracy > guess + margin or finds_rare_classes:
        return []
    return [
        f"an accuracy of {accuracy:.1%} is hardly better than always answering the commonest "
        f"class, which scores {guess:.1%}"
    ]

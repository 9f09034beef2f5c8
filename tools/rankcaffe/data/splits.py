"""The names that splits go by, and the draw that makes those which a source lacks."""

import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from rankcaffe.errors import RankcaffeError

Indices = NDArray[np.int64]

TEST_SHARE = 0.2
VALIDATION_SHARE = 0.1  # For a source that comes with no splits at all.
SPLIT_OF_WORD = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def words_of(name: str) -> list[str]:
    """Cut `seg_train`, `Train Set` and `trainX` into lower-case words."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+", name)]


def split_among(words: Iterable[str]) -> str | None:
    named = {SPLIT_OF_WORD[word] for word in words if word in SPLIT_OF_WORD}
    return named.pop() if len(named) == 1 else None


def held_out_count(count: int, share: float | None) -> int:
    held_out = max(1, round(count * share)) if share else 0
    if held_out >= count:
        raise RankcaffeError(f"validation {share} leaves none of the {count} images to train on")
    return held_out


def stratified_draw(labels: Indices, pictures: Indices, share: float) -> NDArray[np.bool_]:
    """Mark that share of each class: at least one image, and never its last.

    Copies of an image have the same number in `pictures`, and stay on one side of the draw.
    """
    drawn = np.zeros(len(labels), bool)
    by_class = np.argsort(labels, kind="stable")
    for members in np.split(by_class, np.flatnonzero(np.diff(labels[by_class])) + 1):
        _, firsts, copy_of = np.unique(pictures[members], return_index=True, return_inverse=True)
        if len(firsts) == 1:
            firsts = copy_of = np.arange(len(members))
        count = min(max(1, round(len(firsts) * share)), len(firsts) - 1)
        # RandomState's stream is frozen. With one for each class, no class changes another's draw.
        chosen = np.random.RandomState(0).permutation(np.argsort(firsts))[:count]
        drawn[members] = np.isin(copy_of, chosen)
    return drawn

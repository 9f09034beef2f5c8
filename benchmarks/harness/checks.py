"""Result checks. A fast wrong answer is not timed."""

import numpy as np
from numpy.typing import ArrayLike


class WrongResult(Exception):
    """A contender computed something else than the expected result."""


def check_close(what: str, actual: ArrayLike, expected: ArrayLike, tolerance: float = 1e-4) -> None:
    """Require `actual` to be within `tolerance` of `expected`, relative to its largest value."""
    ours, theirs = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    if ours.shape != theirs.shape:
        raise WrongResult(f"{what}: shape {ours.shape}, expected {theirs.shape}")
    if not (np.isfinite(ours).all() and np.isfinite(theirs).all()):
        raise WrongResult(f"{what}: not finite")
    error, allowed = np.abs(ours - theirs).max(), tolerance * np.abs(theirs).max()
    if error > allowed:
        raise WrongResult(f"{what}: off by {error:.3g}, allowed {allowed:.3g}")


def check_scores(what: str, actual: ArrayLike, expected: ArrayLike) -> None:
    """Compare a net's scores, a row for each image, and how they differ between the images.

    An untrained net gives all images nearly the same scores, and all classes the same probability.
    """
    ours, theirs = (np.asarray(each, np.float64) for each in (actual, expected))
    ours, theirs = ours.reshape(len(ours), -1), theirs.reshape(len(theirs), -1)
    check_close(what, ours, theirs)
    if len(theirs) > 1:
        check_close(f"{what}, less their mean", ours - ours.mean(0), theirs - theirs.mean(0), 1e-2)
    if np.ptp(theirs) <= 1e-2 * np.abs(theirs).max():
        raise WrongResult(f"{what}: they are so alike that a constant would pass")


def check_gradient(what: str, actual: ArrayLike, expected: ArrayLike) -> None:
    """Rounding can move a gradient between two nearly equal cells, but hardly changes its size."""
    ours, theirs = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    check_close(what, ours, theirs, 0.03)
    if not theirs.any():
        raise WrongResult(f"{what}: it is zero, so a missing backward pass would pass")
    check_close(f"{what}, its size", np.linalg.norm(ours), np.linalg.norm(theirs), 3e-3)

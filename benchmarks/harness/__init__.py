"""What a suite needs: a suite module has a `TITLE` and a `cases()` that yields `Case`s."""

from benchmarks.harness.case import Case, Limit, Race, Target
from benchmarks.harness.checks import WrongResult, check_close, check_gradient, check_scores

__all__ = [
    "Case",
    "Limit",
    "Race",
    "Target",
    "WrongResult",
    "check_close",
    "check_gradient",
    "check_scores",
]

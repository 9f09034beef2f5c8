"""Means and differences, with the noise of the seeds and that of a finite test set."""

import functools
import math
import statistics
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

CONFIDENCE = 0.95
_DRAWS = 40_000

_Array = NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    """A mean. With one value there is no spread, and so no interval and no test."""

    count: int
    mean: float
    deviation: float | None = None  # The sample standard deviation.
    interval: tuple[float, float] | None = None
    p_value: float | None = None  # Two-sided, against a mean of zero.


@dataclass(frozen=True)
class Tested:
    """One run's figure on the test set, and the parts that it is the mean of."""

    value: float
    parts: _Array  # 0 or 1 for each image, or a value for each batch. Empty if unknown.
    batch_sizes: _Array | None = None
    in_order: bool = True  # Otherwise the parts cannot be matched with another run's.


def estimate(values: Sequence[float]) -> Estimate | None:
    """Student's, which covers the noise of the seeds alone."""
    if len(values) < 2:
        return Estimate(1, values[0]) if values else None
    count, mean, deviation = len(values), statistics.fmean(values), statistics.stdev(values)
    error = deviation / math.sqrt(count)
    margin = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2)) * error
    # Equal differences, to within rounding, say nothing about the noise.
    p_value = 2 * float(stdtr(count - 1, -abs(mean) / error)) if error > 1e-12 else None
    return Estimate(count, mean, deviation, (mean - margin, mean + margin), p_value)


def mean_on_test_set(runs: Sequence[Tested]) -> Estimate | None:
    random = np.random.default_rng(0)
    over_seeds = estimate([run.value for run in runs])
    if over_seeds is None or over_seeds.count < 2:
        return over_seeds
    sampling = _noise_of_mean(runs, random)
    if sampling is None:
        return replace(over_seeds, interval=None, p_value=None)
    draws = over_seeds.mean + sampling + _noise_of_seeds([run.value for run in runs], random)
    if runs[0].batch_sizes is None:
        draws = draws.clip(0, 1)
    low, high = np.quantile(draws, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return replace(over_seeds, interval=(float(low), float(high)), p_value=None)


def paired_seeds(seeds: Collection[int], others: Collection[int]) -> list[int]:
    """Runs of one seed are paired. Without two such pairs, all runs count, as independent ones."""
    shared = [seed for seed in seeds if seed in others]
    return shared if len(shared) >= 2 or min(len(seeds), len(others)) < 2 else []


def difference_on_test_set(runs: dict[int, Tested], others: dict[int, Tested]) -> Estimate | None:
    if not runs or not others:
        return None
    random, shared = np.random.default_rng(0), paired_seeds(runs, others)
    ours, theirs = ([by[s] for s in shared or by] for by in (runs, others))
    values = [[run.value for run in side] for side in (ours, theirs)]
    mean = statistics.fmean(values[0]) - statistics.fmean(values[1])
    found = Estimate(min(len(ours), len(theirs)), mean)
    if found.count < 2:
        return found
    if shared:
        values = [[a - b for a, b in zip(*values, strict=True)]]
        found = replace(found, deviation=statistics.stdev(values[0]))
    sampling, slack = _noise_of_difference(ours, theirs, random)
    if sampling is None:
        return found
    noise = np.abs(sampling + sum(_noise_of_seeds(side, random) for side in values)) + slack
    margin = float(np.quantile(noise, CONFIDENCE))
    p_value = (1 + int((noise >= abs(mean)).sum())) / (1 + _DRAWS)
    return replace(found, interval=(mean - margin, mean + margin), p_value=p_value)


def _noise_of_seeds(values: Sequence[float], random: np.random.Generator) -> _Array:
    """Drawing again from a few seeds understates their noise, so the draws are Student's."""
    error = statistics.stdev(values) / math.sqrt(len(values))
    return np.asarray(error * random.permutation(_student_quantiles(len(values) - 1)))


@functools.cache
def _student_quantiles(freedom: int) -> _Array:
    return np.asarray(stdtrit(freedom, (np.arange(_DRAWS) + 0.5) / _DRAWS))


def _are_matched(runs: Sequence[Tested]) -> bool:
    return all(
        run.in_order
        and run.parts.shape == runs[0].parts.shape
        and np.array_equal(np.asarray(run.batch_sizes), np.asarray(runs[0].batch_sizes))
        for run in runs
    )


def _mean_parts(runs: Sequence[Tested]) -> _Array:
    """Unmatched runs are taken to agree as far as they can, which gives the most noise."""
    return np.mean([run.parts for run in runs], axis=0) if _are_matched(runs) else runs[0].parts


def _noise_of_mean(runs: Sequence[Tested], random: np.random.Generator) -> _Array | None:
    parts, sizes = _mean_parts(runs), runs[0].batch_sizes
    if sizes is not None or not parts.size:
        return _noise_of_batches(parts, sizes, random)
    # The Bayesian bootstrap. Half an image of each kind, as in Jeffreys' interval, keeps a
    # perfect score from looking certain.
    values, counts = np.unique(parts, return_counts=True)
    shares = random.dirichlet([*counts, 0.5, 0.5], _DRAWS)
    return np.asarray(shares @ np.append(values, [0, 1]) - parts.mean())


def _noise_of_batches(
    parts: _Array, sizes: _Array | None, random: np.random.Generator
) -> _Array | None:
    if sizes is None or len(parts) < 2:
        return None
    deviations = (parts - np.average(parts, weights=sizes)) * sizes / sizes.mean()
    return _noise_of_seeds(deviations.tolist(), random)


def _noise_of_difference(
    ours: Sequence[Tested], theirs: Sequence[Tested], random: np.random.Generator
) -> tuple[_Array | None, float]:
    """Return draws of what the choice of test samples adds, and a correction for their steps."""
    if not _are_matched([*ours, *theirs]):
        one, other = (_noise_of_mean(side, random) for side in (ours, theirs))
        return None if one is None or other is None else one - other, 0
    gaps, sizes = _mean_parts(ours) - _mean_parts(theirs), ours[0].batch_sizes
    if sizes is not None or not gaps.size:
        return _noise_of_batches(gaps, sizes, random), 0
    # Were the two equally good, each image could as well have favoured the other. With no noise
    # from the seeds, this is McNemar's exact test.
    steps, counts = np.unique(np.abs(gaps[np.abs(gaps) > 1e-9]).round(9), return_counts=True)
    signs = 2 * random.binomial(counts, 0.5, (_DRAWS, len(counts))) - counts
    return signs @ steps / len(gaps), float(steps.min(initial=1)) / len(gaps)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjust p-values for the number of comparisons, by Holm's step-down method."""
    ascending = sorted((p, at) for at, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, at) in enumerate(ascending):
        adjusted[at] = highest = min(1.0, max(highest, (len(ascending) - rank) * p))
    return adjusted

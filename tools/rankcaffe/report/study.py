"""What a report knows of its trials, and each configuration against its baseline."""

import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from rankcaffe.options import Values
from rankcaffe.report import estimates
from rankcaffe.report.estimates import Estimate, Tested
from rankcaffe.runs.plan import shared_options

# The fields of a result that a report uses.
FIGURES = (
    *("validation_accuracy", "test_accuracy", "seconds_per_epoch"),
    *("validation_loss", "test_loss"),
)


@dataclass(frozen=True)
class Measure:
    """What a table compares, and how its figures are shown."""

    name: str
    factor: int
    digits: int
    unit: str
    unit_of_difference: str
    sign: int  # 1 if more is better.

    def of(self, split: str) -> str:
        return f"{split}_{self.name}"

    def text(self, value: float, sign: str = "") -> str:
        return f"{self.factor * value:{sign}.{self.digits}f}"


ACCURACY = Measure("accuracy", 100, 2, "%", "points", 1)
LOSS = Measure("loss", 1, 4, "", "", -1)


@dataclass
class Outcome:
    """One trial. Only a finished one has more than its status."""

    folder: str
    seed: int
    status: str
    cause: str
    figures: dict[str, float] = field(default_factory=dict)
    machine: str = ""
    counts: dict[str, int] = field(default_factory=dict)  # Of samples, by split.
    epochs: list[dict[str, float]] = field(default_factory=list)  # The rows of metrics.csv.
    # What its test figure is the mean of: 0 or 1 for each image, or else a value for each batch.
    parts: NDArray[np.float64] | None = None
    batch_sizes: NDArray[np.float64] | None = None

    def tested(self, measure: Measure) -> Tested:
        value = self.figures[measure.of("test")]
        if self.parts is not None:
            return Tested(value, self.parts, self.batch_sizes)
        # Format 1 kept only the sum, which tells how many images were right but not which.
        count = self.counts.get("test", 0) if measure is ACCURACY else 0
        hits = np.arange(count) < round(value * count)
        return Tested(value, hits.astype(float), in_order=False)


@dataclass
class Row:
    """One configuration over its seeds."""

    label: str
    options: Values
    outcomes: list[Outcome]
    test: Estimate | None = None
    difference: Estimate | None = None  # Of the test figure from the baseline's.
    p_value: float | None = None  # Adjusted over the group.
    # The seeds that the difference counts, if pairing left out some of either row's.
    only_seeds: list[int] = field(default_factory=list)

    def by_seed(self, figure: str) -> dict[int, float]:
        return {each.seed: each.figures[figure] for each in self.outcomes if figure in each.figures}

    def over_seeds(self, figure: str) -> Estimate | None:
        return estimates.estimate(list(self.by_seed(figure).values()))

    def curve(self, column: str, less: str | None = None) -> dict[float, list[float]]:
        """Return a column of the metrics, less another: by epoch, a value for each seed."""
        values = defaultdict(list)
        for epoch in (epoch for each in self.outcomes for epoch in each.epochs):
            if column in epoch and (less is None or less in epoch):
                values[epoch["epoch"]].append(epoch[column] - (epoch[less] if less else 0))
        return dict(sorted(values.items()))


@dataclass(frozen=True)
class Comparison:
    title: str
    shared: Values
    measure: Measure
    rows: list[Row]  # The first is the baseline.

    @property
    def finished(self) -> list[Outcome]:
        return [each for row in self.rows for each in row.outcomes if each.figures]

    @property
    def chosen(self) -> Row | None:
        """The best on validation. A mean over only the surviving seeds would flatter."""
        figure = self.measure.of("validation")
        sound = [
            row
            for row in self.rows
            if row.by_seed(figure) and not any(each.cause for each in row.outcomes)
        ]
        return max(
            sound,
            key=lambda row: self.measure.sign * statistics.fmean(row.by_seed(figure).values()),
            default=None,
        )


@dataclass(frozen=True)
class Study:
    title: str
    comparisons: list[Comparison]
    left_out: dict[str, str]  # Why a run is in no row, by its folder.


def measure_of(rows: Iterable[Row]) -> Measure:
    figures = (each.figures for row in rows for each in row.outcomes)
    by_loss = any("test_loss" in each and "test_accuracy" not in each for each in figures)
    return LOSS if by_loss else ACCURACY


def compare(title: str, rows: list[Row]) -> Comparison:
    """The first row is the baseline."""
    (baseline, *others), measure = rows, measure_of(rows)
    reference = _tested(baseline, measure)
    baseline.test = estimates.mean_on_test_set(list(reference.values()))
    for row in others:
        tested = _tested(row, measure)
        row.test = estimates.mean_on_test_set(list(tested.values()))
        row.difference = estimates.difference_on_test_set(tested, reference)
        paired = estimates.paired_seeds(tested, reference)
        row.only_seeds = sorted(paired) if len(paired) < max(len(tested), len(reference)) else []
    p_values = [row.difference.p_value if row.difference else None for row in others]
    for row, p_value in zip(others, estimates.holm(p_values), strict=True):
        row.p_value = p_value
    return Comparison(title, shared_options([row.options for row in rows]), measure, rows)


def _tested(row: Row, measure: Measure) -> dict[int, Tested]:
    scored = (each for each in row.outcomes if measure.of("test") in each.figures)
    return {each.seed: each.tested(measure) for each in scored}

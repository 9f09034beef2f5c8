"""Gather the runs of a plan, and compare each configuration with its baseline."""

import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rankcaffe.nets import content
from rankcaffe.options import Values
from rankcaffe.report import estimates
from rankcaffe.report.estimates import Estimate, Tested
from rankcaffe.runs.plan import AS_WRITTEN, Configuration, Group
from rankcaffe.runs.result import Result
from rankcaffe.runs.run import Run, is_run, read_status
from rankcaffe.runs.scoring import Samples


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


@dataclass(frozen=True)
class Outcome:
    folder: str
    seed: int
    status: str
    cause: str
    run: Run | None
    result: Result | None


@dataclass
class Row:
    """One configuration over its seeds."""

    label: str
    options: Values
    outcomes: list[Outcome]
    test: Estimate | None = None
    difference: Estimate | None = None  # Of the test figure from the baseline's.
    p_value: float | None = None  # Adjusted over the group.

    def by_seed(self, figure: str) -> dict[int, float]:
        values = {each.seed: getattr(each.result, figure, None) for each in self.outcomes}
        return {seed: value for seed, value in values.items() if value is not None}

    def over_seeds(self, figure: str) -> Estimate | None:
        return estimates.estimate(list(self.by_seed(figure).values()))

    def curve(self, column: str) -> dict[float, list[float]]:
        """Return a column of the finished runs' metrics: by epoch, a value for each seed."""
        values = defaultdict(list)
        for run in (each.run for each in self.outcomes if each.run and each.result):
            for epoch in run.metrics():
                if column in epoch:
                    values[epoch["epoch"]].append(epoch[column])
        return dict(sorted(values.items()))


@dataclass(frozen=True)
class Comparison:
    title: str
    shared: Values
    measure: Measure
    rows: list[Row]  # The first is the baseline.

    @property
    def runs(self) -> list[Run]:
        """Those that have finished."""
        return [each.run for row in self.rows for each in row.outcomes if each.run and each.result]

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


def compare(group: Group, folder: Path) -> Comparison:
    baseline, *others = rows = [_row(each, folder) for each in group.configurations]
    _label_by_content(rows)
    results = [each.result for row in rows for each in row.outcomes if each.result]
    by_loss = any(each.test_accuracy is None and each.test_loss is not None for each in results)
    measure = LOSS if by_loss else ACCURACY
    reference = _tested(baseline, measure)
    baseline.test = estimates.mean_on_test_set(list(reference.values()))
    for row in others:
        tested = _tested(row, measure)
        row.test = estimates.mean_on_test_set(list(tested.values()))
        row.difference = estimates.difference_on_test_set(tested, reference)
    p_values = [row.difference.p_value if row.difference else None for row in others]
    for row, p_value in zip(others, estimates.holm(p_values), strict=True):
        row.p_value = p_value
    return Comparison(group.title, group.shared, measure, rows)


def _row(configuration: Configuration, folder: Path) -> Row:
    outcomes = []
    for seed, name in configuration.folders.items():
        status, cause = read_status(folder / name)
        run = Run.open(folder / name) if is_run(folder / name) else None
        outcomes.append(Outcome(name, seed, status, cause, run, run.result() if run else None))
    return Row(configuration.label, configuration.options, outcomes)


def _label_by_content(rows: list[Row]) -> None:
    """Options do not tell that a file was edited between two runs, but the runs' own nets do."""
    runs = {at: each.run for at, row in enumerate(rows) for each in row.outcomes if each.run}
    versions = defaultdict(set)
    for run in runs.values():
        versions[Path(run.options.get("solver", "")).name].add(run.unchanged_digest)
    labels, alike = Counter(row.label for row in rows), defaultdict(list)
    for at, run in runs.items():
        solver = Path(run.options.get("solver", "")).name
        if len(versions[solver]) > 1 or labels[rows[at].label] > 1:
            alike[solver].append(at)
    for members in alike.values():
        jobs = {at: content.essence(runs[at].job(), runs[at].solvers) for at in members}
        words = content.tell_apart({at: content.settings(job) for at, job in jobs.items()})
        for at in members:
            apart = words[at] or f"net {runs[at].net_digest[:8]}"
            rows[at].label = apart if rows[at].label == AS_WRITTEN else f"{rows[at].label}; {apart}"


def _tested(row: Row, measure: Measure) -> dict[int, Tested]:
    values = row.by_seed(measure.of("test"))
    return {
        each.seed: _parts(values[each.seed], each.result, measure)
        for each in row.outcomes
        if each.result and each.seed in values
    }


def _parts(value: float, result: Result, measure: Measure) -> Tested:
    samples = Samples.load(result.folder)
    if samples is None:
        # Format 1 kept only the sum, which tells how many images were right but not which.
        count = (result.test_samples or 0) if measure is ACCURACY else 0
        return Tested(
            value, (np.arange(count) < round(value * count)).astype(float), in_order=False
        )
    if measure is ACCURACY and samples.labels.size:
        return Tested(value, samples.hits().astype(np.float64))
    batches = samples.batch_accuracies if measure is ACCURACY else samples.batch_losses
    return Tested(value, batches, samples.batch_sizes.astype(np.float64))

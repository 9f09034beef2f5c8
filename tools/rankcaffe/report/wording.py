"""The table cells and sentences that the page, the Markdown and the LaTeX share."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress

from rankcaffe.options import SPLITS, DataSpec, Recipe, options_of
from rankcaffe.report.estimates import CONFIDENCE, Estimate
from rankcaffe.report.study import Comparison, Measure, Row, Study
from rankcaffe.runs.labels import describe

METHOD = (
    "Figures are those of the kept weights: the mean over seeds ± the sample standard deviation. "
    "Nets with no accuracy are compared by their loss. A difference is that of the test figure "
    "from the baseline's. Confidence intervals (CI) and p cover both the noise of "
    "training and that of a finite test set: they come from resampling the seeds, by Student's t, "
    "and the test images, or the test batches for a loss. Differences are paired by image, and by "
    "seed where the rows share their seeds; p is adjusted by Holm's method for the comparisons in "
    "its table. A configuration is chosen on validation alone, among those with no failed or "
    "diverged trial. Time per epoch is each run's median, without scoring."
)
_OPTIONS = (*options_of(DataSpec), *options_of(Recipe))
_NONE = "–"
_TIME = "s / epoch"
_NOISE = "the noise of the seeds and of the test set explains"


@dataclass(frozen=True)
class Line:
    cells: tuple[str, ...]
    is_chosen: bool


@dataclass(frozen=True)
class Table:
    headings: tuple[str, ...]
    lines: list[Line]


def table(comparison: Comparison, *, with_time: bool = True) -> Table:
    """A column without any figure is left out, as the intervals are with a single seed."""
    measure, chosen = comparison.measure, comparison.chosen
    unit = measure.unit or measure.name
    headings = (
        *("configuration", "seeds", f"validation {unit}", f"test {unit}", "95% CI of test"),
        *("difference", "95% CI of difference", "p (Holm)", _TIME),
    )
    cells = [_cells(row, measure, is_baseline=at == 0) for at, row in enumerate(comparison.rows)]
    shown = [
        set(column) != {_NONE} and (with_time or heading != _TIME)
        for heading, *column in zip(headings, *cells, strict=True)
    ]
    lines = [
        Line(tuple(compress(each, shown)), row is chosen)
        for each, row in zip(cells, comparison.rows, strict=True)
    ]
    return Table(tuple(compress(headings, shown)), lines)


def _cells(row: Row, measure: Measure, is_baseline: bool) -> tuple[str, ...]:
    time, difference = row.over_seeds("seconds_per_epoch"), row.difference
    amount = measure.text(difference.mean, "+") + _pairing(row) if difference else _NONE
    finished = time.count if time else 0
    return (
        row.label,
        str(finished) + ("" if finished == len(row.outcomes) else f" of {len(row.outcomes)}"),
        _mean_and_spread(row.over_seeds(measure.of("validation")), measure),
        _mean_and_spread(row.test, measure),
        _interval(row.test, measure, ""),
        "baseline" if is_baseline else amount,
        _interval(difference, measure, "+"),
        _p(row.p_value),
        f"{time.mean:.1f}" if time else _NONE,
    )


def _pairing(row: Row) -> str:
    """Without this, a difference that is not that of the two means looks like a slip."""
    seeds = row.only_seeds
    if not seeds:
        return ""
    return f" (seed {seeds[0]} only)" if len(seeds) == 1 else f" ({len(seeds)} shared seeds)"


def _mean_and_spread(value: Estimate | None, measure: Measure) -> str:
    if value is None:
        return _NONE
    spread = "" if value.deviation is None else f" ± {measure.text(value.deviation)}"
    return f"{measure.text(value.mean)}{spread}"


def _interval(value: Estimate | None, measure: Measure, sign: str) -> str:
    ends = value.interval if value else None
    return " to ".join(measure.text(end, sign) for end in ends) if ends else _NONE


def _p(value: float | None) -> str:
    return _NONE if value is None else "< 0.001" if value < 0.001 else f"{value:.3f}"


def _amount(difference: Estimate, measure: Measure) -> str:
    return f"{measure.text(difference.mean, '+')} {measure.unit_of_difference}".strip()


def _is_real(row: Row) -> bool:
    return row.p_value is not None and row.p_value < 1 - CONFIDENCE


def verdict(comparison: Comparison) -> str:
    chosen, baseline, measure = comparison.chosen, comparison.rows[0], comparison.measure
    if chosen is None:
        text = "Nothing is chosen: no configuration has validation results and no failed trial."
        return f"{text} {_real_differences(comparison)}".strip()
    text = f"Best on validation: {chosen.label}"
    if chosen.test is None:
        return f"{text}. It has no test result."
    text += f", with a test {measure.name} of "
    text += f"{_mean_and_spread(chosen.test, measure)}{measure.unit}."
    if chosen is baseline:
        return f"{text} That is the baseline."
    if chosen.difference is None:
        return f"{text} The baseline has no finished seed to compare it with."
    text += f" That is {_amount(chosen.difference, measure)} against {baseline.label}"
    text += _pairing(chosen)
    if chosen.p_value is None:
        return f"{text}; these runs cannot tell whether the difference is real."
    real = "more than" if _is_real(chosen) else "within what"
    return f"{text}, which is {real} {_NOISE} (p {_p(chosen.p_value)})."


def _real_differences(comparison: Comparison) -> str:
    if all(row.p_value is None for row in comparison.rows):
        return ""
    found = [
        f"{row.label} ({_amount(row.difference, comparison.measure)})"
        for row in comparison.rows
        if row.difference and _is_real(row)
    ]
    apart = f"from the baseline's by more than {_NOISE}"
    if not found:
        return f"No test {comparison.measure.name} differs {apart}."
    return f"The test {comparison.measure.name} differs {apart} for: {'; '.join(found)}."


def _partial_pairings(comparison: Comparison) -> Iterator[str]:
    for row in comparison.rows:
        if row.only_seeds:
            yield (
                f"The difference of {row.label} counts only the seeds that it shares with the "
                f"baseline: {', '.join(map(str, row.only_seeds))}."
            )


def setting(comparison: Comparison) -> str:
    """What all rows have in common, and where they ran."""
    in_title = ("dataset", "arch", "source", "solver")
    shared = describe(comparison.shared, (name for name in _OPTIONS if name not in in_title))
    sentences = [*_partial_pairings(comparison), *([f"In all rows: {shared}."] if shared else [])]
    finished = comparison.finished
    counts = finished[0].counts if finished else {}
    if "train" in counts:
        sizes = ", ".join(f"{counts[split]:,} {split}" for split in SPLITS if split in counts)
        sentences.append(f"Images: {sizes}.")
    elif counts:
        sentences.append(f"Test samples: {counts['test']:,}.")
    machines = sorted({each.machine for each in finished})
    return " ".join([*sentences, *(f"Run with {machine}." for machine in machines)])


def problems(comparison: Comparison, *, with_unfinished: bool = True) -> list[str]:
    return [
        f"{row.label}, seed {each.seed}: {each.status}" + (f" ({each.cause})" if each.cause else "")
        for row in comparison.rows
        for each in row.outcomes
        if each.status != "finished" and (with_unfinished or each.status != "unfinished")
    ]


def left_out(study: Study) -> list[str]:
    return [f"{name}: {cause}" for name, cause in study.left_out.items()]

"""The report's figures, as SVG."""

import io
import statistics
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rankcaffe.report.study import Comparison, Measure, Row
from rankcaffe.runs.plan import describe

_STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "text.parse_math": False,
    "svg.hashsalt": "rankcaffe",
}
# Okabe and Ito's palette, which colour-blind readers can tell apart. The baseline is black.
_COLOURS = ("#000000", "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#999999")
_DASHES = ("-", "--", ":", "-.")
_WIDTH = 9.5
_SWEPT = ("select_num", "p_a", "drop_rate")


@dataclass(frozen=True)
class Plot:
    caption: str
    svg: bytes


def plots(comparison: Comparison) -> list[Plot]:
    if not comparison.runs:
        return []
    with matplotlib.rc_context(_STYLE):
        return [*_overview(comparison), *_curves(comparison), *_sensitivity(comparison)]


def _style(index: int) -> dict[str, Any]:
    turn, colour = divmod(index, len(_COLOURS))
    return {"color": _COLOURS[colour], "linestyle": _DASHES[turn % len(_DASHES)]}


def _figure(panels: int, height: float, sharey: bool = False) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(_WIDTH, height), layout="constrained")
    return figure, list(figure.subplots(1, panels, squeeze=False, sharey=sharey)[0])


def _plot(caption: str, figure: Figure) -> Plot:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return Plot(caption, svg.getvalue())


def _axis(split: str, measure: Measure) -> str:
    return _with_unit(f"{split} {measure.name}", measure.unit)


def _with_unit(label: str, unit: str) -> str:
    return f"{label} ({unit})" if unit else label


def _wrapped(label: str) -> str:
    return textwrap.fill(label, 44, max_lines=2, break_on_hyphens=False)


def _overview(comparison: Comparison) -> Iterator[Plot]:
    rows, measure = comparison.rows, comparison.measure
    figure, (tested, difference, time) = _figure(3, 0.8 + 0.32 * len(rows), sharey=True)
    for at, row in enumerate(rows):
        colour = _style(at)["color"]
        seeds = [measure.factor * value for value in row.by_seed(measure.of("test")).values()]
        tested.plot(seeds, [at] * len(seeds), "|", color=colour, markersize=11, alpha=0.6)
        for axes, value in ((tested, row.test), (difference, row.difference)):
            if value:
                ends = [measure.factor * end for end in value.interval or ()]
                axes.plot(ends, [at] * len(ends), color=colour)
                axes.plot(measure.factor * value.mean, at, "o", color=colour, markersize=5)
        if seconds := row.over_seeds("seconds_per_epoch"):
            time.barh(at, seconds.mean, height=0.6, color=colour)
    tested.set_yticks(range(len(rows)), [_wrapped(row.label) for row in rows])
    tested.set(xlabel=_axis("test", measure), ylim=(len(rows) - 0.5, -0.5))
    difference.axvline(0, color=_COLOURS[0], linewidth=0.8)
    difference.set_xlabel(_with_unit("difference from baseline", measure.unit_of_difference))
    time.set_xlabel("time per epoch (s)")
    yield _plot("Means with 95% intervals. Ticks are single seeds.", figure)


def _curves(comparison: Comparison) -> Iterator[Plot]:
    measure = comparison.measure
    has_validation = any(row.curve(measure.of("validation")) for row in comparison.rows)
    split = "validation" if has_validation else "test"
    panels = [
        (measure.of(split), _axis(split, measure), measure.factor),
        ("train_loss", "training loss", 1),
    ]
    caption = "Learning curves: the mean over seeds, and their range."
    if any(max(rates) for row in comparison.rows for rates in row.curve("dropout_rate").values()):
        panels.append(("dropout_rate", "dropout rate", 1))
        caption += " The dropout schedule is the rate that was applied, averaged over each epoch."
    figure, all_axes = _figure(len(panels), 3 + 0.2 * ((len(comparison.rows) + 2) // 3))
    for axes, (column, label, factor) in zip(all_axes, panels, strict=True):
        for at, row in enumerate(comparison.rows):
            _draw_curve(axes, row, column, factor, _style(at))
        axes.set(xlabel="epoch", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    figure.legend(*all_axes[1].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    yield _plot(caption, figure)


def _draw_curve(axes: Axes, row: Row, column: str, factor: int, style: dict[str, Any]) -> None:
    if curve := row.curve(column):
        low, mean, high = (
            [factor * summarise(seeds) for seeds in curve.values()]
            for summarise in (min, statistics.fmean, max)
        )
        marker = "." if len(curve) <= 10 else ""
        axes.plot(
            list(curve), mean, marker=marker, linewidth=1.3, label=_wrapped(row.label), **style
        )
        axes.fill_between(list(curve), low, high, color=style["color"], alpha=0.12, linewidth=0)


def _sensitivity(comparison: Comparison) -> Iterator[Plot]:
    swept = {name: lines for name in _SWEPT if (lines := _lines_along(name, comparison))}
    if not swept:
        return
    figure, all_axes = _figure(len(swept), 3.2, sharey=True)
    measure = comparison.measure
    baseline = comparison.rows[0].over_seeds(measure.of("validation"))
    for axes, (name, lines) in zip(all_axes, swept.items(), strict=True):
        if baseline:
            axes.axhline(
                measure.factor * baseline.mean, linewidth=0.8, label="baseline", **_style(0)
            )
        for at, (label, points) in enumerate(lines.items(), 1):
            values, means, spreads = zip(*sorted(points), strict=True)
            axes.errorbar(values, means, spreads, marker="o", capsize=3, label=label, **_style(at))
        axes.set_xticks(sorted({point[0] for points in lines.values() for point in points}))
        axes.set_xlabel(name)
        axes.legend()
    all_axes[0].set_ylabel(_axis("validation", measure))
    caption = f"Validation {measure.name} against each swept value, ± one standard deviation."
    yield _plot(caption, figure)


def _lines_along(name: str, comparison: Comparison) -> dict[str, list[tuple[float, float, float]]]:
    """Join the rows that differ in this option alone."""
    lines, measure = defaultdict(list), comparison.measure
    for row in comparison.rows:
        if name in row.options and (value := row.over_seeds(measure.of("validation"))):
            others = [
                each for each in row.options if each != name and each not in comparison.shared
            ]
            point = (
                row.options[name],
                measure.factor * value.mean,
                measure.factor * (value.deviation or 0),
            )
            lines[_wrapped(describe(row.options, others) or comparison.title)].append(point)
    return {label: points for label, points in lines.items() if len(points) > 1}

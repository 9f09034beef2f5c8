"""The report's figures, as SVG and PDF."""

import io
import math
import statistics
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from rankcaffe.report.study import ACCURACY, LOSS, Comparison, Measure
from rankcaffe.runs.labels import describe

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
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
}
# With no date, the same results give the same bytes.
_METADATA = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}}
# Okabe and Ito's palette, which colour-blind readers can tell apart. The baseline is black.
_COLOURS = ("#000000", "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#999999")
_DASHES = ("-", "--", ":", "-.")
_WIDTH = 9.5
_SWEPT = ("select_num", "p_a", "drop_rate")
# The first epochs of a long run would squeeze all that follows into a line.
_LONG_RUN = 20
_EARLY_SHARE = 0.1

_Curve = dict[float, list[float]]


@dataclass(frozen=True)
class Plot:
    name: str
    caption: str
    files: dict[str, bytes]  # By format.


@dataclass(frozen=True)
class _Panel:
    label: str
    curves: list[_Curve]  # One for each row.
    factor: int = 1


def plots(comparison: Comparison) -> list[Plot]:
    if not comparison.finished:
        return []
    with matplotlib.rc_context(_STYLE):
        return [*_overview(comparison), *_curves(comparison), *_sensitivity(comparison)]


def _style(index: int) -> dict[str, Any]:
    turn, colour = divmod(index, len(_COLOURS))
    return {"color": _COLOURS[colour], "linestyle": _DASHES[turn % len(_DASHES)]}


def _figure(panels: int, height: float, sharey: bool = False) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(_WIDTH, height), layout="constrained")
    return figure, list(figure.subplots(1, panels, squeeze=False, sharey=sharey)[0])


def _plot(name: str, caption: str, figure: Figure) -> Plot:
    files = {}
    for kind, metadata in _METADATA.items():
        content = io.BytesIO()
        figure.savefig(content, format=kind, metadata=metadata)
        files[kind] = content.getvalue()
        figure.set_layout_engine("none")  # Laying it out is most of the work.
    return Plot(name, caption, files)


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
    yield _plot("overview", "Means with 95% intervals. Ticks are single seeds.", figure)


def _curves(comparison: Comparison) -> Iterator[Plot]:
    rows, measure = comparison.rows, comparison.measure
    has_validation = any(row.curve(measure.of("validation")) for row in rows)
    split = "validation" if has_validation else "test"

    def panel(label: str, column: str, less: str | None = None, factor: int = 1) -> _Panel:
        return _Panel(label, [row.curve(column, less) for row in rows], factor)

    gap = panel(f"gap: {split} less training loss", LOSS.of(split), less="train_loss")
    panels = [
        panel(_axis(split, ACCURACY), ACCURACY.of(split), factor=ACCURACY.factor),
        panel(_axis(split, LOSS), LOSS.of(split)),
        panel("training loss", "train_loss"),
        gap,
    ]
    panels = [each for each in panels if any(each.curves)]
    if not panels:
        return
    caption = "Learning curves: the mean over seeds, and their range."
    if any(gap.curves):
        caption += (
            " A gap that grows is overfitting. The training loss is the mean over an epoch's steps,"
            " with dropout, sampling and augmentation on, so the gap can be negative."
        )
    figure = Figure(layout="constrained")
    rates = panel("dropout rate", "dropout_rate")
    shown = [*panels, rates] if any(map(_changes, rates.curves)) else panels
    columns = 2 if len(shown) == 4 else min(len(shown), 3)
    lines = math.ceil(len(shown) / columns)
    figure.set_size_inches(_WIDTH, 2.7 * lines + 0.3 + 0.2 * math.ceil(len(rows) / 2))
    is_cut = False
    for at, each in enumerate(shown, 1):
        axes = figure.add_subplot(lines, columns, at)
        _draw_panel(axes, each)
        is_cut |= each is not rates and _zoom_past_start(axes, each)
    if is_cut:
        caption += " The axes are scaled to what follows the first tenth of the run."
    if len(shown) > len(panels):
        caption += " The dropout rate is the one that was applied, averaged over each epoch."
    drawn = [(at, row) for at, row in enumerate(rows) if any(each.curves[at] for each in shown)]
    keys = [Line2D([], [], label=_wrapped(row.label), **_style(at)) for at, row in drawn]
    figure.legend(handles=keys, loc="outside lower center", ncols=2)
    yield _plot("curves", caption, figure)


def _changes(curve: _Curve) -> bool:
    return len({value for seeds in curve.values() for value in seeds}) > 1


def _draw_panel(axes: Axes, panel: _Panel) -> None:
    for at, curve in enumerate(panel.curves):
        low, mean, high = (
            [panel.factor * summarise(seeds) for seeds in curve.values()]
            for summarise in (min, statistics.fmean, max)
        )
        style, marker = _style(at), "." if len(curve) <= 10 else ""
        axes.plot(list(curve), mean, marker=marker, linewidth=1.3, **style)
        axes.fill_between(list(curve), low, high, color=style["color"], alpha=0.12, linewidth=0)
    axes.set(xlabel="epoch", ylabel=panel.label)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))


def _zoom_past_start(axes: Axes, panel: _Panel) -> bool:
    """Return whether it did."""
    if max(map(len, panel.curves)) < _LONG_RUN:
        return False
    later = [
        panel.factor * value
        for curve in panel.curves
        for seeds in list(curve.values())[int(_EARLY_SHARE * len(curve)) :]
        for value in seeds
    ]
    margin = 0.05 * (max(later) - min(later))
    if not 0 < margin < math.inf:
        return False
    axes.set_ylim(min(later) - margin, max(later) + margin)
    return True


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
    yield _plot("sensitivity", caption, figure)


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

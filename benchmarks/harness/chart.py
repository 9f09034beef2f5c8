"""The chart of the headline ratios."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure


def draw_chart(path: Path, speedups: Mapping[str, float]) -> None:
    figure = Figure(figsize=(9, 1 + 0.36 * len(speedups)), layout="constrained")
    axes = figure.subplots()
    axes.barh(list(speedups), [each - 1 for each in speedups.values()], left=1, color="#3b7dbd")
    for row, speedup in enumerate(speedups.values()):
        axes.text(1.04 * speedup, row, f"{speedup:.1f}x", va="center")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("speed over the fastest PyTorch form")
    axes.margins(x=0.12)
    axes.invert_yaxis()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "rankcaffe"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})

"""Write the report's files."""

import re
from collections.abc import Sequence
from pathlib import Path

from rankcaffe.files import write_atomically
from rankcaffe.options import PathLike
from rankcaffe.pages import render
from rankcaffe.report import spreadsheets, wording
from rankcaffe.report.plots import plots
from rankcaffe.report.study import Comparison, compare
from rankcaffe.runs.plan import Plan
from rankcaffe.terminal import note


def write_report(folder: PathLike, out: PathLike | None = None) -> Path:
    """Report on a sweep or a folder of runs, finished or not, and return the page's path.

    Writes report.html, report.md, report.csv and trials.csv into `out`, by default `folder`.
    """
    (plan, causes), target = Plan.open(Path(folder)), Path(out or folder)
    groups = plan.groups()
    comparisons = [compare(group, Path(folder)) for group in groups]
    for group in groups:
        causes |= {
            name: f"it repeats {first}, seed and all" for name, first in group.repeats.items()
        }
    left_out = [f"{name}: {cause}" for name, cause in causes.items()]
    for line in left_out:
        note(f"left out {line}")
    files = {
        "report.html": _page(plan.title, comparisons, left_out),
        "report.md": _markdown(plan.title, comparisons, left_out),
        "report.csv": spreadsheets.summary(comparisons),
        "trials.csv": spreadsheets.trials(comparisons, causes),
    }
    target.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        write_atomically(target / name, content)
    return target / "report.html"


def _page(title: str, comparisons: Sequence[Comparison], left_out: Sequence[str]) -> str:
    return render(
        "report/page.html",
        title=title,
        comparisons=comparisons,
        left_out=left_out,
        wording=wording,
        plots=plots,
    )


def _markdown(title: str, comparisons: Sequence[Comparison], left_out: Sequence[str]) -> str:
    blocks = [f"# {_literal(title)}"]
    for comparison in comparisons:
        headings = wording.headings(comparison)
        rows = [headings, ("---", *["--:"] * (len(headings) - 1))]
        for line in wording.table(comparison):
            label, *figures = map(_literal, line.cells)
            rows.append((f"**{label}**" if line.is_chosen else label, *figures))
        blocks += [
            f"## {_literal(comparison.title)}",
            _literal(wording.verdict(comparison)),
            "\n".join(f"| {' | '.join(row)} |" for row in rows),
            _literal(wording.setting(comparison)),
            "\n".join(f"- {_literal(problem)}" for problem in wording.problems(comparison)),
        ]
    if left_out:
        blocks += ["## Runs left out", "\n".join(f"- {_literal(line)}" for line in left_out)]
    return "\n\n".join(filter(None, [*blocks, "## Method", wording.METHOD])) + "\n"


def _literal(text: str) -> str:
    """Escape Markdown. An underscore inside a word is not markup."""
    return re.sub(r"[\\`*\[\]<>|&$~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(text.split()))

"""Write the report's files."""

import re
from pathlib import Path

from rankcaffe.files import write_atomically
from rankcaffe.options import PathLike
from rankcaffe.pages import render
from rankcaffe.report import latex, markdown, spreadsheets, trial_table, wording
from rankcaffe.report.gathering import gather
from rankcaffe.report.plots import Plot, plots
from rankcaffe.report.study import Study
from rankcaffe.terminal import note

_FIGURES = "figures"
_LONGEST_STEM = 60


def write_report(folder: PathLike, out: PathLike | None = None) -> Path:
    """Report on a sweep or a folder of runs, finished or not, and return the page's path.

    An earlier report's trials.csv can stand for its folder. Writes report.html, report.md,
    report.tex, report.csv, trials.csv, curves.csv and figures/ into `out`, by default `folder`.
    """
    source = Path(folder)
    study = trial_table.read(source) if source.is_file() else gather(source)
    target = Path(out or (source.parent if source.is_file() else source))
    for line in wording.left_out(study):
        note(f"left out {line}")
    drawn = [plots(comparison) for comparison in study.comparisons]
    files: dict[str, str | bytes] = {
        "report.html": _page(study, drawn),
        "report.md": markdown.document(study),
        "report.tex": latex.document(study),
        "report.csv": spreadsheets.summary(study.comparisons),
        **trial_table.files(study),
        **_figure_files(study, drawn),
    }
    for name, content in files.items():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(target / name, content)
    return target / "report.html"


def _page(study: Study, drawn: list[list[Plot]]) -> str:
    return render(
        "report/page.html",
        title=study.title,
        comparisons=study.comparisons,
        left_out=wording.left_out(study),
        wording=wording,
        plots=drawn,
    )


def _figure_files(study: Study, drawn: list[list[Plot]]) -> dict[str, bytes]:
    """The number keeps apart the tables whose titles differ only in what a name cannot hold."""
    files: dict[str, bytes] = {}
    for at, (comparison, group) in enumerate(zip(study.comparisons, drawn, strict=True), 1):
        words = re.findall("[a-z0-9]+", comparison.title.lower()[:_LONGEST_STEM])
        for plot in group:
            stem = "-".join([str(at), *words, plot.name])
            files |= {f"{_FIGURES}/{stem}.{kind}": each for kind, each in plot.files.items()}
    return files

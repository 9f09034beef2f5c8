"""`scripts/results`: keeps finished sweeps' tables in results/, and shows them in the manual."""

import sys
import textwrap
from pathlib import Path

from rankcaffe.errors import RankcaffeError
from rankcaffe.report import markdown, trial_table
from rankcaffe.report.gathering import gather
from rankcaffe.report.plots import plots
from rankcaffe.report.study import Study
from rankcaffe.runs.labels import PATH_OPTIONS

PAGE = Path("docs/results.md")
KEPT = Path("results")
MARK = "<!-- scripts/results writes the rest of this page -->\n"
_LINE = 130


def keep(folder: Path) -> None:
    """Paths are left out, since they mean nothing on another machine."""
    if not Path("sweeps", f"{folder.name}.toml").exists():
        raise RankcaffeError(f"{folder} must have the name of the file in sweeps/ that made it")
    study = gather(folder)
    if not all(comparison.finished for comparison in study.comparisons):
        raise RankcaffeError(f"{folder} has no finished trial to show")
    for row in (row for comparison in study.comparisons for row in comparison.rows):
        row.options = {name: x for name, x in row.options.items() if name not in PATH_OPTIONS}
    (KEPT / folder.name).mkdir(parents=True, exist_ok=True)
    for name, text in trial_table.files(study).items():
        (KEPT / folder.name / name).write_text(text.replace("\r\n", "\n"))


def kept_studies() -> dict[str, Study]:
    tables = sorted(KEPT.glob(f"*/{trial_table.TRIALS}"), key=lambda path: path.parent.name)
    return {table.parent.name: trial_table.read(table) for table in tables}


def page(studies: dict[str, Study]) -> str:
    introduction, mark, _ = PAGE.read_text().partition(MARK)
    if not mark:
        raise RankcaffeError(f"{PAGE} lacks the line {MARK}")
    return introduction + mark + "".join(_section(*each) for each in studies.items())


def _section(name: str, study: Study) -> str:
    blocks = [
        f"## {markdown.literal(study.title)}",
        f"```sh\nrankcaffe sweep sweeps/{name}.toml --out runs/{name}\n```",
    ]
    for at, comparison in enumerate(study.comparisons, 1):
        blocks += markdown.section(comparison, with_time=False).split("\n\n")
        blocks.append(f"![Learning curves](../{_figure(name, at)})")
    is_prose = [block[0].isalpha() for block in blocks]
    return "".join(
        f"\n{textwrap.fill(block, _LINE, break_on_hyphens=False) if wraps else block}\n"
        for block, wraps in zip(blocks, is_prose, strict=True)
    )


def _figure(name: str, number: int) -> Path:
    return KEPT / name / f"curves-{number}.svg"


def write(folders: list[Path]) -> None:
    for folder in folders:
        keep(folder)
    studies = kept_studies()
    PAGE.write_text(page(studies))
    for name, study in studies.items():
        for at, comparison in enumerate(study.comparisons, 1):
            (curves,) = (plot for plot in plots(comparison) if plot.name == "curves")
            _figure(name, at).write_bytes(curves.files["svg"])


if __name__ == "__main__":
    try:
        write(list(map(Path, sys.argv[1:])))
    except RankcaffeError as error:
        sys.exit(f"error: {error}")

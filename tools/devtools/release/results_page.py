"""Keep sweeps' trials in results/, and show all that is kept there in docs/results.md."""

import argparse
import sys
import textwrap
from pathlib import Path

from devtools.release import kept_studies
from rankcaffe.errors import RankcaffeError
from rankcaffe.report import markdown
from rankcaffe.report.plots import plots
from rankcaffe.report.study import Study

PAGE = Path("docs/results.md")
MARK = "<!-- scripts/results writes the rest of this page -->\n"
_LINE = 130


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
        blocks += markdown.section(comparison, brief=True).split("\n\n")
        blocks.append(f"![Learning curves](../{_figure(name, at)})")
    is_prose = [block[0].isalpha() for block in blocks]
    return "".join(
        f"\n{textwrap.fill(block, _LINE, break_on_hyphens=False) if wraps else block}\n"
        for block, wraps in zip(blocks, is_prose, strict=True)
    )


def _figure(name: str, number: int) -> Path:
    return kept_studies.KEPT / name / f"curves-{number}.svg"


def write(folders: list[Path]) -> None:
    for folder in folders:
        kept_studies.keep(folder)
    studies = kept_studies.read_all()
    PAGE.write_text(page(studies))
    for name, study in studies.items():
        for at, comparison in enumerate(study.comparisons, 1):
            (curves,) = (plot for plot in plots(comparison) if plot.name == "curves")
            _figure(name, at).write_bytes(curves.files["svg"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/results", description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="each named as its file in sweeps/")
    parser.add_argument("--train", action="store_true", help="first run the trials not yet kept")
    parser.add_argument("--jobs", type=int, help="trials at a time")
    parser.add_argument("--device", default="auto", help="as in rankcaffe sweep")
    options = parser.parse_args()
    try:
        for folder in options.folders if options.train else ():
            kept_studies.train(folder, options.jobs, options.device)
        write(options.folders)
    except RankcaffeError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()

"""The report's tables as Markdown."""

import re

from rankcaffe.report import wording
from rankcaffe.report.study import Comparison, Study


def document(study: Study) -> str:
    blocks = [f"# {literal(study.title)}"]
    for comparison in study.comparisons:
        blocks += [f"## {literal(comparison.title)}", section(comparison)]
    if left_out := wording.left_out(study):
        blocks += ["## Runs left out", _bullets(left_out)]
    return "\n\n".join([*blocks, "## Method", wording.METHOD]) + "\n"


def section(comparison: Comparison, *, brief: bool = False) -> str:
    """A brief one leaves out the times, and does not list the trials that are still to run."""
    table = wording.table(comparison, with_time=not brief)
    rows = [table.headings, ("---", *["--:"] * (len(table.headings) - 1))]
    for line in table.lines:
        label, *figures = map(literal, line.cells)
        rows.append((f"**{label}**" if line.is_chosen else label, *figures))
    blocks = [
        literal(wording.verdict(comparison)),
        "\n".join(f"| {' | '.join(row)} |" for row in rows),
        literal(wording.setting(comparison)),
        _bullets(wording.problems(comparison, with_unfinished=not brief)),
    ]
    return "\n\n".join(filter(None, blocks))


def _bullets(lines: list[str]) -> str:
    return "\n".join(f"- {literal(line)}" for line in lines)


def literal(text: str) -> str:
    """Escape Markdown. An underscore inside a word is not markup."""
    return re.sub(r"[\\`*\[\]<>|&$~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(text.split()))

"""The report's tables as LaTeX, to `\\input` into a paper."""

import re

from rankcaffe.report import wording
from rankcaffe.report.study import Comparison, Study

_PREAMBLE = r"% Needs \usepackage{booktabs,graphicx}."
_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "#$%&_{}"},
        # At the start of a row, these would belong to the command before them.
        **{character: f"{{{character}}}" for character in "[*"},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "–": r"\textendash{}",
        **dict.fromkeys(map(chr, (*range(32), 127)), " "),
    }
)


def document(study: Study) -> str:
    return "\n\n".join([_PREAMBLE, *map(_table, study.comparisons)]) + "\n"


def _table(comparison: Comparison) -> str:
    table = wording.table(comparison)
    rows = []
    for line in table.lines:
        label = _literal(line.cells[0])
        figures = (_literal(cell).replace("-", "$-$") for cell in line.cells[1:])
        rows.append(_row(rf"\textbf{{{label}}}" if line.is_chosen else label, *figures))
    caption = f"{comparison.title}. {wording.verdict(comparison)} {wording.setting(comparison)}"
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_literal(caption)}}}",
            r"\resizebox{\linewidth}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * (len(table.headings) - 1)}}}",
            r"\toprule",
            _row(*map(_literal, table.headings)),
            r"\midrule",
            *rows,
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
    )


def _row(*cells: str) -> str:
    return " & ".join(cells) + r" \\"


def _literal(text: str) -> str:
    """Two hyphens would become a dash."""
    return re.sub("-(?=-)", "-{}", text.strip().translate(_ESCAPES))

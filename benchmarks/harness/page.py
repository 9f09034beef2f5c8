"""Fills the marked blocks of the performance page from saved results."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.harness.case import OURS, Case
from benchmarks.harness.chart import draw_chart
from benchmarks.harness.results import Result, Store, milliseconds
from benchmarks.harness.suites import Suite

_BLOCK = re.compile(r"(<!-- bench:(\w+) -->\n)(.*?)(<!-- /bench -->)", re.DOTALL)
_HEADER = "| case | ours, ms | against | its ms | result |\n|---|--:|---|--:|---|\n"


def _rows(case: Case, result: Result) -> Iterator[list[str]]:
    for ratio in result.ratios:
        yield [
            case.name if ratio.ours == OURS else f"{case.name}: {ratio.ours}",
            milliseconds(result.seconds[ratio.ours]),
            ratio.peer,
            milliseconds(result.seconds[ratio.peer]),
            f"{ratio.describe()[0]} ({ratio.spread})",
        ]
    for limit in result.limits:
        yield [f"{case.name}: {limit.name}", "", "", "", f"{limit.value:.3g} {limit.unit}"]
    if not result.ratios and OURS in result.seconds:
        yield [case.name, milliseconds(result.seconds[OURS]), "", "", ""]


def _table(suite: Suite, results: Sequence[Result]) -> str:
    lines, previous = [], ["", ""]
    for case, result in zip(suite.cases, results, strict=True):
        for row in _rows(case, result):
            shown = ["", "", *row[2:]] if row[:2] == previous else row
            previous = row[:2]
            lines.append(f"| {' | '.join(shown)} |\n")
    machines = "".join(sorted({f"- {result.machine}\n" for result in results}))
    return f"## {suite.title}\n\n{machines}\n{_HEADER}{''.join(lines)}"


def write_page(page: Path, suites: Sequence[Suite], store: Store) -> None:
    """Rewrite each block, and the chart, if all its results are saved."""
    blocks = {}
    headlines: dict[str, Result | None] = {}
    for suite in suites:
        results = [store.load(suite.name, case) for case in suite.cases]
        if all(results):
            blocks[suite.name] = _table(suite, list(filter(None, results)))
        pairs = zip(suite.cases, results, strict=True)
        headlines |= {case.name: result for case, result in pairs if case.headline}
    if not blocks:
        raise SystemExit("No suite has all its results saved: run scripts/bench first.")
    text = page.read_text()
    if missing := blocks.keys() - {match[2] for match in _BLOCK.finditer(text)}:
        raise SystemExit(f"{page} has no <!-- bench:NAME --> block for {sorted(missing)}.")
    page.write_text(_BLOCK.sub(lambda m: m[1] + blocks.get(m[2], m[3]) + m[4], text))
    bars = {name: result.ratios[0].speedup for name, result in headlines.items() if result}
    if bars and len(bars) == len(headlines):
        draw_chart(page.with_suffix(".svg"), bars)

"""caffe-parse-log: a solver's log as two tables, LOG.train and LOG.test."""

import argparse
import csv
import gzip
import math
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

Row = dict[str, float]

# Job schedulers and progress bars put text before glog's prefix. Older glogs write no year.
_LINE = re.compile(r"I(\d{4})?(\d\d)(\d\d) (\d\d):(\d\d):(\d\d)\.(\d{6}) +\w+ [\w.-]+:\d+\] +(.*)")
_NUMBER = r"[-+]?(?:nan|inf|\d+(?:\.\d*)?(?:e[-+]?\d+)?)"
_START = re.compile(r"Solving |Solver scaffolding done")
_STEP = re.compile(r"Iteration (\d+)(?: \(.*\))?, loss = ")
_TEST = re.compile(r"Iteration (\d+), Testing net \(#(\d+)\)")
_RATE = re.compile(rf"Iteration (\d+), lr = ({_NUMBER})")
_OUTPUT = re.compile(rf"(Train|Test) net output #\d+: (.+?) = ({_NUMBER})")
_FORMULA_STARTS = ("=", "+", "-", "@")


@dataclass
class _Report:
    """What the solver said of one training step, or of one test of one net."""

    iteration: int
    rate: float
    test_net: int = 0
    seconds: float = 0
    outputs: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))


def parse_log(path: str | Path) -> tuple[list[Row], list[Row]]:
    """Return the rows of the training steps and of the tests."""
    opener = gzip.open if Path(path).suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig", errors="replace") as lines:
        return parse_lines(lines)


def parse_lines(lines: Iterable[str]) -> tuple[list[Row], list[Row]]:
    reports: dict[str, list[_Report]] = {"Train": [], "Test": []}
    awaiting_rate: list[_Report] = []  # An iteration's rate is logged after its outputs.
    start, rate = None, math.nan
    for time, message in _messages(lines):
        if start is None or (_START.match(message) and not any(reports.values())):
            start = time
        if match := _STEP.match(message) or _TEST.match(message):
            is_test = match.re is _TEST
            awaiting_rate.append(_Report(int(match[1]), rate, int(match[2]) if is_test else 0))
            reports["Test" if is_test else "Train"].append(awaiting_rate[-1])
        elif match := _RATE.match(message):
            rate = float(match[2])
            for report in awaiting_rate:
                if report.iteration == int(match[1]) or math.isnan(report.rate):
                    report.rate = rate
            awaiting_rate.clear()
        elif (match := _OUTPUT.match(message)) and reports[match[1]]:
            report = reports[match[1]][-1]
            if not report.outputs:
                report.seconds = (time - start).total_seconds()
            report.outputs[match[2]].append(float(match[3]))
    return _rows(reports["Train"]), _rows(reports["Test"])


def _messages(lines: Iterable[str]) -> Iterator[tuple[datetime, str]]:
    """Yield the solver's reports. Without years, only the times' differences are right."""
    known = (_START, _STEP, _TEST, _RATE, _OUTPUT)
    logged = filter(None, map(_LINE.search, lines))
    matches = [match for match in logged if any(pattern.match(match[8]) for pattern in known)]
    years_passed, last_month, leap_year = [0], 0, None
    for match in matches:
        years_passed.append(years_passed[-1] + (int(match[2]) < last_month - 6))
        last_month = int(match[2])
        if match.group(2, 3) == ("02", "29"):
            leap_year = years_passed[-1]
    first_year = 2001 if leap_year is None else 2000 - leap_year
    for match, passed in zip(matches, years_passed[1:], strict=True):
        month, day, hour, minute, second, microsecond = map(int, match.groups()[1:-1])
        year = int(match[1] or first_year + passed)
        try:
            yield datetime(year, month, day, hour, minute, second, microsecond), match[8]
        except ValueError:
            continue


def _rows(reports: list[_Report]) -> list[Row]:
    several_nets = any(report.test_net for report in reports)
    rows = []
    for report in (report for report in reports if report.outputs):
        row = {"NumIters": float(report.iteration), "Seconds": report.seconds}
        row["LearningRate"] = report.rate
        if several_nets:
            row["TestNet"] = report.test_net
        for name, values in report.outputs.items():
            if len(values) == 1 and name not in row:
                row[name] = values[0]
            else:
                row |= {f"{name}[{index}]": value for index, value in enumerate(values)}
        rows.append(row)
    return rows


def _write_csv(path: Path, rows: list[Row], delimiter: str) -> None:
    names = list(dict.fromkeys(name for row in rows for name in row))
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, names, delimiter=delimiter)
        writer.writerow({name: "'" * name.startswith(_FORMULA_STARTS) + name for name in names})
        writer.writerows(rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        "caffe-parse-log", description="Turn a training log into two CSV files."
    )
    parser.add_argument("logfile_path", type=Path, help="the log of `caffe train` or of pycaffe")
    parser.add_argument("output_dir", type=Path, help="where to write LOG.train and LOG.test")
    parser.add_argument("--verbose", action="store_true", help="name the files written")
    parser.add_argument("--delimiter", default=",", help="between columns (default: ,)")
    options = parser.parse_args()
    delimiter = options.delimiter.replace(r"\t", "\t")
    if len(delimiter) != 1:
        parser.error("--delimiter must be one character")
    tables = parse_log(options.logfile_path)
    if not any(tables):
        sys.exit(
            f"{options.logfile_path} holds no outputs of a solver. Caffe logs them to standard "
            "error, if the solver sets display or test_interval and GLOG_minloglevel is 0."
        )
    options.output_dir.mkdir(parents=True, exist_ok=True)
    for ending, rows in zip((".train", ".test"), tables, strict=True):
        path = options.output_dir / (options.logfile_path.name + ending)
        if rows:
            _write_csv(path, rows, delimiter)
        if options.verbose:
            print(f"Wrote {path}" if rows else f"Not writing {path}; no lines to write")


if __name__ == "__main__":
    main()

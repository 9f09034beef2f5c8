"""trials.csv and curves.csv, from which a report can be made again without the runs."""

import base64
import csv
import math
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np

from rankcaffe.errors import RankcaffeError
from rankcaffe.options import SPLITS, DataSpec, Recipe, Values, options_of
from rankcaffe.report.study import FIGURES, Outcome, Row, Study, compare
from rankcaffe.spreadsheet import from_csv, to_csv

TRIALS = "trials.csv"
CURVES = "curves.csv"
_LEFT_OUT = "left out"
_KINDS = {
    name: option.kind
    for name, option in (options_of(DataSpec) | options_of(Recipe)).items()
    if name != "seed"
}

_Record = dict[str, str]


def files(study: Study) -> dict[str, str]:
    trials = [
        (comparison, row, each)
        for comparison in study.comparisons
        for row in comparison.rows
        for each in row.outcomes
    ]
    records: list[Values] = [
        {"group": comparison.title, "configuration": row.label}
        | {name: getattr(each, name) for name in ("seed", "status", "cause", "folder")}
        | {figure: each.figures.get(figure) for figure in FIGURES}
        | row.options
        for comparison, row, each in trials
    ]
    # These come after every option, so that the long cells are the last.
    options = dict.fromkeys(name for record in records for name in record)
    records = [
        options | record | {"study": study.title} | _details(each)
        for record, (_, _, each) in zip(records, trials, strict=True)
    ]
    records += [
        {"status": _LEFT_OUT, "cause": why, "folder": at} for at, why in study.left_out.items()
    ]
    epochs = [{"folder": each.folder} | epoch for _, _, each in trials for epoch in each.epochs]
    return {TRIALS: to_csv(records), CURVES: to_csv(epochs)}


def _details(outcome: Outcome) -> Values:
    details: Values = {"machine": outcome.machine}
    details |= {f"{split}_samples": outcome.counts.get(split) for split in SPLITS}
    if outcome.parts is None:
        return details
    if outcome.batch_sizes is None:
        packed = zlib.compress(outcome.parts.astype(np.uint8).tobytes(), 9)
        return details | {"test_hits": base64.b64encode(packed).decode()}
    return details | {
        "test_batch_sizes": " ".join(str(int(size)) for size in outcome.batch_sizes),
        "test_batch_values": " ".join(map(repr, outcome.parts.tolist())),
    }


def read(path: Path) -> Study:
    """`path` is a trials.csv. Without a curves.csv beside it, the study has no curves."""
    try:
        curves = path.with_name(CURVES)
        return _study(_records(path), _records(curves) if curves.exists() else [])
    except KeyError as error:
        raise RankcaffeError(f"{path} is no table of trials: a row has no {error}") from error
    except (ValueError, csv.Error, zlib.error) as error:
        raise RankcaffeError(f"{path} or the {CURVES} beside it is damaged: {error}") from error


def _records(path: Path) -> list[_Record]:
    return from_csv(path.read_bytes().decode("utf-8-sig"))


def _study(records: list[_Record], curves: list[_Record]) -> Study:
    epochs = defaultdict(list)
    for record in curves:
        folder, epoch = record.pop("folder"), {"epoch": _number(record["epoch"])}
        epochs[folder].append(epoch | {name: float(cell) for name, cell in record.items()})
    groups: dict[str, dict[str, Row]] = defaultdict(dict)
    trials = [record for record in records if record["status"] != _LEFT_OUT]
    if not trials:
        raise ValueError("it holds no trial")
    for record in trials:
        label = record["configuration"]
        row = groups[record["group"]].setdefault(label, Row(label, _options(record), []))
        row.outcomes.append(_outcome(record, epochs[record["folder"]]))
    return Study(
        trials[0]["study"],
        [compare(title, list(rows.values())) for title, rows in groups.items()],
        {each["folder"]: each["cause"] for each in records if each["status"] == _LEFT_OUT},
    )


def _options(record: _Record) -> Values:
    parse = {bool: lambda cell: cell.lower() == "true", int: int, float: float}
    return {
        name: parse.get(kind, str)(record[name]) for name, kind in _KINDS.items() if name in record
    }


def _outcome(record: _Record, epochs: list[dict[str, float]]) -> Outcome:
    outcome = Outcome(
        record["folder"],
        int(record["seed"]),
        record["status"],
        record.get("cause", ""),
        {name: _number(record[name]) for name in FIGURES if name in record},
        record.get("machine", ""),
        {split: int(cell) for split in SPLITS if (cell := record.get(f"{split}_samples"))},
        epochs,
    )
    if "test_hits" in record:
        packed = base64.b64decode(record["test_hits"], validate=True)
        outcome.parts = np.frombuffer(zlib.decompress(packed), np.uint8).astype(np.float64)
    elif "test_batch_sizes" in record:
        outcome.batch_sizes, outcome.parts = (
            np.array([_number(cell) for cell in record.get(name, "").split()])
            for name in ("test_batch_sizes", "test_batch_values")
        )
        if len(outcome.parts) not in (0, len(outcome.batch_sizes)) or min(outcome.batch_sizes) < 1:
            raise ValueError(f"the batches of {outcome.folder} do not match their values")
    return outcome


def _number(cell: str) -> float:
    if not math.isfinite(value := float(cell)):
        raise ValueError(f"{cell} is not finite")
    return value

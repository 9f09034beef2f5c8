"""What the commands print."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rankcaffe import Dataset, Evaluation, Prediction, Result

_MOST_MATRIX_COLUMNS = 20


def as_json(value: object) -> None:
    print(json.dumps(value, default=vars, ensure_ascii=False))


def environment(values: Mapping[str, object]) -> None:
    for name, value in values.items():
        if isinstance(value, dict):
            value = ", ".join(f"{key} {setting}" for key, setting in value.items())
        elif isinstance(value, list):
            value = ", ".join(value)
        print(f"{name:<14}{value}")


def dataset(data: Dataset) -> None:
    counts = ", ".join(f"{count:,} {split}" for split, count in data.counts.items())
    shape = " x ".join(map(str, data.shape))
    print(f"{data.folder}: {counts} images of {shape}, {len(data.classes)} classes")


def result(run: Result) -> None:
    if run.stopped_by:
        print(f"stopped by {run.stopped_by} after epoch {run.epochs:g}")
    if run.kept == "best":
        print(f"kept the weights of epoch {run.best_epoch:g}, the best on the validation split")
    if run.validation_accuracy is not None:
        print(f"validation accuracy {run.validation_accuracy:.2%}")
    elif run.validation_loss is not None:
        print(f"validation loss {run.validation_loss:.4g}")
    if run.validation_balanced_accuracy is not None:
        print(f"validation balanced accuracy {run.validation_balanced_accuracy:.2%}")
    _scores("test", run.test_accuracy, run.test_outputs)
    if run.test_balanced_accuracy is not None:
        print(f"test balanced accuracy {run.test_balanced_accuracy:.2%}")
    for warning in run.warnings:
        print(f"warning: {warning}")
    print(f"saved in {run.folder}")


def _scores(split: str, accuracy: float | None, outputs: dict[str, float]) -> None:
    if accuracy is not None:
        print(f"{split} accuracy {accuracy:.2%}")
    for name, value in outputs.items():
        if accuracy is None or abs(value - accuracy) > 1e-5:
            print(f"{split} {name} {value:.4g}")


def evaluation(scores: Evaluation) -> None:
    print(f"{scores.samples:,} images")
    _scores(scores.split, scores.accuracy, scores.outputs)
    if scores.balanced_accuracy is not None:
        print(f"{scores.split} balanced accuracy {scores.balanced_accuracy:.2%}")
    if not scores.classes:
        return
    name_width = max(map(len, scores.classes))
    width = len(str(max(len(scores.classes), *map(max, scores.confusion)))) + 2
    fits = len(scores.classes) <= _MOST_MATRIX_COLUMNS
    if fits:
        print("\nconfusion matrix (a row for each true class, a column for each predicted)")
        heading = "".join(f"{label:>{width}}" for label in range(len(scores.classes)))
    else:
        print("\nby true class (--json has the whole confusion matrix)")
        heading = "  most often taken for"
    print(f"{'':>{name_width + 4}}  recall{heading}")
    for label, (name, row) in enumerate(zip(scores.classes, scores.confusion, strict=True)):
        recall = f"{row[label] / sum(row):.1%}" if sum(row) else "-"
        if fits:
            cells = "".join(f"{count:>{width}}" for count in row)
        else:
            count, other = max((n, scores.classes[at]) for at, n in enumerate(row) if at != label)
            cells = f"  {other} ({count})" if count else ""
        print(f"{label:>3} {name:<{name_width}}{recall:>8}{cells}")


def predictions(results: list[Prediction], top: int) -> None:
    for each in results:
        cells = [
            f"{name} {probability:.1%}"
            + (f" ± {each.deviations[name]:.1%}" if each.deviations else "")
            for name, probability in list(each.probabilities.items())[:top]
        ]
        if each.mutual_information is not None:
            cells.append(f"mutual information {each.mutual_information:.3f}")
        print(f"{each.image}: {', '.join(cells)}")


def label_counts(results: list[Prediction], table: Path) -> None:
    counts = Counter(each.label for each in results).most_common(_MOST_MATRIX_COLUMNS)
    for label, count in counts:
        print(f"{count:>7,} {label}")
    print(f"{len(results):,} images classified, saved in {table}")


def statuses(by_trial: dict[Path, str]) -> None:
    counts = ", ".join(f"{count} {status}" for status, count in Counter(by_trial.values()).items())
    print(f"{len(by_trial)} trials: {counts}")

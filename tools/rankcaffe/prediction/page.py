"""An evaluation as a page: the confusion matrix, and the most confident mistakes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rankcaffe.pages import render
from rankcaffe.prediction.mistakes import Mistake
from rankcaffe.runs.balance import balanced_accuracy
from rankcaffe.runs.scoring import Scores

_MOST_MATRIX_COLUMNS = 40


@dataclass(frozen=True)
class _ClassFigures:
    name: str
    images: int
    recall: float | None
    precision: float | None
    taken_for: str


def evaluation_page(
    run: str,
    data: str,
    names: Sequence[str],
    scores: Scores,
    mistakes: Sequence[Mistake],
) -> str:
    matrix = scores.confusion()
    hits, images, guesses = matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0)
    errors = matrix - np.diag(hits)
    classes = [
        _ClassFigures(
            name,
            int(images[at]),
            hits[at] / images[at] if images[at] else None,
            hits[at] / guesses[at] if guesses[at] else None,
            f"{names[errors[at].argmax()]} ({errors[at].max()})" if errors[at].any() else "",
        )
        for at, name in enumerate(names)
    ]
    return render(
        "prediction/evaluation.html",
        title=f"Evaluation of {run}",
        data=data,
        confusion=matrix.tolist(),
        classes=classes,
        has_matrix=len(classes) <= _MOST_MATRIX_COLUMNS,
        total=images.sum(),
        wrong=errors.sum(),
        accuracy=scores.accuracy,
        balanced=balanced_accuracy(scores.samples),
        mistakes=mistakes,
    )

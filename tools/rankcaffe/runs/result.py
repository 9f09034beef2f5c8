"""What a finished run reached."""

from dataclasses import dataclass, field
from pathlib import Path

from rankcaffe.files import write_json

RESULT = "result.json"
# In metrics.csv, `train_loss` is the mean over a row's steps, so that split's scores need a name.
COLUMN_PREFIXES = {"train": "train_set", "validation": "validation", "test": "test"}


@dataclass(frozen=True)
class Result:
    """Accuracies are fractions. A figure is None without such a split, or such a layer."""

    folder: Path
    test_accuracy: float | None
    test_samples: int | None
    test_outputs: dict[str, float]
    validation_accuracy: float | None
    train_loss: float
    epochs: float
    iterations: int
    seconds_per_epoch: float
    dropout_rates: dict[str, float]  # Of the last iteration of the kept weights.
    seed: int
    test_loss: float | None = None  # The weighted sum of the net's losses.
    validation_loss: float | None = None
    test_dropout_rates: dict[str, float] = field(default_factory=dict)  # For `sample_at_test`.
    # The mean of the classes' recalls, where the split's classes are uneven.
    test_balanced_accuracy: float | None = None
    validation_balanced_accuracy: float | None = None
    best_epoch: float | None = None  # On the validation split.
    kept: str = "last"  # Or `best`: the weights that the figures are of.
    stopped_by: str | None = None  # `patience` or `callback`.
    warnings: list[str] = field(default_factory=list)

    def __fspath__(self) -> str:
        """A result stands for its run wherever a run's folder is taken."""
        return str(self.folder)

    def save(self) -> None:
        values = {name: value for name, value in vars(self).items() if name != "folder"}
        write_json(self.folder / RESULT, values)

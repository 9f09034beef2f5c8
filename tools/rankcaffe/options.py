"""The options of an experiment, declared once for the command line, sweep files and Python."""

import dataclasses
import difflib
import numbers
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rankcaffe.errors import RankcaffeError

PathLike = str | os.PathLike[str]

DATASETS = ("mnist", "fashion-mnist", "cifar10", "cifar100", "norb", "smallnorb", "folder")
ARCHITECTURES = ("paper", "nin", "pernodedrop", "lenet", "fast", "resnet18")
POOLS = (
    "max",
    "ave",
    "rankave",
    "rankweighting",
    "rankstochastic",
    "stochastic",
    "valueweighting",
    "expstochastic",
)
HEADS = ("dense", "dropout", "drop", "gaussian", "fixed")
OPTIMIZERS = ("sgd", "nesterov", "adam", "adamw", "rmsprop", "adagrad", "adadelta")
LR_SCHEDULES = ("constant", "step", "linear", "cosine", "one-cycle", "warm-up")
PRECISIONS = ("float32", "mixed")
IMAGENET = "imagenet"
SPLITS = ("train", "validation", "test")
CHANNEL_ORDERS = ("rgb", "bgr")
MAX_IMAGE_SIDE = 1024
OWN_IMAGES_HINT = "Your own images are the data set `folder`, with their path as the source."

Values = dict[str, Any]  # Options by name, as JSON or TOML holds them.
# A search over options often yields NumPy's numbers.
_ACCEPTED = {int: numbers.Integral, float: numbers.Real, Path: str | os.PathLike}


@dataclass(frozen=True)
class Option:
    """What one option means and which values it takes."""

    kind: type
    help: str
    choices: tuple[str, ...] = ()
    interval: str = ""

    def checked(self, name: str, value: Any) -> Any:
        """Return the value in its canonical form, or raise."""
        accepted: Any = _ACCEPTED.get(self.kind, self.kind)
        if not isinstance(value, accepted) or isinstance(value, bool) != (self.kind is bool):
            noun = {int: "a whole number", float: "a number", bool: "true or false"}
            raise RankcaffeError(f"{name} must be {noun.get(self.kind, 'text')}, not {value!r}")
        if self.choices:
            return choose(name, value, self.choices)
        if self.interval and not self._in_interval(value):
            raise RankcaffeError(f"{name} must be in {self.interval}, not {value}")
        return self.kind(value)

    def _in_interval(self, value: float) -> bool:
        low, high = map(float, self.interval[1:-1].split(","))
        above = value >= low if self.interval[0] == "[" else value > low
        return above and (value <= high if self.interval[-1] == "]" else value < high)


def choose(name: str, value: str, choices: Iterable[str]) -> str:
    """Return the choice that the value names, whatever its letter case and hyphens."""
    known = list(choices)
    for choice in known:
        if re.sub("[-_]", "", choice) == re.sub("[-_]", "", value.lower()):
            return choice
    close = difflib.get_close_matches(value.lower(), known, n=1)
    hint = f" Did you mean {close[0]}?" if close else ""
    if name == "dataset" and os.path.lexists(value):
        hint += f" {OWN_IMAGES_HINT}"
    raise RankcaffeError(f"unknown {name} {value!r}: choose from {', '.join(known)}.{hint}")


def _option(default: Any, kind: type, help: str, **limits: Any) -> Any:
    return dataclasses.field(default=default, metadata={"option": Option(kind, help, **limits)})


def options_of(group: type) -> dict[str, Option]:
    return {field.name: field.metadata["option"] for field in dataclasses.fields(group)}


def _canonicalise(group: "DataSpec | Recipe") -> None:
    for field in dataclasses.fields(group):
        value = getattr(group, field.name)
        if value is not None or field.default is not None:
            checked = field.metadata["option"].checked(field.name, value)
            object.__setattr__(group, field.name, checked)


@dataclass(frozen=True)
class DataSpec:
    """Which data to use. None leaves the choice to the data set."""

    dataset: str = _option(dataclasses.MISSING, str, "The data set.", choices=DATASETS)
    source: Path | None = _option(  # noqa: RUF009
        None, Path, "A folder, an archive or converted data; for `folder` also a CSV or an .npz."
    )
    validation: float | None = _option(
        None, float, "Share of the training images held out for validation.", interval="[0, 1)"
    )
    size: int | None = _option(
        None, int, "Resize the images to this side.", interval=f"[1, {MAX_IMAGE_SIDE}]"
    )
    labels: str | None = _option(
        None, str, "cifar100: which labels (default: fine).", choices=("fine", "coarse")
    )
    folds: str | None = _option(None, str, "norb: training folds, as in 1,3-5 (default: 1,2).")

    def __post_init__(self) -> None:
        _canonicalise(self)
        for name, owner in (("labels", "cifar100"), ("folds", "norb")):
            if getattr(self, name) is not None and self.dataset != owner:
                raise RankcaffeError(f"{name} applies to {owner} only, not to {self.dataset}")
        if self.folds is not None:
            object.__setattr__(self, "folds", ",".join(map(str, parse_folds(self.folds))))


def parse_folds(text: str) -> list[int]:
    folds: set[int] = set()
    for entry in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,2})\s*(?:-\s*([0-9]{1,2})\s*)?", entry)
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
        if not 1 <= first <= last <= 10:
            raise RankcaffeError(f"folds: {entry!r} is not a fold from 1 to 10 or a range of them")
        folds.update(range(first, last + 1))
    return sorted(folds)


@dataclass(frozen=True)
class Recipe:
    """Which net to train, and how. None leaves the choice to the architecture or the solver."""

    arch: str | None = _option(
        None, str, "The architecture (default: fast for folder, else paper).", choices=ARCHITECTURES
    )
    pool: str | None = _option(
        None, str, "The pooling method (default: max, or the solver's).", choices=POOLS
    )
    select_num: int | None = _option(
        None, int, "rankave: how many of the largest cells to average.", interval="[1, 1000000]"
    )
    p_a: float | None = _option(
        None, float, "rankweighting, rankstochastic: the weight of rank 1.", interval="(0, 1]"
    )
    head: str | None = _option(None, str, "The regulariser of the dense layer.", choices=HEADS)
    drop_rate: float | None = _option(None, float, "The head's drop rate.", interval="[0, 1)")
    dropout_schedule: str | None = _option(
        None, str, "The head's drop rate by epoch, as in '0*3:0.5' or '0->0.5*10'."
    )
    epochs: int | None = _option(
        None, int, "Passes over the data; the rate steps scale with it.", interval="[1, 100000]"
    )
    batch_size: int | None = _option(None, int, "Images per step.", interval="[1, 65536]")
    learning_rate: float | None = _option(
        None, float, "The base learning rate.", interval="(0, 1e30]"
    )
    crop: int | None = _option(
        None, int, "Train on random crops of this side.", interval=f"[1, {MAX_IMAGE_SIDE}]"
    )
    mirror: bool | None = _option(None, bool, "Flip half of the training images.")
    seed: int | None = _option(
        None,
        int,
        "Seeds weights, order and masks (default: 1, or the solver's).",
        interval="[0, 2000000000]",
    )
    solver: Path | None = _option(  # noqa: RUF009
        None, Path, "Your own solver file, in place of an architecture."
    )
    pool_layers: str | None = _option(
        None, str, "The layers that --pool replaces, as in pool1,pool3 (default: the local ones)."
    )
    head_layers: str | None = _option(
        None, str, "The dense layers that --head replaces (default: the hidden ones)."
    )
    weights: PathLike | None = _option(  # noqa: RUF009
        None, str, "Fine-tune: imagenet, a run's folder, a .caffemodel or a .safetensors file."
    )
    optimizer: str | None = _option(None, str, "How the weights are updated.", choices=OPTIMIZERS)
    weight_decay: float | None = _option(None, float, "The weight decay.", interval="[0, 1000]")
    lr_schedule: str | None = _option(
        None, str, "The course of the learning rate.", choices=LR_SCHEDULES
    )
    warmup: float | None = _option(
        None, float, "Epochs over which the learning rate rises at first.", interval="[0, 100000]"
    )
    label_smoothing: float | None = _option(
        None, float, "The share of each label that is spread over all classes.", interval="[0, 1)"
    )
    translate: int | None = _option(
        None, int, "Shift training images by up to this many pixels.", interval="[0, 32768]"
    )
    cutout: int | None = _option(
        None, int, "Blank a square of this side in each training image.", interval="[0, 32768]"
    )
    balance_classes: bool | None = _option(
        None, bool, "Give each class the same weight in the loss."
    )
    keep: str | None = _option(
        None, str, "Which epoch's weights the result is of.", choices=("best", "last")
    )
    patience: int | None = _option(
        None, int, "Stop after this many epochs with no better validation.", interval="[1, 100000]"
    )
    tensorboard: bool | None = _option(None, bool, "Write curves into RUN/tensorboard.")
    precision: str | None = _option(
        None,
        str,
        "mixed trains with TF32 products on a GPU, and bfloat16 ones on a CPU that has them"
        " (default: float32).",
        choices=PRECISIONS,
    )

    def __post_init__(self) -> None:
        if isinstance(self.weights, str | os.PathLike):
            object.__setattr__(self, "weights", locate_weights(self.weights, Path()))
        _canonicalise(self)
        if self.solver and self.arch:
            raise RankcaffeError("give arch or solver, not both")
        if self.solver is None and self.seed is None:
            object.__setattr__(self, "seed", 1)
        for name in ("pool_layers", "head_layers"):
            if (text := getattr(self, name)) is not None:
                object.__setattr__(self, name, ",".join(layer_names(text, name)))
        if self.dropout_schedule is None:
            return
        if self.drop_rate is not None:
            raise RankcaffeError("give drop_rate or dropout_schedule, not both")
        if self.head in ("dense", "fixed"):
            raise RankcaffeError(
                f"the {self.head} head takes no dropout_schedule: use dropout, drop or gaussian"
            )


def locate_weights(weights: PathLike, start: Path) -> str:
    """A path means the same from any working folder, and `imagenet` is no path."""
    if isinstance(weights, str) and weights.lower() == IMAGENET:
        return IMAGENET
    return str((start / Path(weights).expanduser()).absolute())


def layer_names(text: str, option: str = "layers") -> list[str]:
    names = sorted({name.strip() for name in text.split(",")})
    if "" in names:
        raise RankcaffeError(f"{option} must be names with commas between them, not {text!r}")
    return names


def to_values(*groups: DataSpec | Recipe | None) -> Values:
    """Return the options that are set, as JSON values."""
    return {
        name: str(value.absolute()) if isinstance(value, Path) else value
        for group in filter(None, groups)
        for name, value in vars(group).items()
        if value is not None
    }


def with_plain_keys(values: Mapping[str, Any]) -> Values:
    """Take `P-A` for `p_a`, but not both."""
    keys: dict[str, str] = {}
    for key in values:
        earlier = keys.setdefault(key.lower().replace("-", "_"), key)
        if earlier != key:
            raise RankcaffeError(f"{earlier} and {key} are the same option: give one of them")
    return {plain: values[key] for plain, key in keys.items()}


def split_values(values: Mapping[str, Any]) -> tuple[Values, Recipe]:
    """Return the options of a DataSpec, which may lack the data set's name, and the recipe."""
    known = [*options_of(DataSpec), *options_of(Recipe)]
    named = {choose("option", key, known): value for key, value in with_plain_keys(values).items()}
    data = {
        name: option.checked(name, value)
        for name, option in options_of(DataSpec).items()
        if (value := named.pop(name, None)) is not None
    }
    return data, Recipe(**named)

"""Read a sweep file."""

import itertools
import math
import os
import tomllib
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path

import caffe
import numpy as np

from rankcaffe.errors import RankcaffeError
from rankcaffe.options import (
    DataSpec,
    Recipe,
    Values,
    choose,
    layer_names,
    locate_weights,
    options_of,
    with_plain_keys,
)
from rankcaffe.training.preparation import effective, read_options

MAX_TRIALS = 10_000
DEFAULT_VALIDATION = 0.1
_KEYS = ("title", "seeds", "options", "grid", "baseline")

Point = tuple[DataSpec | None, Recipe]  # With its defaults filled in, and no idle options.


@dataclass(frozen=True)
class Grid:
    title: str
    seeds: list[int]
    points: list[tuple[Values, Point]]  # Each combination of values, and what it comes to.
    baseline: Values

    @property
    def configurations(self) -> list[Point]:
        return list(dict.fromkeys(point for _, point in self.points))

    def idle_options(self, content: Callable[[Point], Hashable]) -> list[str]:
        """Return the options that no configuration uses, and the axes that change none."""
        idle = []
        for name in dict.fromkeys(name for values, _ in self.points for name in values):
            having = [(values, point) for values, point in self.points if name in values]
            lines = defaultdict(list)
            for values, point in having:
                lines[repr({**values, name: None})].append(content(point))
            swept = [line for line in lines.values() if len(line) > 1]
            is_unused = all(getattr(recipe, name, True) is None for _, (_, recipe) in having)
            is_axis = len({repr(values[name]) for values, _ in having}) > 1
            if is_unused or (is_axis and swept and all(len(set(line)) == 1 for line in swept)):
                idle.append(name)
        return idle


def read_grid(path: Path) -> Grid:
    try:
        return _parse(tomllib.loads(path.read_text("utf-8-sig")), path)
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RankcaffeError, caffe.Error) as error:
        raise RankcaffeError(f"{path}: {error}") from error


def grid_of(content: Mapping[str, object]) -> Grid:
    """Take what a sweep file holds. Paths start in the working folder."""
    return _parse({str(key): _as_toml(value) for key, value in content.items()}, Path("sweep"))


def _as_toml(value: object) -> object:
    if isinstance(value, Mapping):
        return {str(key): _as_toml(each) for key, each in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple | range):
        return list(map(_as_toml, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _parse(content: Values, path: Path) -> Grid:
    content = {choose("key", key, _KEYS): value for key, value in with_plain_keys(content).items()}
    seeds = _seeds(content.get("seeds", [1, 2, 3]))
    shared = _table("options", content.get("options", {}))
    blocks = [_table("grid", block) for block in _listed("grid", content.get("grid", {}))]
    axes = [{k: _listed(k, v) for k, v in {**shared, **block}.items()} for block in blocks]
    count = len(seeds) * sum(math.prod(map(len, block.values())) for block in axes)
    if count > MAX_TRIALS:
        raise RankcaffeError(f"{count:,} trials are more than the limit of {MAX_TRIALS:,}")
    combinations = [
        dict(zip(block, values, strict=True))
        for block in axes
        for values in itertools.product(*block.values())
    ]
    points = [(values, _point(values, path)) for values in combinations]
    known = options_of(Recipe)
    baseline = {
        name: known[choose("baseline option", name, known)].checked(name, value)
        for name, value in _table("baseline", content.get("baseline", {})).items()
    }
    if "solver" in baseline:
        baseline["solver"] = str(_beside(path, baseline["solver"]))
    if "weights" in baseline:
        baseline["weights"] = locate_weights(baseline["weights"], path.absolute().parent)
    for name in baseline.keys() & {"pool_layers", "head_layers"}:
        baseline[name] = ",".join(layer_names(baseline[name], name))
    return Grid(str(content.get("title", path.stem)), seeds, points, baseline)


def _listed(name: str, value: object) -> list[object]:
    if value == []:
        raise RankcaffeError(f"{name} is an empty list")
    return value if isinstance(value, list) else [value]


def _table(name: str, value: object) -> Values:
    if not isinstance(value, dict):
        raise RankcaffeError(f"{name} must be a table, as in [{name}]")
    table = with_plain_keys(value)
    if table.keys() & {"seed", "seeds"}:
        raise RankcaffeError(f"[{name}] takes no seed: put `seeds = [1, 2, 3]` above every table")
    return table


def _seeds(value: object) -> list[int]:
    if not isinstance(value, list) or not value:
        raise RankcaffeError(f"seeds must be a list such as [1, 2, 3], not {value!r}")
    seeds = [options_of(Recipe)["seed"].checked("seed", seed) for seed in value]
    if len(set(seeds)) < len(seeds):
        raise RankcaffeError("seeds names a seed twice")
    return seeds


def _point(values: Values, path: Path) -> Point:
    files = {
        name: _beside(path, values[name])
        for name in ("source", "solver")
        if isinstance(values.get(name), str)
    }
    if isinstance(weights := values.get("weights"), str):
        values = {**values, "weights": locate_weights(weights, path.absolute().parent)}
    spec, recipe = read_options(values | files, DEFAULT_VALIDATION)
    if spec and not spec.validation:
        raise RankcaffeError("validation must be above 0: a sweep chooses on held-out images")
    return spec, effective(recipe, spec)


def _beside(sweep_file: Path, name: str | Path) -> Path:
    return sweep_file.absolute().parent / Path(name).expanduser()

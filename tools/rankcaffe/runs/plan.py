"""The trials of a sweep or the runs of a folder, and which of them are compared with which."""

import os
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import caffe

from rankcaffe.errors import RankcaffeError
from rankcaffe.files import read_json, short_hash, write_json
from rankcaffe.options import DataSpec, Recipe, Values, options_of
from rankcaffe.runs.labels import describe
from rankcaffe.runs.run import Run, is_run, read_status

PLAN = "sweep.json"
AS_WRITTEN = "the net as written"  # The label of a solver file that no option changes.
_DATA_OPTIONS = tuple(options_of(DataSpec))
_NET_OPTIONS = (
    "solver",
    *(name for name in options_of(Recipe) if name not in ("solver", "seed", "tensorboard")),
)


@dataclass
class Configuration:
    """The runs of one net and solver on the same data."""

    options: Values
    label: str = ""  # The options that set it apart in its group.
    folders: dict[int, str] = field(default_factory=dict)  # By seed.


@dataclass(frozen=True)
class Group:
    """Configurations on the same data and architecture. The first is the baseline."""

    title: str
    configurations: list[Configuration]
    repeats: dict[str, str]  # For a run that has the content and the seed of another, that one.


@dataclass(frozen=True)
class Plan:
    title: str
    baseline: Values
    trials: dict[str, Values]  # By folder, relative to the sweep's.
    # Each trial's digests of its data and its net. Without them, its options stand in.
    digests: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def open(cls, folder: Path) -> tuple[Self, dict[str, str]]:
        """Read a sweep's plan, or make one of a folder's runs. Tell why other runs are left out."""
        if not folder.is_dir():
            raise RankcaffeError(f"{folder} is no folder")
        names = [str(path.relative_to(folder)) for path in _runs_below(folder)]
        if (folder / PLAN).exists():
            plan = cls(**read_json(folder / PLAN))
            strays = (name for name in names if name not in plan.trials)
            return plan, dict.fromkeys(strays, "it is no trial of the sweep as it was last run")
        plan, left_out = cls(folder.absolute().name, {}, {}), {}
        for name in names:
            try:
                run = Run.open(folder / name)
            except (RankcaffeError, caffe.Error) as error:
                left_out[name] = str(error)
                continue
            plan.trials[name] = {**run.options, "seed": run.seed}
            # An extended run is no repeat of one that had its length from the start.
            course = [run.net_digest, run.extended_at, run.options.get("epochs")]
            net = short_hash(course) if run.extended_at else run.net_digest
            plan.digests[name] = [run.data_digest, net]
        if not plan.trials:
            causes = "".join(f": {cause}" for cause in list(left_out.values())[:1])
            raise RankcaffeError(f"{folder} holds neither a sweep nor runs that open{causes}")
        return plan, left_out

    def save(self, folder: Path) -> None:
        write_json(folder / PLAN, vars(self))

    def groups(self) -> list[Group]:
        # A solver file that holds just what an architecture generates joins that one's row.
        archs = {
            self._content(name): options["arch"]
            for name, options in self.trials.items()
            if "arch" in options
        }
        grouped: dict[tuple[Hashable, str | None], list[str]] = defaultdict(list)
        for name in self.trials:
            content = self._content(name)
            grouped[content[0], archs.get(content)].append(name)
        firsts = [self.trials[names[0]] for names in grouped.values()]
        varying = _varying(firsts, _DATA_OPTIONS)
        titles = [self._title(names, varying) for names in grouped.values()]
        counts = Counter(titles)
        return [
            self._group(title if counts[title] == 1 else f"{title}, data {_short(data)}", names)
            for title, ((data, _), names) in zip(titles, grouped.items(), strict=True)
        ]

    def _content(self, name: str) -> tuple[Hashable, Hashable]:
        if name in self.digests:
            return self.digests[name][0], self.digests[name][1]
        options = self.trials[name]
        return tuple(map(options.get, _DATA_OPTIONS)), tuple(map(options.get, _NET_OPTIONS))

    def _title(self, names: list[str], varying: list[str]) -> str:
        options = self.trials[names[0]]
        data = options.get("dataset", "")
        if data == "folder":
            data = Path(options.get("source", "")).name or data
        solvers = {Path(self.trials[name].get("solver", "")).name for name in names}
        net = options.get("arch") or (solvers.pop() if len(solvers) == 1 else "own solvers")
        apart = describe(options, (name for name in varying if name not in ("dataset", "source")))
        return ", ".join(filter(None, [data, net, apart]))

    def _group(self, title: str, names: list[str]) -> Group:
        by_content: dict[Hashable, Configuration] = {}
        repeats = {}
        for name in names:
            options = {key: value for key, value in self.trials[name].items() if key != "seed"}
            folders = by_content.setdefault(self._content(name), Configuration(options)).folders
            if (first := folders.setdefault(self.trials[name].get("seed", 0), name)) != name:
                repeats[name] = first
        configurations = list(by_content.values())
        varying = _varying([each.options for each in configurations], _NET_OPTIONS)
        for each in configurations:
            unnamed = AS_WRITTEN if "solver" in each.options else title
            each.label = describe(each.options, varying) or unnamed
        matches = [each for each in configurations if self.baseline.items() <= each.options.items()]
        if self.baseline and len(matches) != 1:
            raise RankcaffeError(
                f"the baseline must match one configuration of {title}, "
                f"but it matches {[each.label for each in matches] or 'none'}"
            )
        configurations.sort(key=lambda each: each is not matches[0])
        return Group(title, configurations, repeats)


def shared_options(all_options: list[Values]) -> Values:
    """Return those of the first configuration that set none apart."""
    varying = _varying(all_options, _NET_OPTIONS)
    return {name: value for name, value in all_options[0].items() if name not in varying}


def _varying(all_options: list[Values], names: Iterable[str]) -> list[str]:
    return [name for name in names if len({describe(each, [name]) for each in all_options}) > 1]


def _short(data: Hashable) -> str:
    return data[:8] if isinstance(data, str) else short_hash(data)[:8]


def _runs_below(folder: Path) -> list[Path]:
    """Finished runs come first, so that an abandoned attempt does not displace its repeat."""
    return sorted(_walk(folder), key=lambda path: read_status(path)[0] != "finished")


def _walk(folder: Path) -> Iterator[Path]:
    seen = set()
    for parent, children, _ in os.walk(folder, followlinks=True):
        path = Path(parent)
        if is_run(path) and path.resolve() not in seen:
            yield path
        is_end = is_run(path) or path.resolve() in seen
        seen.add(path.resolve())
        children[:] = [] if is_end else sorted(name for name in children if name[0] != ".")

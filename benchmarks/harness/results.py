"""Measured results: how they are scored, described and kept."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.harness.case import Case, Limit, Target
from benchmarks.harness.timing import medians


@dataclass(frozen=True)
class Ratio:
    """Our speed over that of `peer`, the fastest contender that the target selects."""

    ours: str
    peer: str
    speedup: float
    target: float | None
    least: float  # Of the same ratio in single rounds.
    most: float

    @property
    def met(self) -> bool:
        return self.target is None or self.speedup >= self.target

    @property
    def _as_time(self) -> bool:
        return self.target is not None and self.target < 1

    @property
    def spread(self) -> str:
        low, high = (1 / self.most, 1 / self.least) if self._as_time else (self.least, self.most)
        return f"{low:.2f} to {high:.2f}"

    def describe(self) -> tuple[str, str]:
        """The ratio and its target in words. A target below 1 reads better as a time."""
        if self.target and self._as_time:
            return f"{1 / self.speedup:.2f}x its time", f"at most {1 / self.target:.3g}x"
        return f"{self.speedup:.2f}x as fast", "" if self.target is None else f"{self.target:g}x"


@dataclass(frozen=True)
class Result:
    seconds: dict[str, float]
    ratios: list[Ratio]
    limits: list[Limit]
    machine: str

    @property
    def missed(self) -> int:
        return sum(not ratio.met for ratio in self.ratios) + sum(
            not within(limit) for limit in self.limits
        )


def within(limit: Limit) -> bool:
    return limit.value <= limit.at_most


def score(target: Target, rounds: Mapping[str, Sequence[float]]) -> Ratio:
    seconds = medians(rounds)
    peers = [name for name in seconds if name.startswith(target.peers) and name != target.ours]
    if not peers:
        raise ValueError(f"no contender starts with {target.peers!r}: there are {list(seconds)}")
    peer = min(peers, key=seconds.__getitem__)
    # A slow contender leaves out the last rounds.
    each = [theirs / ours for theirs, ours in zip(rounds[peer], rounds[target.ours], strict=False)]
    speedup = seconds[peer] / seconds[target.ours]
    return Ratio(target.ours, peer, speedup, target.speedup, min(each), max(each))


def milliseconds(seconds: float) -> str:
    value = seconds * 1e3
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


class Store:
    """The latest result of each case, one JSON file each."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _path(self, suite: str, case: Case) -> Path:
        return self._folder / suite / f"{hashlib.sha256(case.name.encode()).hexdigest()[:12]}.json"

    def save(self, suite: str, case: Case, result: Result) -> None:
        path = self._path(suite, case)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"case": case.name, **asdict(result)}, indent=1))

    def load(self, suite: str, case: Case) -> Result | None:
        path = self._path(suite, case)
        if not path.exists():
            return None
        saved = json.loads(path.read_text())
        return Result(
            saved["seconds"],
            [Ratio(**ratio) for ratio in saved["ratios"]],
            [Limit(**limit) for limit in saved["limits"]],
            saved["machine"],
        )

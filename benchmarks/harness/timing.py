"""Interleaved timing: a drift in the machine's speed hits every contender alike."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence

Contenders = Mapping[str, Callable[[], object]]
ROUNDS = 5
SLOW_CONTENDER_ROUNDS = 3
# Long enough for the idle threads of the previous contender to stop spinning.
SETTLE_SECONDS = 0.01


def _seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def warm_up(contenders: Contenders) -> None:
    """Let every contender compile, allocate and fill its caches."""
    for call in contenders.values():
        call()


def seconds_by_round(contenders: Contenders, budget: float) -> dict[str, list[float]]:
    """Time each contender for about `budget` seconds, in turns: its median call in each round."""
    rounds: dict[str, list[float]] = {name: [] for name in contenders}
    spent = dict.fromkeys(contenders, 0.0)
    for round_number in range(ROUNDS):
        for name, call in contenders.items():
            if round_number >= SLOW_CONTENDER_ROUNDS and spent[name] > 2 * budget:
                continue
            time.sleep(SETTLE_SECONDS)
            start = time.perf_counter()
            samples = [_seconds_of(call)]
            while time.perf_counter() - start < budget / ROUNDS:
                samples.append(_seconds_of(call))
            spent[name] += time.perf_counter() - start
            rounds[name].append(statistics.median(samples))
    return rounds


def medians(rounds: Mapping[str, Sequence[float]]) -> dict[str, float]:
    return {name: statistics.median(seconds) for name, seconds in rounds.items()}


def median_seconds(contenders: Contenders, budget: float) -> dict[str, float]:
    return medians(seconds_by_round(contenders, budget))

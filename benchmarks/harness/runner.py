"""Runs cases and prints their results."""

import os
import subprocess
import sys
from dataclasses import dataclass

from benchmarks.harness.case import Case
from benchmarks.harness.machine import describe_machine, threads
from benchmarks.harness.results import Result, Store, milliseconds, score, within
from benchmarks.harness.timing import medians, seconds_by_round, warm_up


def _print(result: Result) -> None:
    for name, seconds in result.seconds.items():
        print(f"    {name:<44}{milliseconds(seconds):>10} ms")
    for ratio in result.ratios:
        measured, target = ratio.describe()
        verdict = f"  (target {target}: {'met' if ratio.met else 'MISSED'})" if target else ""
        print(f"  {ratio.ours} against {ratio.peer}: {measured}, in rounds {ratio.spread}{verdict}")
    for limit in result.limits:
        print(
            f"  {limit.name}: {limit.value:.3g} {limit.unit}  (target at most {limit.at_most:g}: "
            f"{'met' if within(limit) else 'MISSED'})"
        )


@dataclass(frozen=True)
class Runner:
    store: Store
    seconds: float
    warm_up_only: bool

    def run(self, suite: str, case: Case) -> None:
        if case.environment.items() <= os.environ.items():
            self._run_here(suite, case)
        else:
            self._run_in_child(suite, case)

    def _run_in_child(self, suite: str, case: Case) -> None:
        command = [sys.executable, "-m", "benchmarks", suite, "--case", case.name]
        command += ["--seconds", str(self.seconds)] + ["--warm-up"] * self.warm_up_only
        subprocess.run(command, env={**os.environ, **case.environment}, check=True)

    def _run_here(self, suite: str, case: Case) -> None:
        print(f"{suite}: {case.name}", flush=True)
        with threads(case.threads):
            race = case.prepare()
            race.check()
            warm_up(race.contenders)
            if self.warm_up_only:
                return
            rounds = seconds_by_round(race.contenders, self.seconds)
        ratios = [score(target, rounds) for target in case.targets]
        result = Result(medians(rounds), ratios, list(race.limits), describe_machine())
        self.store.save(suite, case, result)
        _print(result)
        sys.stdout.flush()

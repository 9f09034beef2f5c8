"""Gather a study from the runs of a sweep or a folder."""

from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from rankcaffe.nets import content
from rankcaffe.report.study import (
    ACCURACY,
    FIGURES,
    Comparison,
    Measure,
    Outcome,
    Row,
    Study,
    compare,
    measure_of,
)
from rankcaffe.runs.plan import AS_WRITTEN, Group, Plan
from rankcaffe.runs.run import Run, is_run, read_status
from rankcaffe.runs.scoring import Samples

_MACHINE = "rankcaffe {rankcaffe} on {device} (threads: {threads}, SIMD: {simd_target})"


def gather(folder: Path) -> Study:
    plan, left_out = Plan.open(folder)
    groups = plan.groups()
    for group in groups:
        for name, first in group.repeats.items():
            left_out[name] = f"it repeats {first}, seed and all"
    return Study(plan.title, [_comparison(group, folder) for group in groups], left_out)


def _comparison(group: Group, folder: Path) -> Comparison:
    names = (name for each in group.configurations for name in each.folders.values())
    runs = {name: Run.open(folder / name) for name in names if is_run(folder / name)}
    rows = [
        Row(
            each.label,
            each.options,
            [
                Outcome(name, seed, *read_status(folder / name))
                for seed, name in each.folders.items()
            ],
        )
        for each in group.configurations
    ]
    _label_by_content(rows, runs)
    started = [each for row in rows for each in row.outcomes if each.folder in runs]
    finished = [each for each in started if each.status == "finished"]
    for each in finished:
        _add_result(each, runs[each.folder])
    measure = measure_of(rows)
    for each in finished:
        _add_parts(each, runs[each.folder], measure)
    return compare(group.title, rows)


def _add_result(outcome: Outcome, run: Run) -> None:
    result = run.finished_result()
    outcome.figures = {name: x for name in FIGURES if (x := getattr(result, name)) is not None}
    outcome.machine, outcome.epochs = _MACHINE.format(**run.environment), _rounded(run.metrics())
    if run.data and run.data_folder:
        outcome.counts = dict(run.data["counts"])
    if result.test_samples:
        outcome.counts["test"] = result.test_samples


def _rounded(epochs: list[dict[str, float]]) -> list[dict[str, float]]:
    """Five decimals are more than a curve can show, and keep curves.csv small."""
    return [{name: round(value, 5) for name, value in epoch.items()} for epoch in epochs]


def _add_parts(outcome: Outcome, run: Run, measure: Measure) -> None:
    samples = Samples.load(run.folder)
    if samples is None:
        return
    if measure is ACCURACY and samples.labels.size:
        outcome.parts = samples.hits().astype(np.float64)
    else:
        outcome.parts = samples.batch_accuracies if measure is ACCURACY else samples.batch_losses
        outcome.batch_sizes = samples.batch_sizes.astype(np.float64)


def _label_by_content(rows: list[Row], opened: dict[str, Run]) -> None:
    """Options do not tell that a file was edited between two runs, but the runs' own nets do."""
    folders = ((at, each.folder) for at, row in enumerate(rows) for each in row.outcomes)
    runs = {at: opened[name] for at, name in folders if name in opened}
    versions = defaultdict(set)
    for run in runs.values():
        versions[Path(run.options.get("solver", "")).name].add(run.unchanged_digest)
    labels, alike = Counter(row.label for row in rows), defaultdict(list)
    for at, run in runs.items():
        solver = Path(run.options.get("solver", "")).name
        if len(versions[solver]) > 1 or labels[rows[at].label] > 1:
            alike[solver].append(at)
    for members in alike.values():
        jobs = {at: content.essence(runs[at].job(), runs[at].solvers) for at in members}
        words = content.tell_apart({at: content.settings(job) for at, job in jobs.items()})
        for at in members:
            apart = words[at] or f"net {runs[at].net_digest[:8]}"
            rows[at].label = apart if rows[at].label == AS_WRITTEN else f"{rows[at].label}; {apart}"

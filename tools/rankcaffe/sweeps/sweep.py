"""Validate a sweep, then run the trials that are still to do."""

import dataclasses
from collections.abc import Container, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import caffe
from caffe.proto.caffe_pb2 import DataParameter

from rankcaffe.data.dataset import Dataset
from rankcaffe.data.prepare import find_data
from rankcaffe.errors import RankcaffeError
from rankcaffe.files import locked, short_hash
from rankcaffe.nets import paths
from rankcaffe.options import DataSpec, PathLike, Recipe, Values, to_values
from rankcaffe.runs.labels import describe
from rankcaffe.runs.plan import AS_WRITTEN, PLAN, Plan
from rankcaffe.runs.result import Result
from rankcaffe.runs.run import SETTLED, Run, read_status, require_unused, save_failure
from rankcaffe.sweeps.executors import DaskExecutor, Executor, LocalExecutor
from rankcaffe.sweeps.grid import Grid, Point, grid_of, read_grid
from rankcaffe.sweeps.trial import Trial
from rankcaffe.sweeps.watching import watching
from rankcaffe.terminal import note, progress_bar
from rankcaffe.training import solvers
from rankcaffe.training.preparation import prepare

_DATA = "data"


@dataclass(frozen=True)
class _Checked:
    """A configuration that Caffe has built."""

    options: Values
    recipe: Recipe
    dataset: Dataset | None
    digests: tuple[str, ...]
    reads_leveldb: bool


def run_sweep(
    file: PathLike | Mapping[str, object],
    out: PathLike,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    check_only: bool = False,
    skip: Container[str] = (),
) -> dict[Path, str]:
    """Run the trials of a sweep file, or a dict like it, and return their statuses by folder.

    Finished and diverged trials are kept; failed and unfinished ones go on from their checkpoints.
    `skip` leaves trials for another time or machine, and names them as in `runs/NAME-seed1`.
    """
    grid = grid_of(file) if isinstance(file, Mapping) else read_grid(Path(file))
    folder = Path(out).absolute()
    if scheduler and jobs:
        raise RankcaffeError("--jobs is for local trials: a Dask cluster runs one a worker thread")
    executor: Executor = (
        DaskExecutor(device, scheduler) if scheduler else LocalExecutor(device, jobs)
    )
    # The options alone show most bad baselines, and do so before any conversion.
    by_options = {str(at): to_values(*each) for at, each in enumerate(grid.configurations)}
    Plan(grid.title, grid.baseline, by_options).groups()
    if not (folder / PLAN).exists():
        require_unused(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        plan = Plan(grid.title, grid.baseline, {})
        if not (folder / PLAN).exists():
            plan.save(folder)
        configurations = _distinct(grid, _checked(grid, folder))
        in_parallel = isinstance(executor, LocalExecutor) and executor.jobs > 1
        if in_parallel and any(each.reads_leveldb for each in configurations):
            raise RankcaffeError("only one process at a time can open a LevelDB: use --jobs 1")
        # Seed by seed, so that a sweep that is stopped early is still balanced.
        trials = [
            _enter(plan, folder, each, seed) for seed in grid.seeds for each in configurations
        ]
        labels = {
            folder / name: f"{each.label}, seed {seed}"
            for group in plan.groups()
            for each in group.configurations
            for seed, name in each.folders.items()
        }
        plan.save(folder)
        if not check_only:
            wanted = [each for each in trials if f"runs/{each.folder.name}" not in skip]
            _run(executor, wanted, labels)
    return {trial.folder: read_status(trial.folder)[0] for trial in trials}


def _checked(grid: Grid, folder: Path) -> dict[Point, _Checked]:
    """Convert the data, and have Caffe build every net."""
    specs = dict.fromkeys(spec for spec, _ in grid.configurations if spec)
    datasets = {spec: find_data(spec, cache=folder / _DATA) for spec in specs}
    checked, remarks = {}, []
    with progress_bar("checking the grid", len(grid.configurations)) as bar:
        for spec, recipe in grid.configurations:
            try:
                setup = prepare(spec, recipe, [], datasets[spec] if spec else None)
                remarks += [*setup.remarks, *solvers.check(setup.job, setup.dataset)]
            except (RankcaffeError, caffe.Error) as error:
                raise RankcaffeError(f"{to_values(spec, recipe)}: {error}") from error
            backends = [getattr(fields, "backend", None) for fields in paths.sources(setup.job.net)]
            checked[spec, recipe] = _Checked(
                setup.options,
                recipe,
                setup.dataset if spec else None,
                tuple(setup.digests()),
                DataParameter.LEVELDB in backends,
            )
            bar.advance()
    for remark in dict.fromkeys(remarks):
        note(remark)
    return checked


def _distinct(grid: Grid, checked: dict[Point, _Checked]) -> list[_Checked]:
    """Train the same net on the same data once, however many ways the file asks for it."""
    idle = grid.idle_options(lambda point: checked[point].digests)
    for name in idle:
        note(f"{name} has no effect in this sweep")
    distinct: dict[tuple[str, ...], _Checked] = {}
    for each in checked.values():
        kept = distinct.setdefault(each.digests, each)
        if kept is each:
            continue
        names = [name for name in {**kept.options, **each.options} if name not in idle]
        if apart := [name for name in names if kept.options.get(name) != each.options.get(name)]:
            first, second = (describe(one.options, apart) or AS_WRITTEN for one in (kept, each))
            note(f"{second!r} and {first!r} train the same, so they are one row")
        if grid.baseline and grid.baseline.items() <= each.options.items():
            distinct[each.digests] = each
    return list(distinct.values())


def _enter(plan: Plan, folder: Path, configuration: _Checked, seed: int) -> Trial:
    recipe, dataset = dataclasses.replace(configuration.recipe, seed=seed), configuration.dataset
    name = f"runs/{_stem(configuration)}-seed{seed}"
    plan.trials[name] = {**configuration.options, "seed": seed}
    plan.digests[name] = list(configuration.digests)
    converted = DataSpec(dataset.name, dataset.folder) if dataset else None
    return Trial(folder / name, to_values(converted, recipe), plan.digests[name], Path.cwd())


def _stem(configuration: _Checked) -> str:
    """Named by content, so that an edited or moved sweep file keeps the trials it still has."""
    recipe, dataset = configuration.recipe, configuration.dataset
    if recipe.solver or not dataset:
        return f"solver-{short_hash(configuration.digests)}"
    options = to_values(dataclasses.replace(recipe, seed=0, tensorboard=None))
    if recipe.precision == "float32":  # What a trial without the option has.
        del options["precision"]
    key = short_hash(configuration.digests if recipe.weights else [dataset.digest, options])
    return f"{dataset.name}-{recipe.arch}-{recipe.pool}-{recipe.head}-{key}"


def _run(executor: Executor, trials: list[Trial], labels: dict[Path, str]) -> None:
    pending = [each for each in trials if read_status(each.folder)[0] not in SETTLED]
    done = len(trials) - len(pending)
    if not pending:
        return
    with (
        progress_bar("trials", len(trials), done) as bar,
        watching([each.folder for each in pending], labels, bar),
        closing(executor.run(pending)) as outcomes,
    ):
        for trial, failure in outcomes:
            if read_status(trial.folder)[0] not in SETTLED:
                cause = failure or "the worker's result is not here: does it share this folder?"
                save_failure(trial.folder, "failed", cause)
            status, cause = read_status(trial.folder)
            if status == "finished":
                cause = _figure(Run.open(trial.folder).finished_result())
            done += 1
            name = f"{trial.folder.name} ({labels[trial.folder]})"
            note(f"[{done}/{len(trials)}] {name} {status}: {cause}")
            bar.advance()


def _figure(result: Result) -> str:
    for split in ("validation", "test"):
        if (accuracy := getattr(result, f"{split}_accuracy")) is not None:
            return f"{split} accuracy {accuracy:.2%}"
        if (loss := getattr(result, f"{split}_loss")) is not None:
            return f"{split} loss {loss:.4f}"
    return f"training loss {result.train_loss:.4f}"

"""Start and resume runs."""

import dataclasses
from contextlib import ExitStack
from pathlib import Path

import caffe

from rankcaffe.caffe_log import caffe_log
from rankcaffe.data.dataset import Dataset
from rankcaffe.data.pinning import pinned
from rankcaffe.data.prepare import Data, as_data_spec
from rankcaffe.devices import device_name, find_gpus
from rankcaffe.environment import info
from rankcaffe.errors import RankcaffeError
from rankcaffe.files import locked
from rankcaffe.nets import feeding, paths
from rankcaffe.nets.job import Job
from rankcaffe.options import DataSpec, PathLike, Recipe, Values, to_values
from rankcaffe.runs import run_data, stored_job
from rankcaffe.runs.images import describe_images
from rankcaffe.runs.labels import describe
from rankcaffe.runs.result import Result
from rankcaffe.runs.run import Run, is_run, new_run_folder, require_unused
from rankcaffe.terminal import note
from rankcaffe.training import extension, preparation, solvers
from rankcaffe.training.loop import EpochCallback, train_to_end
from rankcaffe.training.preparation import Setup

_PINNED_DATA = ".data"
# Of a recipe whose defaults depend on the data.
_ANNOUNCED = (
    *("arch", "weights", "epochs", "batch_size", "optimizer", "learning_rate", "lr_schedule"),
    *("weight_decay", "label_smoothing", "translate", "cutout", "mirror", "keep", "precision"),
)


def train(
    data: Data | None = None,
    recipe: Recipe | None = None,
    *,
    out: PathLike | None = None,
    device: str = "auto",
    resume_existing: bool = False,
    on_epoch: EpochCallback | None = None,
) -> Result:
    """Convert the data if need be, train a recipe on it, and return the result.

    A recipe with a `solver` needs no data: its net then reads what it names. `out` must be new or
    empty; by default it is runs/DATASET-ARCH-POOL-N. With `resume_existing`, the same run is
    continued if it is already in `out`.

    `on_epoch` gets each row of metrics.csv as a dict. If it returns True, the run ends there with
    a result. If it raises, the run is saved and can be resumed.
    """
    spec = None if data is None else as_data_spec(data)
    return start(
        spec, recipe or Recipe(), out, find_gpus(device), resume_existing, on_epoch=on_epoch
    )


def train_solver(
    solver: PathLike,
    *,
    out: PathLike | None = None,
    device: str = "auto",
    resume_existing: bool = False,
    on_epoch: EpochCallback | None = None,
    **options: object,
) -> Result:
    """Train from a solver file of your own. The options are the fields of DataSpec and Recipe."""
    spec, recipe = preparation.read_options({"solver": solver, **options})
    return train(
        spec, recipe, out=out, device=device, resume_existing=resume_existing, on_epoch=on_epoch
    )


def start(
    spec: DataSpec | None,
    given: Recipe,
    out: PathLike | None,
    gpus: list[int],
    resume_existing: bool,
    expected_digests: list[str] | None = None,
    on_epoch: EpochCallback | None = None,
) -> Result:
    existing = Run.open(out) if out and resume_existing and is_run(Path(out)) else None
    if existing and not given.solver and not given.arch:
        given = dataclasses.replace(given, arch=existing.options.get("arch"))
    recipe = preparation.effective(given, spec)
    preparation.note_idle_options(given, recipe)
    if out and not existing:
        require_unused(Path(out))
    if existing and spec and not recipe.solver:
        dataset = run_data.converted_for(existing, spec)
        run_data.require_same(existing, dataset.digest, existing.data_digest)
        _require_options(existing, to_values(preparation.completed(recipe, dataset)))
        return _continue(existing, existing.job(), dataset, gpus, on_epoch)

    setup = preparation.prepare(spec, recipe, gpus)
    data_digest, net_digest = setup.digests(len(gpus) or 1)
    if expected_digests not in (None, [data_digest, net_digest]):
        raise RankcaffeError("the data, the net or the solver has changed since the sweep began")
    if existing:
        _require_options(existing, setup.options)
        if existing.dataset or existing.source_digests:
            run_data.require_same(existing, data_digest, existing.data_digest)
        if net_digest != existing.net_digest and not existing.extended_at:
            raise RankcaffeError(f"the net or the solver has changed since {out} was started")
    run = existing or _create(preparation.with_quick_tests(setup), net_digest, gpus, out)
    job = run.job()
    if existing and not setup.dataset:
        paths.take_sources(job.net, setup.job.net)  # The same data may have moved.
    return _continue(run, job, setup.dataset, gpus, on_epoch)


def resume(
    folder: PathLike,
    *,
    source: PathLike | None = None,
    device: str = "auto",
    epochs: int | None = None,
    on_epoch: EpochCallback | None = None,
) -> Result:
    """Continue a run to its end, or until it has had `epochs` in all, even if it had finished.

    `source` says where its data is, if that has moved. `on_epoch` is as for `train`.
    """
    run, moved = Run.open(folder), Path(source) if source else None
    if epochs is not None and not extension.is_needed(run, epochs):
        epochs = None
    if not epochs and (result := run.result()):
        return result
    several = device == "auto" and run.solvers > 1
    gpus = find_gpus(device_name(list(range(run.solvers))) if several else device)
    dataset = run_data.original_dataset(run, moved) if run.data_folder else None
    job = run_data.with_sources_in(run.job(), moved) if moved and not dataset else run.job()
    return _continue(run, job, dataset, gpus, on_epoch, epochs)


def _require_options(run: Run, options: Values) -> None:
    for name in (name for name in vars(Recipe()) if name not in ("solver", "tensorboard")):
        started, wanted = run.options.get(name), options.get(name)
        if name == "weights" and started and wanted:
            continue  # The run has its own copy.
        if name == "precision":
            started, wanted = started or "float32", wanted or "float32"
        if started != wanted and {repr(started), repr(wanted)} != {"None", "False"}:
            hint = ": --resume RUN --epochs N alone extends a run" if name == "epochs" else ""
            raise RankcaffeError(
                f"{run.folder} was started with {name} {started}, not {wanted}{hint}"
            )


def _create(setup: Setup, net_digest: str, gpus: list[int], out: PathLike | None) -> Run:
    job = setup.job
    for remark in (*setup.remarks, *solvers.check(job, setup.dataset)):
        note(remark)
    with caffe_log():
        images = describe_images(job.inference_net())
    converted = feeding.converted_split(job.inference_net())
    described = setup.dataset or (converted[0] if converted else None)
    run = Run(
        Path(out or new_run_folder(setup.name)).absolute(),
        setup.options,
        seed=job.solver.random_seed,
        solvers=len(gpus) or 1,
        epoch_iterations=job.epoch_iterations or setup.row_iterations,
        data_folder=str(setup.dataset.folder.absolute()) if setup.dataset else None,
        data=described.manifest() if described else None,
        environment={**info(), "device": device_name(gpus)},
        data_digest=setup.data_digest,
        net_digest=net_digest,
        row_iterations=setup.row_iterations,
        monitored_split=setup.monitored_split,
        source_digests=setup.source_digests,
        unchanged_digest=setup.unchanged_digest,
        changes=setup.changes,
        kept_files=stored_job.files_to_keep(job),
        images=images,
    )
    run.create(lambda: stored_job.write_job(job, run.folder, run.kept_files))
    return run


def _continue(
    run: Run,
    job: Job,
    dataset: Dataset | None,
    gpus: list[int],
    on_epoch: EpochCallback | None,
    epochs: int | None = None,
) -> Result:
    """`epochs` is a new length for the run."""
    with locked(run.folder), ExitStack() as held:
        if not epochs and (result := run.result()):
            return result
        if (len(gpus) or 1) != run.solvers:
            raise RankcaffeError(
                f"{run.folder} was started on {run.solvers} device(s): use as many"
            )
        description = _describe_data(job, dataset)
        if dataset:
            dataset = held.enter_context(pinned(dataset, at=run.folder / _PINNED_DATA))
            split = run.monitored_split or "test"
            job = feeding.with_dataset(job, dataset, split, its_mean=False)
        else:
            run_data.require_original_sources(run, job, ("train", "test"))
        if epochs:
            run, job = extension.extend(run, job, epochs)
        note(f"training on {device_name(gpus)} in {run.folder}")
        note(f"data: {description}")
        if run.options.get("arch") in ("fast", "resnet18"):
            note(f"recipe: {describe(run.options, _ANNOUNCED)}")
        if run.options.get("precision") == "mixed" and not (gpus or caffe.has_bfloat16()):
            note("precision mixed has no effect on this CPU, which cannot multiply in bfloat16")
        for change in run.changes:
            note(f"changed {change}")
        return train_to_end(run, job, dataset, gpus, on_epoch)


def _describe_data(job: Job, dataset: Dataset | None) -> str:
    if dataset is None:
        names = dict.fromkeys(fields.source for fields in paths.sources(job.net))
        return ", ".join(names) or "what the net's own layers make"
    counts = ", ".join(f"{count:,} {split}" for split, count in dataset.counts.items())
    given = [name for name, value in dataset.options.items() if value and name != "dataset"]
    options = describe(dataset.options, given)
    name = f"{dataset.name} ({options})" if options else dataset.name
    return f"{name}: {counts} images of {' x '.join(map(str, dataset.shape))}, in {dataset.folder}"

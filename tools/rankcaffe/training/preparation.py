"""From options to a net, a solver and data. After this, no step asks where they came from."""

import dataclasses
import math
import secrets
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from pathlib import Path

from rankcaffe.caffe_log import caffe_log
from rankcaffe.data.dataset import Dataset, is_converted
from rankcaffe.data.prepare import find_data
from rankcaffe.errors import RankcaffeError
from rankcaffe.files import short_hash
from rankcaffe.nets import content, feeding, paths, solver_file
from rankcaffe.nets.adapt import adapt, without_idle_options
from rankcaffe.nets.architectures import fitted, with_defaults
from rankcaffe.nets.generate import generate
from rankcaffe.nets.job import Job
from rankcaffe.nets.regularization import with_regularization
from rankcaffe.options import DATASETS, IMAGENET, DataSpec, Recipe, Values, split_values, to_values
from rankcaffe.runs.source_digests import digest_sources
from rankcaffe.terminal import note, note_once
from rankcaffe.training import curves
from rankcaffe.training.fine_tuning import with_net_of_weights, with_weights

_SMALL_TEST_BATCH = 32
_SMALL_FOR_IMAGENET = 96


@dataclass(frozen=True)
class Setup:
    """All that a new run is made from."""

    name: str
    job: Job
    options: Values
    dataset: Dataset | None  # If the nets read the splits of converted data.
    monitored_split: str | None  # What the test net reads, if there is one.
    row_iterations: Fraction
    source_digests: dict[str, str] = field(default_factory=dict)
    unchanged_digest: str = ""
    changes: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    @property
    def data_digest(self) -> str:
        return self.dataset.digest if self.dataset else short_hash(self.source_digests)

    def digests(self, solvers: int = 1) -> list[str]:
        net = content.digest(self.job, solvers)
        course = [self.options.get("keep", "last"), self.options.get("patience")]
        return [self.data_digest, net if course == ["last", None] else short_hash([net, course])]


def read_options(values: Values, validation: float | None = None) -> tuple[DataSpec | None, Recipe]:
    """The inverse of to_values. There is no DataSpec if a solver's net keeps its own data.

    `validation` is the share to hold out where none is given and the data can be split.
    """
    data, recipe = split_values(values)
    if "dataset" not in data and recipe.solver and (data or validation):
        if "source" in data:
            source = data["source"].expanduser()
            data["dataset"] = Dataset.open(source).name if is_converted(source) else "folder"
            if not (is_converted(source) or (source / "train").is_dir()):
                note_once(f"no data set is named, so {source} is read as a folder of images")
        elif own := _own_dataset(recipe.solver):
            stored = dict(own.options)
            if validation and not stored.get("validation"):
                stored["validation"] = validation
            data = {**stored, "source": own.folder, **data}
        elif data:
            raise RankcaffeError(
                f"{next(iter(data))} needs data that rankcaffe converts, and {recipe.solver} "
                "reads other data: name a data set or a source"
            )
    if "dataset" in data:
        return DataSpec(**{"validation": validation, **data}), recipe
    if not recipe.solver:
        raise RankcaffeError(f"no dataset is given: choose from {', '.join(DATASETS)}")
    return None, recipe


def _own_dataset(solver: Path) -> Dataset | None:
    with caffe_log():
        job = solver_file.with_sources_located(solver_file.read_job(solver)[0], solver)
    return _data_behind(job)[0]


def effective(recipe: Recipe, spec: DataSpec | None) -> Recipe:
    """Fill in the defaults, and clear the options that have no effect."""
    recipe = with_net_of_weights(recipe)
    if recipe.tensorboard:
        curves.require_library()
    if recipe.solver:
        return without_idle_options(recipe)
    if spec is None:
        raise RankcaffeError(f"give a data set ({', '.join(DATASETS)}) or a solver")
    return with_defaults(recipe, spec.dataset)


def note_idle_options(given: Recipe, used: Recipe) -> None:
    context = " and ".join(f"{k} {v}" for k in ("pool", "head") if (v := getattr(used, k)))
    for name, value in vars(given).items():
        if value is not None and getattr(used, name) is None:
            note(f"{name} has no effect with {context}")


def prepare(
    spec: DataSpec | None, recipe: Recipe, gpus: list[int], dataset: Dataset | None = None
) -> Setup:
    """`recipe` is effective. `dataset` is the spec's, if the caller has it already."""
    dataset = dataset or (find_data(spec) if spec else None)
    with caffe_log():
        if recipe.solver:
            setup = _from_solver(recipe.solver, recipe, dataset, len(gpus) or 1)
        else:
            assert dataset
            recipe = completed(recipe, dataset)
            setup = _from_architecture(recipe, dataset, gpus)
    recipe = _with_course(recipe, setup.monitored_split)
    data: Values = {}
    if setup.dataset:
        # Converted data may bring options of its own, and those are what the run is on.
        source = spec.source if spec else setup.dataset.folder
        data = to_values(DataSpec(**setup.dataset.options, source=source))
    return dataclasses.replace(setup, options=data | to_values(recipe))


def completed(recipe: Recipe, dataset: Dataset) -> Recipe:
    """Fill in those defaults of an architecture that depend on the data."""
    return _with_course(fitted(recipe, dataset), dataset.monitored_split)


def _with_course(recipe: Recipe, monitored_split: str | None) -> Recipe:
    """Only a validation split may choose an epoch. The published recipes end on their last."""
    if monitored_split == "validation":
        prefers_best = recipe.patience or recipe.arch in ("fast", "resnet18")
        return dataclasses.replace(recipe, keep=recipe.keep or ("best" if prefers_best else None))
    if recipe.patience or recipe.keep == "best":
        name = "patience" if recipe.patience else "keep best"
        raise RankcaffeError(f"{name} needs a validation split: add --validation 0.1")
    return recipe


def _from_architecture(recipe: Recipe, dataset: Dataset, gpus: list[int]) -> Setup:
    job = generate(dataset, recipe, gpus)
    if recipe.weights:
        job = with_weights(job, str(recipe.weights), dataset)
    assert job.epoch_iterations
    name = f"{dataset.name}-{recipe.arch}-{recipe.pool}"
    setup = Setup(name, job, {}, dataset, dataset.monitored_split, job.epoch_iterations)
    side = recipe.crop or min(dataset.shape[1:])
    if recipe.weights == IMAGENET and side < _SMALL_FOR_IMAGENET:
        setup.remarks.append(
            f"these weights were trained on images of 224 pixels a side, and yours have {side}: "
            "--size 128 or more is slower, but usually more accurate"
        )
    return setup


def with_quick_tests(setup: Setup) -> Setup:
    """A generated test batch divides the data for `caffe train`, so it may be tiny."""
    job = setup.job.copy()
    if "solver" not in setup.options and setup.dataset and setup.monitored_split:
        fields = paths.sources(job.net)[1]
        if fields.batch_size < _SMALL_TEST_BATCH:
            fields.batch_size = _SMALL_TEST_BATCH
            count = setup.dataset.counts[setup.monitored_split]
            job.solver.test_iter[0] = math.ceil(count / _SMALL_TEST_BATCH)
    return dataclasses.replace(setup, job=job)


def _from_solver(path: Path, recipe: Recipe, dataset: Dataset | None, solvers: int) -> Setup:
    job, test_nets = solver_file.read_job(path)
    remarks = [f"{path} has {test_nets} test nets: one is scored"] if test_nets > 1 else []
    changes, monitored = [], None
    if dataset:
        monitored = dataset.monitored_split if test_nets else None
        job = feeding.with_dataset(job, dataset, dataset.monitored_split, its_mean=True)
        has_mean = any(layer.transform_param.mean_file for layer in job.net.layer)
        changes.append(f"data layers: read {dataset.name}" + ", and its mean" * has_mean)
    else:
        job = solver_file.with_sources_located(job, path)
    if recipe.weights:
        job.solver.ClearField("weights")
    written = paths.with_model_files(job, partial(solver_file.locate, path))
    digests = {}
    if not dataset:
        dataset, monitored = _data_behind(written)
    if not dataset:
        nets = {"train": written.train_net(), "test": written.test_net()}
        digests = {role: digest_sources(net) for role, net in nets.items() if net}
        if paths.sources(written.net) and digests["train"] == digests.get("test"):
            monitored = "train"
    if monitored == "train":
        remarks.append("the test net reads the training data, so its figures go by that name")

    job = adapt(written, recipe, solvers)
    remarks += _options_in_vain(written, job, recipe, solvers)
    if recipe.weights:
        job = with_weights(job, str(recipe.weights), dataset)
    job = with_regularization(job, recipe)
    changes += content.describe_changes(content.settings(written), content.settings(job))
    if job.solver.random_seed < 0:
        job.solver.random_seed = secrets.randbelow(2**30)
    by_epoch = job.epoch_iterations and (recipe.epochs or not job.solver.test_interval)
    interval = job.epoch_iterations if by_epoch else job.solver.test_interval
    rows = max(Fraction(interval or job.solver.max_iter), Fraction(1))
    name = "-".join(filter(None, [path.stem, recipe.pool]))
    unchanged = content.digest(written, 1)
    return Setup(name, job, {}, dataset, monitored, rows, digests, unchanged, changes, remarks)


def _options_in_vain(written: Job, job: Job, recipe: Recipe, solvers: int) -> list[str]:
    """Only the net tells whether these options find a layer."""
    needs = {"select_num": "pool", "p_a": "pool", "pool_layers": "pool", "head_layers": "head"}
    remarks = []
    for name, main in needs.items():
        if getattr(recipe, name) is not None and getattr(recipe, main) is None:
            without = adapt(written, dataclasses.replace(recipe, **{name: None}), solvers)
            if without.net == job.net:
                remarks.append(f"{name} has no effect on this net without {main}")
    return remarks


def _data_behind(job: Job) -> tuple[Dataset | None, str | None]:
    """Return the converted data that both nets read, and the name of the test net's split."""
    test_net = job.test_net()
    train = feeding.converted_split(job.train_net())
    test = feeding.converted_split(test_net) if test_net else None
    monitored = "test" if test_net else None
    is_whole = train and train[1] == "train" and (test or not test_net)
    if train and is_whole and (not test or test[0].digest == train[0].digest):
        return train[0], test[1] if test else None
    return None, "validation" if test and test[1] == "validation" else monitored

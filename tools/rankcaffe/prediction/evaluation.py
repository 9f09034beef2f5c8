"""Score a finished run."""

import contextlib
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import caffe
from caffe.proto.caffe_pb2 import DataParameter, NetParameter

from rankcaffe.caffe_log import caffe_log
from rankcaffe.data.dataset import Dataset, is_converted
from rankcaffe.data.pinning import pinned
from rankcaffe.data.prepare import find_data
from rankcaffe.devices import activate, find_gpus
from rankcaffe.errors import RankcaffeError
from rankcaffe.nets import feeding, paths, solver_file, surgery
from rankcaffe.nets.heads import mask_fields
from rankcaffe.nets.job import Job
from rankcaffe.options import SPLITS, DataSpec, PathLike, choose
from rankcaffe.runs import run_data, scoring
from rankcaffe.runs.run import Run
from rankcaffe.runs.stored_job import WEIGHTS


@dataclass(frozen=True)
class Evaluation:
    split: str
    samples: int
    accuracy: float | None
    outputs: dict[str, float]  # The mean of each scalar output, such as `loss`.
    classes: list[str]
    confusion: list[list[int]]  # By true class, then predicted class.


def evaluate(
    folder: PathLike, *, split: str = "test", source: PathLike | None = None, device: str = "auto"
) -> Evaluation:
    """Score every image of a split once: of the run's own data, or of the data at `source`."""
    run, split = Run.open(folder), choose("split", split, SPLITS)
    run.finished_result()
    activate(find_gpus(device)[:1])
    job, other = run.job(), Path(source).expanduser() if source else None
    net = job.test_net()
    if net is None:
        raise RankcaffeError(f"the solver of {folder} has no test net")
    with contextlib.ExitStack() as stack:
        stack.enter_context(caffe_log())
        if dataset := _converted_data(run, net, other):
            dataset.lmdb(split)  # Its error names the user's folder.
            feeding.feed(net, stack.enter_context(pinned(dataset)).lmdb(split))
        elif other:
            net = _reading(job, other).inference_net()
        else:
            _read_own_split(run, job, net, split)
        scores = _score(run, job, scoring.for_scoring(net))
    classes = run.class_names(scores.class_count)
    confusion = scores.confusion().tolist()
    return Evaluation(split, scores.count, scores.accuracy, scores.outputs, classes, confusion)


def _converted_data(run: Run, net: NetParameter, source: Path | None) -> Dataset | None:
    if source is None:
        return run_data.original_dataset(run) if run.data_folder else None
    if _is_of_its_kind(net, source):
        return None
    if run.dataset:
        return run_data.dataset_like(run, source)
    images = run.images
    if not (images and images.shape and images.channel_order == "RGB"):
        raise RankcaffeError(
            f"rankcaffe cannot prepare {source} as the data of {run.folder} was prepared: "
            "give a database or a list like the one that its test net reads"
        )
    if is_converted(source):
        dataset = Dataset.open(source)
    else:
        side = images.shape[1] if images.shape[1] == images.shape[2] else None
        dataset = find_data(DataSpec("folder", source, size=side))
    if dataset.shape != images.shape:
        raise RankcaffeError(f"{source} has the shape {dataset.shape}, not {images.shape}")
    if dataset.name == "folder" and dataset.classes != run.class_names(len(dataset.classes)):
        raise RankcaffeError(
            f"the classes of {run.folder} are numbers, and the folders of {source} do not tell "
            "which is which: give a database or a list like the one that its test net reads"
        )
    return dataset


def _is_of_its_kind(net: NetParameter, source: Path) -> bool:
    """Tell a database or a list, for the net's own data layer, from data to convert."""
    fields = paths.sources(net)
    if len(fields) == 1 and isinstance(fields[0], DataParameter):
        return _backend(source) is not None
    return len(fields) == 1 and source.is_file()


def _backend(source: Path) -> "DataParameter.DB.ValueType | None":
    marks = {"data.mdb": DataParameter.LMDB, "CURRENT": DataParameter.LEVELDB}
    return next((kind for name, kind in marks.items() if (source / name).is_file()), None)


def _reading(job: Job, source: Path) -> Job:
    """Return a job of only the test net, on another database or list."""
    other = Job(job.inference_net(), job.solver)
    (fields,) = paths.sources(other.net)
    fields.source = str(source.absolute())
    if isinstance(fields, DataParameter) and (backend := _backend(source)) is not None:
        fields.backend = backend
    elif root := getattr(fields, "root_folder", ""):
        first, _ = paths.list_entries(fields)[0]
        if not Path(root + first).is_file():
            surgery.clear(fields, "root_folder")
    return solver_file.with_sources_located(other, source)


def _read_own_split(run: Run, job: Job, net: NetParameter, split: str) -> None:
    if split == run.monitored_split:
        run_data.require_original_sources(run, job, ("test",))
        return
    tested, trained = paths.sources(net), paths.sources(job.train_net())
    if split != "train" or not tested or list(map(type, tested)) != list(map(type, trained)):
        raise RankcaffeError(
            f"{run.folder} has no {split} split that its test net can read: "
            f"use --split {run.monitored_split}, or --source"
        )
    run_data.require_original_sources(run, job, ("train",))
    paths.take_sources(net, job.train_net())


def _score(run: Run, job: Job, definition: NetParameter) -> scoring.Scores:
    """Repeat the solver's last test: its weights, its dropout rates and its seed."""
    result, net = run.finished_result(), surgery.instantiate(definition)
    if net.params.keys() - {layer.name for layer in job.train_net().layer}:
        for initial in job.solver.weights:
            with contextlib.suppress(caffe.Error):  # It may hold none of the test net's layers.
                net.copy_from(initial)
    net.copy_from(run.folder / WEIGHTS)
    for layer in definition.layer:
        fields = mask_fields(layer)
        if fields and fields.sample_at_test and not layer.per_node_drop_param.fixed_mask:
            net.set_dropout_rate(layer.name, result.test_dropout_rates[layer.name])
    loop = partial(net.score, seed=run.seed, iteration=result.iterations)
    return scoring.score(definition, net, loop, job.solver.test_iter[0])

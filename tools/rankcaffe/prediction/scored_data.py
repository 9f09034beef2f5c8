"""Have a run's test net read the data that is to be scored."""

import functools
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from caffe.proto.caffe_pb2 import DataParameter, NetParameter

from rankcaffe.data.arrays import Arrays, is_npz
from rankcaffe.data.dataset import Dataset, is_converted
from rankcaffe.data.label_table import is_table
from rankcaffe.data.layouts import UNSPLIT
from rankcaffe.data.pinning import pinned
from rankcaffe.data.records import Pixels
from rankcaffe.data.sources import MissingFilesError, is_archive
from rankcaffe.errors import RankcaffeError
from rankcaffe.nets import feeding, paths, solver_file, surgery
from rankcaffe.nets.job import Job
from rankcaffe.prediction import labelled
from rankcaffe.runs import run_data
from rankcaffe.runs.model import Model, Preprocessing
from rankcaffe.runs.run import Run
from rankcaffe.terminal import note


class ScoredData:
    """After `choose`, `net` reads the data until the stack closes."""

    def __init__(self, run: Run, channel_order: str | None, stack: ExitStack) -> None:
        self._run, self._channel_order, self._stack = run, channel_order, stack
        self.job = run.job()
        net = self.job.test_net()
        if net is None:
            raise RankcaffeError(f"the solver of {run.folder} has no test net")
        self.net, self.split, self.description = net, "test", ""
        self._images: labelled.Labelled | None = None
        self._in_order: list[object] | None = None  # The images, if the net reads them as listed.

    def choose(self, source: Path | Arrays | None, split: str | None) -> None:
        run, self.split = self._run, split or "test"
        name = source if isinstance(source, Path) else "the run's own data"
        self.description = f"the {self.split} split of {name}"
        if source is None and run.data_folder:
            self._feed(run_data.original_dataset(run))
        elif source is None:
            _read_own_split(run, self.job, self.net, self.split)
        elif not isinstance(source, Path):
            self._feed_images(source, split)
        elif _is_of_its_kind(self.net, source):
            self.net, self.description = _reading(self.job, source).inference_net(), str(source)
        elif is_converted(source):
            self._feed(self._converted(source))
        elif run.dataset and run.dataset.name != "folder" and not _is_own_file(source):
            self._feed_published_or_images(source, split)
        else:
            self._feed_images(source, split)

    @functools.cached_property
    def _model(self) -> Model:
        return Model.open(self._run.folder, self._channel_order)

    @functools.cached_property
    def _classes(self) -> list[str]:
        output = surgery.instantiate(self._model.deploy).blobs[self._model.output]
        return self._run.class_names(output.data[0].size)

    @property
    def preprocessing(self) -> Preprocessing | None:
        """None if the net is no classifier of images."""
        with suppress(RankcaffeError):
            return self._model.preprocessing
        return None

    def files_of(self, wanted: list[tuple[int, str, Pixels]]) -> dict[int, tuple[Path, str]]:
        """For samples' positions, classes and pixels, return the files that are known, by name."""
        layer, files = surgery.data_layer(self.net), {}
        if layer and layer.type == "ImageData":
            fields = layer.image_data_param
            names = [name for name, _ in paths.list_entries(fields)]
            self._in_order = [Path(fields.root_folder + name) for name in names]
        if self._in_order is not None:
            views = {at: self._in_order[at % len(self._in_order)] for at, _, _ in wanted}
            files = {at: view for at, view in views.items() if isinstance(view, Path)}
        elif wanted and self._run.options.get("dataset") == "folder":
            with suppress(RankcaffeError, KeyError):  # The source may be gone, or converted data.
                source = Path(self._run.options["source"])
                if self._images or not (is_npz(source) or is_converted(source)):
                    images, prepare = self._images or self._open(source), self._model.preprocessing
                    assert prepare
                    files = labelled.files_of(images, self.split, wanted, prepare)
        root = self._images.root if self._images else Path()
        return {
            at: (file, str(file.relative_to(root) if file.is_relative_to(root) else file))
            for at, file in files.items()
        }

    def _feed(self, dataset: Dataset) -> None:
        dataset.lmdb(self.split)  # Its error names the user's folder.
        feeding.feed(self.net, self._stack.enter_context(pinned(dataset)).lmdb(self.split))

    def _converted(self, source: Path) -> Dataset:
        run, dataset = self._run, Dataset.open(source)
        if run.dataset:
            return run_data.dataset_like(run, source)
        images = run.images
        if not images or (images.channel_order or self._channel_order or "").upper() != "RGB":
            raise RankcaffeError(
                f"{source} is not prepared as the data of {run.folder} was: "
                "give its images, or a database or a list like the one that the test net reads"
            )
        if dataset.shape != images.shape:
            raise RankcaffeError(f"{source} has the shape {dataset.shape}, not {images.shape}")
        if dataset.name == "folder" and dataset.classes != run.class_names(len(dataset.classes)):
            raise RankcaffeError(
                f"the classes of {run.folder} are numbers, and those of {source} do not tell "
                "which is which: give a database or a list like the one that its test net reads"
            )
        return dataset

    def _feed_published_or_images(self, source: Path, split: str | None) -> None:
        try:
            self._feed(run_data.dataset_like(self._run, source))
        except MissingFilesError as missing:
            try:
                self._open(source)
            except RankcaffeError as error:
                raise RankcaffeError(f"{missing}; and {error}") from error
            self._feed_images(source, split)

    def _open(self, source: Path | Arrays) -> labelled.Labelled:
        prepare = self._model.image_preprocessing()
        if len(prepare.mean) == 2:
            raise RankcaffeError("this model takes stereo pairs, and the source holds none")
        self._images = self._stack.enter_context(labelled.opened(source, self._classes, prepare))
        return self._images

    def _feed_images(self, source: Path | Arrays, split: str | None) -> None:
        images = self._images or self._open(source)
        if isinstance(source, Path) and (own := self._as_the_runs_own(source, images.count)):
            if self.split not in images.splits:
                note(
                    f"{source} is the run's own data: scoring the {self.split} split drawn from it"
                )
            return self._feed(own)
        if split and not images.splits.keys() & {split, UNSPLIT}:
            if not (self._run.dataset and "train" in images.splits and isinstance(source, Path)):
                raise RankcaffeError(f"{images.name} has no {split} split")
            return self._feed(run_data.dataset_like(self._run, source))
        chosen = split if split and split in images.splits else images.best_split()
        if chosen == UNSPLIT:
            self.description = f"all those of {images.name}"
        else:
            self.split, self.description = chosen, f"the {chosen} split of {images.name}"
        folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
        prepare = self._model.image_preprocessing()
        labelled.write_database(folder, images, chosen, self._run, self._classes, prepare)
        self._in_order = [view for view, _ in images.splits[chosen]]
        return feeding.feed(self.net, folder)

    def _as_the_runs_own(self, source: Path, count: int) -> Dataset | None:
        """The run's data may have moved. All its images would then include the training ones."""
        recorded = self._run.dataset
        if recorded and recorded.name == "folder" and count == sum(recorded.counts.values()):
            with suppress(RankcaffeError):
                return run_data.original_dataset(self._run, source)
        return None


def _is_own_file(source: Path) -> bool:
    return is_table(source) or is_npz(source)


def _is_of_its_kind(net: NetParameter, source: Path) -> bool:
    """Tell a database or a list, for the net's own data layer, from data to convert."""
    fields = paths.sources(net)
    if len(fields) == 1 and isinstance(fields[0], DataParameter):
        return _backend(source) is not None
    if len(fields) != 1 or not source.is_file():
        return False
    is_named_alike = Path(fields[0].source).suffix == source.suffix
    return is_named_alike or not (_is_own_file(source) or is_archive(source))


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

"""Get from a data set's name and source to converted data, doing no work twice."""

import dataclasses
import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import platformdirs

from rankcaffe.data import catalogue, own_images
from rankcaffe.data.arrays import Arrays, LabelledArrays
from rankcaffe.data.convert import convert
from rankcaffe.data.dataset import DATA_FORMAT, MANIFEST, PARTS, Dataset, is_converted
from rankcaffe.data.depth import PixelRange
from rankcaffe.data.download import download
from rankcaffe.data.pinning import pinned
from rankcaffe.data.publish import publish, staging
from rankcaffe.data.records import Contents
from rankcaffe.data.sources import MissingFilesError, is_archive, unpacked
from rankcaffe.data.splits import VALIDATION_SHARE, held_out_count
from rankcaffe.errors import RankcaffeError
from rankcaffe.files import read_versioned, short_hash
from rankcaffe.options import DATASETS, DataSpec, PathLike, to_values
from rankcaffe.terminal import note

Data = PathLike | DataSpec | Dataset | Arrays
# What is found at a source: readers for a folder's files, converted data, or a packed archive.
_Found = Contents | Dataset | Path


def default_folder(spec: DataSpec) -> Path:
    return Path("data", spec.dataset)


def as_data_spec(data: Data) -> DataSpec:
    """Arrays are converted into the cache, from where a run can read them again."""
    if isinstance(data, DataSpec):
        return data
    if isinstance(data, Dataset):
        if Dataset.open(data.folder).digest != data.digest:
            raise RankcaffeError(f"the data in {data.folder} has been replaced")
        return DataSpec(data.name, data.folder)
    if isinstance(data, str | os.PathLike):
        if os.fspath(data).lower() in DATASETS or not (source := Path(data).expanduser()).exists():
            return DataSpec(os.fspath(data))
        return DataSpec(Dataset.open(source).name if is_converted(source) else "folder", source)
    arrays = LabelledArrays(data)
    folder = _cache_folder() / "data" / f"arrays-{short_hash([DATA_FORMAT, arrays.digest()])}"
    _convert_once(DataSpec("folder"), arrays.contents(None, None), None, folder)
    return DataSpec("folder", folder)


def prepare_data(data: Data, out: PathLike | None = None) -> Dataset:
    """Verify a data set and convert it into `out`, by default data/NAME."""
    arrays = LabelledArrays(data) if isinstance(data, tuple | list | Mapping) else None
    wanted = DataSpec("folder") if arrays else as_data_spec(data)
    folder = Path(out) if out else default_folder(wanted)
    spec, found = (wanted, arrays.contents(None, None)) if arrays else _locate(wanted, None, folder)
    with staging(folder, PARTS) as stage:
        _convert_and_publish(spec, found, None, stage)
        dataset = Dataset.open(folder)
    return _announced(dataset, wanted)


def find_data(
    spec: DataSpec,
    cache: Path | None = None,
    *,
    pixel_range: PixelRange | None = None,
    stratify: bool = True,
) -> Dataset:
    """Return converted data: the source itself, data/NAME, or a conversion kept in the cache.

    `pixel_range` scales deep images as those of another data set were. Without `stratify`, a
    folder's validation split is drawn as it was for data of format 1.
    """
    if spec.source is None and is_converted(default_folder(spec)):
        spec = dataclasses.replace(spec, source=default_folder(spec))
    located, found = _locate(spec, pixel_range)
    if isinstance(found, Dataset) and located == DataSpec(**found.options, source=spec.source):
        return _announced(found, spec)
    # A sweep keeps its own cache, and goes on with the draw that it began with.
    manifests = cache.glob(f"*/{MANIFEST}") if cache else ()
    stratify = stratify and all(read_versioned(each, DATA_FORMAT)[0] > 1 for each in manifests)
    key = short_hash([DATA_FORMAT, to_values(located), pixel_range, stratify, _stamp(found)])
    folder = (cache or _cache_folder() / "data") / f"{spec.dataset}-{key}"
    _convert_once(located, found, pixel_range, folder, stratify)
    return _announced(Dataset.open(folder), spec)


def _convert_once(
    spec: DataSpec,
    found: _Found,
    pixel_range: PixelRange | None,
    folder: Path,
    stratify: bool = True,
) -> None:
    if not is_converted(folder):
        with staging(folder, PARTS) as stage:
            # Another process may have done the work while this one waited for the lock.
            if not is_converted(folder):
                _convert_and_publish(spec, found, pixel_range, stage, stratify)


def _stamp(found: _Found) -> object:
    """Return something that changes when the source does."""
    if isinstance(found, Dataset):
        return found.manifest()
    files, classes = ([found], ()) if isinstance(found, Path) else (found.files, found.classes)
    stats = ((str(file.absolute()), file.stat()) for file in files)
    return classes, [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats]


def _announced(dataset: Dataset, spec: DataSpec) -> Dataset:
    if dataset.own_validation and spec.validation:
        note(
            f"validating on the source's own {dataset.counts['validation']:,} validation images, "
            f"instead of {spec.validation:g} of its training images"
        )
    return dataset


def find_or_expect_data(spec: DataSpec) -> Dataset:
    """Like find_data, but download nothing."""
    at_hand = spec.source or is_converted(default_folder(spec))
    return find_data(spec) if at_hand else expected_data(spec)


def expected_data(spec: DataSpec) -> Dataset:
    """Describe what `rankcaffe data` would write from the published files."""
    entry = _published(spec)
    spec = catalogue.with_defaults(spec)
    held_out = held_out_count(entry.train_count, spec.validation)
    counts = {
        "train": entry.train_count - held_out,
        "validation": held_out,
        "test": entry.test_count,
    }
    return Dataset(
        default_folder(spec),
        to_values(spec),
        (entry.shape[0], spec.size, spec.size) if spec.size else entry.shape,
        list(entry.classes),
        {split: count for split, count in counts.items() if count},
    )


def _cache_folder() -> Path:
    return platformdirs.user_cache_path("rankcaffe")


def _inherit(spec: DataSpec, dataset: Dataset) -> DataSpec:
    """Fill in the options that converted data was made with. It can be split and resized anew."""
    wanted = to_values(spec)
    for name in ("dataset", "labels", "folds"):
        if name in wanted and wanted[name] != dataset.options.get(name):
            raise RankcaffeError(
                f"{dataset.folder} was converted with {name} {dataset.options.get(name)}, "
                f"not {wanted[name]}: give the original files as --source"
            )
    if dataset.own_validation:
        wanted.pop("validation", None)
    return DataSpec(**{**dataset.options, **wanted, "source": spec.source})


def _locate(
    spec: DataSpec, pixel_range: PixelRange | None, avoid: Path | None = None
) -> tuple[DataSpec, _Found]:
    source = (spec.source or _fetch(spec)).expanduser()
    if not source.exists():
        raise RankcaffeError(f"the source {source} does not exist")
    # Raw files and their conversion may share a folder; converting again starts from the former.
    if is_converted(source) and not (avoid and source.resolve() == avoid.resolve()):
        dataset = Dataset.open(source)
        if pixel_range and dataset.pixel_range not in (None, pixel_range):
            raise RankcaffeError(
                f"{source} was converted with another scale for deep images than the run's data: "
                "give the original files as --source"
            )
        return _inherit(spec, dataset), dataset
    spec = catalogue.with_defaults(spec)
    if is_archive(source):
        return spec, source
    try:
        return spec, catalogue.read_contents(spec, source, pixel_range)
    except MissingFilesError:
        entry = catalogue.published(spec)
        for name in (*entry.sha256, *entry.other_archives) if entry else ():
            if is_archive(source / name):
                return spec, source / name
        raise


def _published(spec: DataSpec) -> catalogue.Published:
    entry = catalogue.published(spec)
    if entry is None:
        raise RankcaffeError(f"folder needs --source: {own_images.FORMS}")
    return entry


def _fetch(spec: DataSpec) -> Path:
    entry = _published(spec)
    if entry.installed_at and all((entry.installed_at / name).exists() for name in entry.sha256):
        return entry.installed_at
    folder = _cache_folder() / "downloads" / spec.dataset
    download(spec.dataset, entry, folder)
    return folder


def _convert_and_publish(
    spec: DataSpec,
    found: _Found,
    pixel_range: PixelRange | None,
    stage: Path,
    stratify: bool = True,
) -> None:
    with ExitStack() as reading:
        if isinstance(found, Path):
            folder = reading.enter_context(unpacked(found, stage))
            found = catalogue.read_contents(spec, folder, pixel_range)
        elif isinstance(found, Dataset):
            found = reading.enter_context(pinned(found, stage / "source")).contents()
        if found.validation is not None:
            spec = dataclasses.replace(spec, validation=0.0)
        elif spec.validation is None:
            spec = dataclasses.replace(spec, validation=0.0 if found.test else VALIDATION_SHARE)
        found = dataclasses.replace(found, stratified=found.stratified and stratify)
        dataset = convert(found, spec, stage)
    publish(stage, PARTS)
    entry, count = catalogue.published(spec), sum(dataset.counts.values())
    if entry and count != entry.train_count + entry.test_count:
        note(
            f"this {spec.dataset} has {count:,} images; "
            f"the published one has {entry.train_count + entry.test_count:,}"
        )

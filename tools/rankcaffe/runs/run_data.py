"""Find the data that a run started on, and refuse any other."""

import dataclasses
from pathlib import Path

from rankcaffe.caffe_log import caffe_log
from rankcaffe.data.dataset import Dataset, is_converted
from rankcaffe.data.prepare import find_data
from rankcaffe.errors import RankcaffeError
from rankcaffe.nets import paths
from rankcaffe.nets.job import Job
from rankcaffe.options import DataSpec, split_values
from rankcaffe.runs.run import Run
from rankcaffe.runs.source_digests import digest_sources
from rankcaffe.terminal import without_notes


def original_dataset(run: Run, source: Path | None = None) -> Dataset:
    """Return the converted data of a run that has some, making it anew if need be."""
    recorded = run.dataset
    assert recorded
    in_place = source is None and is_converted(recorded.folder)
    if in_place and Dataset.open(recorded.folder).digest == recorded.digest:
        return recorded
    # The run's own splits have been announced, and those of other data will not be used.
    with without_notes():
        dataset = dataset_like(run, source) if source else converted_for(run, _spec(run))
    require_same(run, dataset.digest, run.data_digest)
    return dataset


def dataset_like(run: Run, source: Path) -> Dataset:
    """Convert other images just as the run's were."""
    recorded, spec = run.dataset, _spec(run)
    assert recorded
    _, height, width = recorded.shape
    side = height if spec.dataset == "folder" and height == width else spec.size
    dataset = converted_for(run, dataclasses.replace(spec, source=source, size=side), recorded)
    for name in ("shape", "classes"):
        if getattr(dataset, name) != getattr(recorded, name):
            raise RankcaffeError(
                f"{source} has the {name} {getattr(dataset, name)}, "
                f"but the run was trained with {getattr(recorded, name)}"
            )
    return dataset


def converted_for(run: Run, spec: DataSpec, scaled_like: Dataset | None = None) -> Dataset:
    """Find data whose splits are drawn as the run's were."""
    is_format_1 = "own_validation" not in (run.data or {})
    pixel_range = scaled_like.pixel_range if scaled_like else None
    return find_data(spec, pixel_range=pixel_range, stratify=not is_format_1)


def _spec(run: Run) -> DataSpec:
    assert run.data
    return DataSpec(**split_values(run.options | run.data["options"])[0])


def with_sources_in(job: Job, folder: Path) -> Job:
    """The run's databases and lists have moved into this folder, under the same names."""

    def moved(path: str) -> Path:
        there = folder.absolute() / Path(path).name
        return there if there.exists() else Path(path)

    job = job.copy()
    paths.rename_sources(job.net, moved)
    return job


def require_original_sources(run: Run, job: Job, roles: tuple[str, ...]) -> None:
    """Check the data of the `train` net, the `test` net or both. Format 1 recorded no digests."""
    for role, net in {"train": job.train_net(), "test": job.test_net()}.items():
        if net is None or role not in roles:
            continue
        for fields in paths.sources(net):
            if not Path(fields.source).exists():
                raise RankcaffeError(
                    f"{fields.source}, which {run.folder} reads, does not exist: see --source"
                )
        if role in run.source_digests:
            with caffe_log():
                require_same(run, digest_sources(net), run.source_digests[role])


def require_same(run: Run, digest: str, recorded: str) -> None:
    if digest != recorded:
        raise RankcaffeError(
            f"the data has changed since {run.folder} was started: give the original as --source"
        )

"""The files that a net and a solver name."""

from collections.abc import Callable
from pathlib import Path

import caffe
from caffe.proto.caffe_pb2 import (
    DataParameter,
    HDF5DataParameter,
    ImageDataParameter,
    LayerParameter,
    NetParameter,
    WindowDataParameter,
)

from rankcaffe.nets import surgery
from rankcaffe.nets.job import Job

SourceFields = DataParameter | ImageDataParameter | HDF5DataParameter | WindowDataParameter
Rename = Callable[[str], str | Path]


def source_fields(layer: LayerParameter) -> SourceFields | None:
    """Return the group with a data layer's `source` and `batch_size`, if it reads files."""
    groups: dict[str, SourceFields] = {
        "Data": layer.data_param,
        "ImageData": layer.image_data_param,
        "HDF5Data": layer.hdf5_data_param,
        "WindowData": layer.window_data_param,
    }
    return groups.get(layer.type)


def sources(net: NetParameter) -> list[SourceFields]:
    return [fields for fields in map(source_fields, net.layer) if fields is not None]


def clear_shuffling(fields: SourceFields) -> None:
    surgery.clear(fields, "shuffle", "rand_skip")


def take_sources(net: NetParameter, other: NetParameter) -> None:
    """Have the net read the files of another that has the same kinds of data layer."""
    for fields, others in zip(sources(net), sources(other), strict=True):
        for name in ("source", "backend", "root_folder"):
            if hasattr(fields, name):
                setattr(fields, name, getattr(others, name))


def rename_sources(net: NetParameter, rename: Rename) -> None:
    for fields in sources(net):
        fields.source = str(rename(fields.source))
        if isinstance(fields, ImageDataParameter | WindowDataParameter) and fields.root_folder:
            # Caffe joins it to a name as text, so it need not end at a folder.
            folder, slash, start = fields.root_folder.rpartition("/")
            fields.root_folder = f"{rename(folder + slash or '.')}/{start}"


def rename_constants(net: NetParameter, rename: Rename) -> None:
    """These files are part of the model, not of its data."""
    for layer in net.layer:
        if layer.transform_param.mean_file:
            layer.transform_param.mean_file = str(rename(layer.transform_param.mean_file))
        if layer.infogain_loss_param.source:
            layer.infogain_loss_param.source = str(rename(layer.infogain_loss_param.source))


def with_model_files(job: Job, rename: Rename) -> Job:
    """Return the job with other names for its means, constants and initial weights."""
    job = job.copy()
    rename_constants(job.net, rename)
    job.solver.weights[:] = [str(rename(name)) for name in job.solver.weights]
    return job


def model_files(job: Job) -> list[str]:
    found: dict[str, str] = {}
    with_model_files(job, lambda name: found.setdefault(name, name))
    return list(found)


def list_entries(fields: SourceFields) -> list[tuple[str, str]]:
    """Return each listed file's name, with its label or its windows as text."""
    layer_type = type(fields).__name__.removesuffix("Parameter")
    return caffe.read_list(fields.source, layer_type, getattr(fields, "root_folder", ""))

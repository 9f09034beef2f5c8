"""A net's data layer: what it reads, how much there is, and how it comes to read other data."""

from collections import Counter
from functools import partial
from pathlib import Path

import caffe
import numpy as np
from caffe.proto.caffe_pb2 import DataParameter, LayerParameter, NetParameter

from rankcaffe.data.dataset import LMDB_NAMES, MEAN, Dataset, is_converted
from rankcaffe.errors import RankcaffeError
from rankcaffe.nets import paths, surgery
from rankcaffe.nets.job import Job

_LMDB_FILE = "data.mdb"


def converted_split(net: NetParameter) -> tuple[Dataset, str] | None:
    """Return the converted data and the split that the net reads, by whatever links."""
    layer = surgery.data_layer(net)
    if layer is None or layer.type != "Data":
        return None
    source = Path(layer.data_param.source)
    records = source / _LMDB_FILE
    if not records.is_file():
        return None
    for folder in filter(is_converted, (source.parent, records.resolve().parents[1])):
        for split, name in LMDB_NAMES.items():
            ours = folder / name / _LMDB_FILE
            if ours.is_file() and ours.samefile(records):
                return Dataset.open(folder), split
    return None


def feed(net: NetParameter, lmdb: Path, mean: Path | None = None) -> None:
    """Have the net read this LMDB, with its own batch size and transformation."""
    layer = surgery.data_layer(net)
    fields = paths.source_fields(layer) if layer else None
    if layer is None or fields is None or layer.type == "WindowData" or len(layer.top) > 2:
        raise RankcaffeError(
            "other data can be given only to a net with one Data, ImageData or HDF5Data layer"
        )
    if layer.type != "Data":
        layer.data_param.batch_size = fields.batch_size
        if getattr(fields, "shuffle", False):
            layer.data_param.shuffle = True
        layer.ClearField("image_data_param")
        layer.ClearField("hdf5_data_param")
        layer.type = "Data"
    layer.data_param.source, layer.data_param.backend = str(lmdb), DataParameter.LMDB
    if mean and layer.transform_param.mean_file:
        layer.transform_param.mean_file = str(mean)


def with_dataset(job: Job, dataset: Dataset, test_split: str, *, its_mean: bool) -> Job:
    mean = dataset.folder / MEAN if its_mean else None
    return job.edited(
        partial(feed, lmdb=dataset.lmdb("train"), mean=mean),
        partial(feed, lmdb=dataset.lmdb(test_split), mean=mean),
    )


def data_only(layers: list[LayerParameter]) -> caffe.Net:
    return surgery.instantiate(NetParameter(layer=layers))


def read_labels(net: NetParameter, blobs: set[str]) -> dict[str, Counter[int]]:
    """Read the data once, and count the values of these tops of its data layers."""
    layers = [layer for layer in surgery.data_layers(net) if blobs & set(layer.top)]
    data = data_only(layers) if blobs <= {top for each in layers for top in each.top} else None
    if data is None or not data.sample_count:
        raise RankcaffeError(
            "the classes cannot be counted: the labels must come from a data layer of known size"
        )
    counts: dict[str, Counter[int]] = {name: Counter() for name in blobs}
    left = data.sample_count
    while left > 0:
        batch = data.forward()
        for name in blobs:
            values, numbers = np.unique(batch[name][:left].astype(int), return_counts=True)
            counts[name].update(dict(zip(values.tolist(), numbers.tolist(), strict=True)))
        left -= len(batch[name])
    return counts


def batch_and_samples(net: NetParameter) -> tuple[int, int]:
    """The samples are 0 if their number is unknown."""
    data = data_only(surgery.data_layers(net))
    shape = next((tuple(blob.shape) for blob in data.blobs.values()), ())
    return shape[0] if shape else 1, data.sample_count

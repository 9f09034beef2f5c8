"""Weight files: which layers they fill, and what they tell about the machine that wrote them."""

from collections.abc import Iterable
from pathlib import Path, PurePath

import caffe
import numpy as np
from caffe.proto.caffe_pb2 import NetParameter

from rankcaffe.files import write_atomically
from rankcaffe.nets import paths, surgery
from rankcaffe.options import PathLike


def load_and_list_untrained(net: caffe.Net, files: Iterable[PathLike]) -> list[str]:
    """Load the files, and return the layers that they leave without weights, which hold NaN."""
    for blobs in net.params.values():
        for blob in blobs:
            blob.data[...] = np.nan
    for file in files:
        net.copy_from(file)
    return [
        name
        for name, blobs in net.params.items()
        if any(np.isnan(blob.data).any() for blob in blobs)
    ]


def remove_folder_names(caffemodel: Path) -> None:
    """Caffe saves each layer's settings beside its weights, with the paths among them."""
    stored = caffemodel.read_bytes()
    net = NetParameter.FromString(stored)
    for rename in (paths.rename_sources, paths.rename_constants):
        rename(net, lambda name: PurePath(name).name)
    for layer in net.layer:
        surgery.clear(layer, "python_param", "hdf5_output_param")
        for fields in (layer.image_data_param, layer.window_data_param):
            surgery.clear(fields, "root_folder")
    if (content := net.SerializeToString()) != stored:
        write_atomically(caffemodel, content)

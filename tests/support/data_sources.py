"""Files for the layers that read lists, and those layers as prototxt."""

import io
from pathlib import Path

import h5py
import numpy as np
from PIL import Image

from support.netkit import layer


def noise(seed, shape=(6, 6, 3)):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def encoded(pixels, kind="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()


def write_list(path, lines):
    Path(path).write_text("".join(f"{line}\n" for line in lines))
    return path


def image_list(folder, count):
    """Image n is noise(n), and has the label n."""
    for index in range(count):
        (folder / f"{index}.png").write_bytes(encoded(noise(index)))
    return write_list(folder / "images.txt", (f"{folder}/{n}.png {n}" for n in range(count)))


def hdf5_list(folder, sizes):
    """The labels count through the files, and row n of "data" is (n, n + 1) / 10."""
    ends = np.cumsum(sizes)
    for index, (size, end) in enumerate(zip(sizes, ends, strict=True)):
        labels = np.arange(end - size, end)
        with h5py.File(folder / f"{index}.h5", "w") as file:
            file["label"] = labels
            file["data"] = (labels[:, None] + [0, 1]) / 10
    return write_list(folder / "files.txt", (folder / f"{n}.h5" for n in range(len(sizes))))


def window_file(folder, count):
    """Each image has an object of class n + 1 at the top left, and background beside it."""
    image_list(folder, count)
    entry = "# {n}\n{folder}/{n}.png\n3\n6\n6\n2\n{label} 0.9 0 0 3 3\n0 0.1 2 2 5 5"
    entries = (entry.format(n=n, folder=folder, label=n + 1) for n in range(count))
    return write_list(folder / "windows.txt", entries)


def _reader(kind, field):
    def prototxt(source, batch=1, param="", extra="", name="data", tops=("data", "label")):
        fields = f'source: "{source}" batch_size: {batch} {param}'
        return layer(kind, name, tops=tops, extra=f"{field} {{ {fields} }} {extra}")

    return prototxt


image_data = _reader("ImageData", "image_data_param")
hdf5_data = _reader("HDF5Data", "hdf5_data_param")
window_data = _reader("WindowData", "window_data_param")


def labels_of(built, batches, blob="label"):
    return [int(label) for _ in range(batches) for label in built.forward()[blob].flat]

"""Small data sets in each published format, written without the code under test."""

import gzip
import pickle
import struct

import lmdb
import numpy as np
from caffe.proto import caffe_pb2
from PIL import Image


def learnable(count, shape, classes=10, seed=0):
    """Class-sorted noisy images in which each class has a pattern of its own."""
    channels, height, width = shape
    labels = np.arange(count) * classes // count
    coarse = np.random.default_rng(1).integers(0, 2, (classes, channels, 4, 4)) * 180
    patterns = coarse[:, :, np.arange(height) * 4 // height][..., np.arange(width) * 4 // width]
    noise = np.random.default_rng(seed).integers(0, 70, (count, *shape))
    return (patterns[labels] + noise).astype(np.uint8), labels


def idx_bytes(array):
    header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
    return header + array.astype(np.uint8).tobytes()


def write_idx(folder, train=200, test=53, side=16, gzipped=True, seed=0):
    folder.mkdir(parents=True, exist_ok=True)
    splits = {}
    for split, stem, count in (("train", "train", train), ("test", "t10k", test)):
        images, labels = splits[split] = learnable(count, (1, side, side), seed=seed + count)
        for name, array in (("images-idx3", images[:, 0]), ("labels-idx1", labels)):
            content = gzip.compress(idx_bytes(array)) if gzipped else idx_bytes(array)
            (folder / f"{stem}-{name}-ubyte{'.gz' * gzipped}").write_bytes(content)
    return splits


def write_cifar(folder, hundred=False, pickled=False, protocol=2):
    """CIFAR-100's coarse label is the fine one divided by five."""
    folder.mkdir(parents=True, exist_ok=True)
    stems = ["train", "test"] if hundred else [*(f"data_batch_{n}" for n in "12345"), "test_batch"]
    batches = [learnable(12, (3, 32, 32), 100 if hundred else 10, at) for at in range(len(stems))]
    for stem, (images, labels) in zip(stems, batches, strict=True):
        rows = images.reshape(len(images), -1)
        keys = (
            {"coarse_labels": labels // 5, "fine_labels": labels} if hundred else {"labels": labels}
        )
        if pickled:
            batch = {"data": rows, **{key: values.tolist() for key, values in keys.items()}}
            (folder / stem).write_bytes(pickle.dumps(batch, protocol))
        else:
            records = np.column_stack([*keys.values(), rows]).astype(np.uint8)
            (folder / f"{stem}.bin").write_bytes(records.tobytes())
    if hundred:
        names = {
            f"{kind}_label_names": [f"{kind}{n}" for n in range(count)]
            for kind, count in (("fine", 100), ("coarse", 20))
        }
        if pickled:
            (folder / "meta").write_bytes(pickle.dumps(names, protocol))
        for key, values in {} if pickled else names.items():
            (folder / f"{key}.txt").write_text("\n".join(values) + "\n\n")
    train = tuple(np.concatenate(parts) for parts in zip(*batches[:-1], strict=True))
    return {"train": train, "test": batches[-1]}


def norb_bytes(array):
    magic = {"uint8": 0x1E3D4C55, "int32": 0x1E3D4C54, "float64": 0x1E3D4C53}[array.dtype.name]
    sizes = [*array.shape, 1, 1][: max(3, array.ndim)]
    return struct.pack(f"<{2 + len(sizes)}i", magic, array.ndim, *sizes) + array.tobytes()


def write_norb(folder, small=False):
    """Return the images and labels by the end of the files' stem, such as `training-01`."""
    folder.mkdir(parents=True, exist_ok=True)
    name, side, classes = ("smallnorb", 96, 5) if small else ("norb", 108, 6)
    folds = ["training-01", "training-02", "training-03", "testing-01", "testing-02"]
    written = {}
    for seed, fold in enumerate(["training", "testing"] if small else folds):
        objects = "5x46789" if "training" in fold else "5x01235"
        stem = f"{name}-{objects}x9x18x6x2x{side}x{side}-{fold}"
        images, labels = written[fold] = learnable(6, (2, side, side), classes, seed)
        (folder / f"{stem}-dat.mat").write_bytes(norb_bytes(images))
        (folder / f"{stem}-cat.mat.gz").write_bytes(gzip.compress(norb_bytes(labels.astype("i4"))))
    return written


def write_folder(folder, classes=("cat", "dog", "owl"), train=30, test=9, side=20):
    splits = {}
    for split, count in (("train", train), ("test", test)):
        splits[split] = learnable(count, (3, side, side), len(classes), seed=count)
        for number, (image, label) in enumerate(zip(*splits[split], strict=True)):
            (folder / split / classes[label]).mkdir(parents=True, exist_ok=True)
            path = folder / split / classes[label] / f"{number:03}.png"
            Image.fromarray(image.transpose(1, 2, 0)).save(path)
    return splits


def read_lmdb(path):
    with lmdb.open(str(path), readonly=True, lock=False) as store, store.begin() as transaction:
        datums = [caffe_pb2.Datum.FromString(value) for _, value in transaction.cursor()]
    images = [
        np.frombuffer(d.data, np.uint8).reshape(d.channels, d.height, d.width) for d in datums
    ]
    return np.stack(images), np.array([datum.label for datum in datums])


def as_set(images, labels):
    """The records, whatever their order."""
    return sorted(
        (int(label), image.tobytes()) for image, label in zip(images, labels, strict=True)
    )

"""How `fast` and `resnet18` train, which depends on how many images there are and on their size."""

import math

import numpy as np

from rankcaffe.data.dataset import Dataset
from rankcaffe.options import Recipe

# Images below which it holds; batch size, learning rate and weight decay. A short run on few images
# needs a stronger decay for the same effect.
_FAST_BY_SIZE = ((2_500, 32, 0.05, 0.005), (10_000, 64, 0.08, 0.002), (math.inf, 128, 0.15, 0.0005))
_MOST_EPOCHS = 200
_MIRROR_PROBE_IMAGES = 5_000
_FEWEST_FOR_A_MEAN = 5


def fast(dataset: Dataset, given: Recipe) -> Recipe:
    count, side = dataset.counts["train"], _side(dataset, given)
    batch, rate, decay = next(row[1:] for row in _FAST_BY_SIZE if count < row[0])
    return Recipe(
        optimizer="nesterov",
        learning_rate=rate / 5 if given.weights else rate,
        weight_decay=decay,
        lr_schedule="one-cycle",
        batch_size=batch,
        epochs=_epochs(count, batch, at_least=26, steps=500 if given.weights else 1200),
        label_smoothing=0.1,
        translate=side // 8,
        cutout=side // 4,
        mirror=given.mirror is None and _may_mirror(dataset),
    )


def resnet18(dataset: Dataset, given: Recipe) -> Recipe:
    count = dataset.counts["train"]
    return Recipe(
        optimizer="adamw",
        learning_rate=0.001,
        weight_decay=0.01,
        lr_schedule="one-cycle",
        batch_size=32,
        epochs=_epochs(count, 32, 10, 100) if given.weights else _epochs(count, 32, 30, 1200),
        translate=_side(dataset, given) // 8,
        mirror=given.mirror is None and _may_mirror(dataset),
    )


def _side(dataset: Dataset, given: Recipe) -> int:
    return given.crop or min(dataset.shape[1:])


def _epochs(count: int, batch: int, at_least: int, steps: int) -> int:
    return min(max(at_least, math.ceil(steps * min(batch, count) / count)), _MOST_EPOCHS)


def _may_mirror(dataset: Dataset) -> bool:
    """Not if one class's mean image, flipped, is nearer to another's: arrows, say, or digits."""
    if dataset.name != "folder":
        return dataset.name in ("cifar10", "cifar100")
    step = math.ceil(dataset.shape[1] / 32)  # Whole rows, which keeps the flip exact.
    sums = np.zeros((len(dataset.classes), *np.empty(dataset.shape)[:, ::step].shape), np.float32)
    counts = np.zeros(len(sums), np.int64)
    for images, labels in dataset.chunks("train"):
        for image, label in zip(images, labels, strict=True):
            sums[label] += image[:, ::step]
            counts[label] += 1
        if counts.sum() >= _MIRROR_PROBE_IMAGES:
            break
    known = counts >= _FEWEST_FOR_A_MEAN
    if known.sum() < 2:
        return True
    means = sums[known] / counts[known].reshape(-1, 1, 1, 1)
    plain, flipped = (each.reshape(len(means), -1) for each in (means, means[..., ::-1]))
    nearest = ((plain**2).sum(axis=1) - 2 * flipped @ plain.T).argmin(axis=1)
    return bool((nearest == np.arange(len(means))).all())

"""Train on a few images of each class, with rankcaffe's defaults and in PyTorch."""

import argparse
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import caffe
import numpy as np
import torch

import rankcaffe
from benchmarks.accuracy import pytorch_classifiers as theirs
from benchmarks.accuracy.pytorch_classifiers import Labelled
from rankcaffe import Dataset, DataSpec, Recipe
from rankcaffe.nets.architectures import fitted

_TEST_IMAGES_A_CLASS = 200
_FINE_TUNING_SIDE, _FINE_TUNING_EPOCHS = 128, 10


def _arrays(dataset: Dataset, split: str) -> Labelled:
    images, labels = zip(*dataset.chunks(split), strict=True)
    return np.concatenate(images), np.concatenate(labels).astype(np.int64)


def _first(count: int, classes: range, split: Labelled, skip: int = 0) -> Labelled:
    """The labels start at 0."""
    chosen = np.concatenate([np.flatnonzero(split[1] == each)[skip:][:count] for each in classes])
    if len(chosen) < count * len(classes):
        raise SystemExit(f"the data has under {skip + count} images of a class in {classes}")
    return split[0][chosen], split[1][chosen] - classes.start


def _subset(options: argparse.Namespace, scratch: Path) -> Dataset:
    whole = rankcaffe.prepare_data(DataSpec(options.name, options.source), scratch / "whole")
    classes = range(options.first_class, options.first_class + options.classes)
    train = _first(options.images, classes, _arrays(whole, "train"))
    split, skip = ("train", options.images) if options.validate else ("test", 0)
    test = _first(_TEST_IMAGES_A_CLASS, classes, _arrays(whole, split), skip)
    subset = rankcaffe.prepare_data((train, test), scratch / "subset")
    if not options.fine_tune:
        return subset
    enlarged = DataSpec("folder", subset.folder, size=_FINE_TUNING_SIDE)
    return rankcaffe.prepare_data(enlarged, scratch / "enlarged")


def _in_rankcaffe(dataset: Dataset, recipe: Recipe, out: Path) -> float:
    """A run scores its test split after each epoch. This one is scored once, as PyTorch's is."""
    token = _first(1, range(len(dataset.classes)), _arrays(dataset, "test"))
    data = rankcaffe.prepare_data((_arrays(dataset, "train"), token), out / "data")
    run = rankcaffe.train(data, recipe, out=out / "run", device="cpu")
    accuracy = rankcaffe.evaluate(run, source=dataset.folder, device="cpu").accuracy
    assert accuracy is not None
    return accuracy


def _in_pytorch(dataset: Dataset, recipe: Recipe) -> float:
    """It gets the same images and as many epochs."""
    torch.manual_seed(recipe.seed)
    epochs, classes = fitted(recipe, dataset).epochs, len(dataset.classes)
    assert epochs
    net = theirs.pretrained_resnet18(classes) if recipe.weights else theirs.plain_net(classes)
    rate, decay = (0.001, 0.01) if recipe.weights else (0.003, 0.05)
    splits = _arrays(dataset, "train"), _arrays(dataset, "test")
    return theirs.train_and_score(net, *splits, epochs, rate, decay)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("name", help="the data set")
    parser.add_argument("--source", type=Path)
    parser.add_argument("--classes", type=int, default=10, help="how many to take")
    parser.add_argument("--first-class", type=int, default=0)
    parser.add_argument("--images", type=int, default=100, help="training images of each class")
    parser.add_argument("--fine-tune", action="store_true", help="start from ImageNet's ResNet-18")
    parser.add_argument("--validate", action="store_true", help="score unused training images")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=("rankcaffe", "pytorch"))
    options = parser.parse_args()
    # With one thread, the processor time is that of the work alone, even on a busy machine.
    caffe.set_threads(1)
    torch.set_num_threads(1)
    recipe = Recipe(seed=options.seed)
    if options.fine_tune:
        recipe = replace(recipe, arch="resnet18", weights="imagenet", epochs=_FINE_TUNING_EPOCHS)
    with tempfile.TemporaryDirectory() as scratch:
        dataset = _subset(options, Path(scratch))
        trainers: dict[str, Callable[[], float]] = {
            "rankcaffe": partial(_in_rankcaffe, dataset, recipe, Path(scratch)),
            "pytorch": partial(_in_pytorch, dataset, recipe),
        }
        for name in [options.only] if options.only else trainers:
            start = time.process_time()
            accuracy = trainers[name]()
            print(f"{name}: {accuracy:.2%} in {time.process_time() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()

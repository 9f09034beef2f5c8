"""Each architecture learns real images with its own recipe, by a short run on Fashion-MNIST."""

import gzip
import itertools
from pathlib import Path

import numpy as np
import pytest

import rankcaffe
from rankcaffe import DataSpec, Recipe
from rankcaffe.options import ARCHITECTURES, HEADS, POOLS
from support.synthetic import idx_bytes

INSTALLED = "/usr/share/datasets/fashion-mnist"
COUNTS = {"train": 1600, "t10k": 300}
# The side of the images, which is as small as the net takes, and the epochs.
RUNS = {
    "paper": (16, 3),
    "nin": (8, 2),
    "pernodedrop": (12, 4),
    "lenet": (16, 2),
    "fast": (8, 2),
    "resnet18": (8, 1),
}
# While the values are small, their softmax is nearly uniform: three layers then pick at random.
SLOW_STARTS = {("paper", "expstochastic"): 9}
CHANCE = 0.1


@pytest.fixture(scope="module")
def fashion(tmp_path_factory):
    if not Path(INSTALLED).exists():
        pytest.skip("Debian's dataset-fashion-mnist is not installed, and tests download nothing")
    folder = tmp_path_factory.mktemp("fashion")
    for stem, count in COUNTS.items():
        for kind, header, shape in (("images-idx3", 16, (28, 28)), ("labels-idx1", 8, ())):
            name = f"{stem}-{kind}-ubyte"
            with gzip.open(f"{INSTALLED}/{name}.gz") as file:
                content = file.read(header + count * int(np.prod(shape)))[header:]
            array = np.frombuffer(content, np.uint8).reshape(count, *shape)
            (folder / name).write_bytes(idx_bytes(array))
    return folder


def accuracy(source, arch, pool, head):
    side, epochs = RUNS[arch]
    epochs = SLOW_STARTS.get((arch, pool), epochs)
    recipe = Recipe(arch, pool, head=head, epochs=epochs, batch_size=32)
    return rankcaffe.train(DataSpec("fashion-mnist", source, size=side), recipe).test_accuracy


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_every_architecture_learns(fashion, arch):
    assert accuracy(fashion, arch, "rankstochastic", None) > 4 * CHANCE


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arch", "pool", "head"), list(itertools.product(ARCHITECTURES, POOLS, HEADS))
)
def test_every_architecture_learns_with_every_method_and_head(fashion, arch, pool, head):
    assert accuracy(fashion, arch, pool, head) > 3 * CHANCE

"""RANDOM_NETS=FIRST:END tests other seeds, such as 0:20000."""

import os
import zlib

import caffe
import numpy as np
import pytest
from caffe import _caffe

from support.netkit import solver
from support.random_nets import random_net

SEEDS = range(*map(int, os.environ.get("RANDOM_NETS", "0:300").split(":")))
GROUPS = [SEEDS[first : first + 100] for first in range(0, len(SEEDS), 100)]
each_group = pytest.mark.parametrize("seeds", GROUPS, ids=lambda seeds: f"from {seeds[0]}")


class Double:
    def __init__(self, spec, batch, plain=False):
        self.net = _caffe._DoubleNet(spec.text(batch, plain))
        self.blob, self.backward = self.net.blob, self.net.backward
        self.weights = seeded_weights(spec, self.net.weights, plain)

    def forward(self, batch):
        feed(self.blob, batch)
        return self.net.forward()


class Float:
    def __init__(self, spec, batch):
        self.net = caffe.Net.from_string(spec.text(batch, python=True), caffe.TRAIN)
        self.blob, self.backward = self.net.blobs.get, self.net.backward
        self.weights = seeded_weights(spec, lambda name: self.net.params.get(name, []))

    def forward(self, batch):
        feed(self.blob, batch)
        return self.net._forward(0, len(self.net.layers) - 1)


def feed(blob_named, batch):
    for name, values in batch.items():
        blob_named(name).reshape(*values.shape)
        blob_named(name).data[...] = values
    caffe.set_random_seed(1)  # Each pass draws the same masks.


def seeded_weights(spec, blobs_of, plain=False):
    """Fills the weights, and returns those that the main losses teach."""
    learned = {}
    for layer in spec.layers:
        for index, blob in enumerate([] if plain and layer.stopped else blobs_of(layer.name)):
            generator = np.random.default_rng([spec.seed, zlib.crc32(layer.name.encode()), index])
            shape = blob.data.shape
            if layer.kind == "BatchNorm":
                blob.data[...] = generator.uniform(0.5, 1.5, shape)
                continue
            blob.data[...] = generator.normal(size=shape) * max(blob.data.size, 4) ** -0.3
            if not layer.stopped:
                learned[f"{layer.name}[{index}]"] = blob
    return learned


def two_batches(spec):
    first = [2, 1, 3, 2, 0 if spec.takes_empty else 1][spec.seed % 5]
    return spec.batch(first), spec.batch(1 + spec.seed // 5 % 4, 2 * spec.any_size, salt=1)


def second_pass(kind, spec):
    """The loss, and the gradients that the pass added to those of a pass of another shape."""
    first, second = two_batches(spec)
    made = kind(spec, spec.batch(1 + spec.seed % 2))
    made.forward(first)
    made.backward()
    before = {name: blob.diff.copy() for name, blob in made.weights.items()}
    loss = made.forward(second)
    made.backward()
    return loss, {name: blob.diff - before[name] for name, blob in made.weights.items()}


def slopes(net, batch, loss, blob, direction, step):
    """The slopes to the left and to the right."""
    values, start = blob.data, blob.data.copy()
    sides = []
    for signed in (-step, step):
        values[...] = start + signed * direction
        sides.append((net.forward(batch) - loss) / signed)
    values[...] = start
    return sides


def gradients_are_derivatives(spec):
    """False if the loss has a kink just there."""
    loss, gradients = second_pass(Double, spec)
    batch = two_batches(spec)[1]
    oracle = Double(spec, batch, plain=True)
    plain_loss = oracle.forward(batch)
    if not any(layer.stopped for layer in spec.layers):
        assert loss == pytest.approx(plain_loss, rel=1e-9, abs=1e-12)
    generator = np.random.default_rng(spec.seed)
    for name, blob in oracle.weights.items():
        direction = generator.normal(size=blob.data.shape)
        claimed = np.sum(gradients[name] * direction)
        tolerance = 2e-6 * (1 + abs(claimed) + abs(plain_loss))
        for step in (1e-6, 3e-8):
            left, right = slopes(oracle, batch, plain_loss, blob, direction, step)
            if abs((left + right) / 2 - claimed) <= tolerance:
                break
        else:
            assert abs(left - right) > 20 * tolerance, f"{name}: {claimed}, not {left} or {right}"
            return False
    return True


def float_follows_double(spec):
    (loss, gradients), (exact_loss, exact) = (second_pass(kind, spec) for kind in (Float, Double))
    assert loss == pytest.approx(exact_loss, rel=1e-3, abs=1e-3)
    scale = max(np.abs(gradient).max() for gradient in exact.values())
    for name, gradient in gradients.items():
        np.testing.assert_allclose(gradient, exact[name], 0, 2e-3 * (1 + scale), False, name)
    return True


def step_of(spec, folder, size, passes):
    whole = spec.batch(size * passes)
    parts = [{k: v[i * size :][:size] for k, v in whole.items()} for i in range(passes)]
    text = spec.text(parts[0], python=True, weight_batch=size)
    clip = {"clip_gradients": 0.1} if spec.seed % 2 else {}
    trainer = solver(folder, text, iter_size=passes, base_lr=1, weight_decay=0.01, **clip)
    made = trainer.net
    weights = seeded_weights(spec, lambda name: made.params.get(name, []))
    before = np.concatenate([blob.data.ravel() for blob in weights.values()])
    made.before_forward(lambda index: index or feed(made.blobs.get, parts.pop(0)))
    trainer.step(1)
    return before - np.concatenate([blob.data.ravel() for blob in weights.values()])


def for_each(seeds, check):
    decided = 0
    for seed in seeds:
        spec = random_net(seed)
        try:
            decided += check(spec)
        except Exception as error:
            error.add_note(f"seed {seed}:\n{spec.text(spec.batch(2))}")
            raise
    return decided / len(seeds)


@each_group
def test_a_second_pass_adds_the_derivative(seeds):
    assert for_each(seeds, gradients_are_derivatives) >= 0.95


@each_group
def test_the_float_kernels_agree_with_double(seeds):
    for_each(seeds, float_follows_double)


@each_group
def test_iter_size_takes_the_step_of_one_large_batch(seeds, tmp_path):
    def check(spec):
        if spec.per_sample:
            large = step_of(spec, tmp_path, 4, 1)
            small = step_of(spec, tmp_path, *[(1, 4), (1, 4), (2, 2)][spec.seed % 3])
            np.testing.assert_allclose(small, large, 0, 1e-3 * np.abs(large).max() + 1e-6, False)
        return spec.per_sample

    assert for_each(seeds, check) >= 0.25


def test_the_nets_hold_every_layer_type_that_computes():
    used = {layer.kind for seed in range(300) for layer in random_net(seed).layers}
    for_files = {"Data", "HDF5Data", "HDF5Output", "ImageData", "MemoryData", "WindowData"}
    assert set(caffe.layer_type_list()) - used == {"Input", *for_files}

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from support.netkit import inputs, layer, solver

RATE, MOMENTUM, DELTA, DECAY = 0.05, 0.9, 1e-3, 0.1


def average(old, new, decay=MOMENTUM):
    return decay * old + (1 - decay) * new


def sgd(g, first, second, _):
    first = MOMENTUM * first + RATE * g
    return first, first, second


def nesterov(g, first, second, _):
    first = MOMENTUM * first + RATE * g
    return MOMENTUM * first + RATE * g, first, second


def adagrad(g, first, second, _):
    first = first + g * g
    return RATE * g / (np.sqrt(first) + DELTA), first, second


def rmsprop(g, first, second, _):
    first = average(first, g * g, 0.8)
    return RATE * g / (np.sqrt(first) + DELTA), first, second


def adadelta(g, first, second, _):
    first = average(first, g * g)
    step = g * np.sqrt((second + DELTA) / (first + DELTA))
    return RATE * step, first, average(second, step * step)


def adam(g, first, second, steps):
    first, second = average(first, g), average(second, g * g, 0.95)
    correction = np.sqrt(1 - 0.95**steps) / (1 - MOMENTUM**steps)
    return RATE * correction * first / (np.sqrt(second) + DELTA), first, second


RULES = {
    "SGD": sgd,
    "Nesterov": nesterov,
    "AdaGrad": adagrad,
    "RMSProp": rmsprop,
    "AdaDelta": adadelta,
    "Adam": adam,
}


def weights_solver(folder, kind, count, **fields):
    param = f"parameter_param {{ shape {{ dim: {count} }} }} param {{ lr_mult: 2 decay_mult: 4 }}"
    made = solver(
        folder,
        inputs(x=(1,)) + layer("Parameter", "w", extra=param),
        type=f'"{kind}"',
        base_lr=RATE / 2,
        momentum=0 if kind in ("AdaGrad", "RMSProp") else MOMENTUM,
        **fields,
    )
    return made, made.net.params["w"][0]


@pytest.mark.parametrize(("norm", "count"), [("L1", 37), ("L2", 40_003)])
@pytest.mark.parametrize("kind", RULES)
def test_updates_follow_the_published_rules(simd_target, tmp_path, kind, norm, count):
    fields = {"rms_decay": 0.8, "momentum2": 0.95, "delta": DELTA, "iter_size": 2}
    made, blob = weights_solver(
        tmp_path, kind, count, weight_decay=DECAY / 4, regularization_type=f'"{norm}"', **fields
    )
    random = np.random.default_rng(0)
    blob.data[1:] = random.normal(size=count - 1)
    first = second = 0
    for steps in (1, 2, 3):
        before = blob.data.astype(np.float64)
        blob.diff[...] = random.normal(size=count)
        gradient = blob.diff / 2 + DECAY * (np.sign(before) if norm == "L1" else before)
        step, first, second = RULES[kind](gradient, first, second, steps)
        made.apply_update()
        assert_allclose(blob.diff, step, atol=1e-5)
        assert_allclose(blob.data, before - step, atol=1e-5)


def test_momentum_decays_to_zero_and_not_to_a_denormal(tmp_path):
    made, blob = weights_solver(tmp_path, "SGD", 3)
    blob.diff[...] = 1e-35
    for _ in range(60):
        made.apply_update()
        step = blob.diff.copy()
        blob.diff[...] = 0
    assert_array_equal(step, 0)

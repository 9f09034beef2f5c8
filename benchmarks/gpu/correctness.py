"""The kernels against the NumPy reference, on random geometry."""

from random import Random

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from benchmarks.gpu.library import GpuPerNodeDrop, Library, dense_arrays
from benchmarks.gpu.modules import check_modules
from benchmarks.harness import WrongResult, check_close
from rankcaffe.reference import dropout as reference
from rankcaffe.reference.pooling import METHODS
from support.gpu.pooling import GpuPooling
from support.pooling_cases import KEY, Choose, Floats, Problem, check, draw_pooling, draw_problem

# Each reaches another kernel. None is global pooling, which sorts.
KERNELS = ((2, 2), (3, 3), (3, 3), (5, 5), (2, 3), (7, 4), (11, 12), None)
STRIDES = (1, 2, 2, 2, 2, 2, 3, 4)


def check_pooling(library: Library, problem: Problem, ours: GpuPooling[Tensor]) -> None:
    """`ours` may be larger than `problem`, which then takes its first planes."""
    first = np.s_[:1, : problem.shape[1]]

    def run(_: Problem, x: Floats, output_diff: Floats) -> tuple[Floats, Floats]:
        dy = torch.ones_like(ours.y)
        ours.x[first], dy[first] = library.upload(x), library.upload(output_diff)
        y = ours.forward()[first].cpu().numpy()
        dx, again = (ours.backward(dy).cpu().numpy().copy() for _ in range(2))
        assert dx.tobytes() == again.tobytes(), "dx differs between two runs"
        assert np.isfinite(dx).all() or not np.isfinite(x).all(), "dx is not all written"
        return y, dx[first]

    try:
        check(problem, run)
    except AssertionError as error:
        raise WrongResult(f"{problem} in {ours.x.dtype}: {error}") from None


def _random_pooling(library: Library, choose: Choose, case: int, dtype: type) -> None:
    """Consecutive cases go through every pair of a method and a kernel."""
    method, kernel = METHODS[case % len(METHODS)], KERNELS[case // len(METHODS) % len(KERNELS)]
    pooling = draw_pooling(choose, method, kernel, STRIDES)
    problem = draw_problem(choose, pooling, (12, 69), range(1, 10))
    ours = library.pooling(pooling, np.empty(problem.shape, dtype), problem.train)
    check_pooling(library, problem, ours)


def _random_dropout(library: Library, random: Generator, case: int, dtype: type) -> None:
    rate = float(random.uniform(0.05, 0.9))
    stir: reference.Stir = "GAUSSIAN" if case % 3 == 0 else "DROP"
    samples, steps, units, inputs = map(int, random.integers(1, (40, 4, 150, 300)))
    x, weights, bias, dy = arrays = dense_arrays(random, (samples, steps, units, inputs), dtype)
    what = f"{stir} {rate} on {x.shape} {x.dtype} with {units} units"
    ours = GpuPerNodeDrop(library, rate, stir, arrays, keep=bool(random.integers(2)))
    ours.step()
    mask = reference.per_node_mask(KEY, rate, stir, (samples, units, inputs))
    dx, dweights, dbias = reference.per_node_drop_gradients(x, weights, mask, dy)
    check_close(f"{what}: y", ours.y.cpu(), reference.per_node_drop(x, weights, bias, mask))
    check_close(f"{what}: dx", ours.dx.cpu(), dx)
    check_close(f"{what}: dweights", ours.dweights.cpu(), dweights)
    check_close(f"{what}: dbias", ours.dbias.cpu(), dbias)
    dropped = x * reference.dropout_mask(KEY, rate, x.shape)
    check_close(f"Dropout {rate} on {x.shape}", library.dropout(rate, x), dropped, 1e-6)


def check_all(library: Library, rounds: int, seed: int) -> str:
    """Raise WrongResult, or say what was checked."""
    random, cases = np.random.default_rng(seed), rounds * len(METHODS) * len(KERNELS)
    choose = Random(seed).choice
    for case in range(cases):
        dtype = np.float64 if random.random() < 0.25 else np.float32
        _random_pooling(library, choose, case, dtype)
        if case % 8 == 0:
            _random_dropout(library, random, case // 8, dtype)
    modules = check_modules(library.device)
    return f"{cases} pooling and {cases // 8} dropout cases, {modules} modules, seed {seed}"

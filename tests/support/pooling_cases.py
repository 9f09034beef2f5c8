"""Random pooling problems, and the comparison of any implementation with the reference."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from rankcaffe.reference.philox import keys
from rankcaffe.reference.pooling import Pooling, pool

SEED = 11
KEY = keys(SEED)[0]
Pair = tuple[int, int]
Floats = NDArray[np.floating]
Option = TypeVar("Option")


class Choose(Protocol):
    """Hypothesis's draw in the tests, and `random.choice` on a GPU host, which may lack it."""

    def __call__(self, options: Sequence[Option], /) -> Option: ...


@dataclass(frozen=True)
class Problem:
    pooling: Pooling
    shape: tuple[int, ...]
    train: bool = True
    values: str = "normal"
    seed: int = 0

    def input(self) -> Floats:
        rng = np.random.default_rng(self.seed)
        x = rng.standard_normal(self.shape)
        if self.values == "relu":
            x = np.maximum(x - 1, 0)
        elif self.values == "wide":
            x *= 10.0 ** rng.choice([-25, 2, 30])
        elif self.values != "normal":
            x = np.round(x)  # Ties, among them 0 and -0.
        if self.values == "special":
            for value in (np.inf, -np.inf, np.nan)[rng.integers(2) : rng.integers(2, 4)]:
                x[rng.random(self.shape) < rng.choice([0.002, 0.05, 0.6])] = value
        return x.astype(np.float32)


def draw_pair(choose: Choose, options: Sequence[int]) -> Pair:
    first = choose(options)
    return first, first if choose((False, True)) else choose(options)


def draw_pooling(
    choose: Choose, method: str, kernel: Pair | None, strides: Sequence[int]
) -> Pooling:
    stride, pad = (1, 1), (0, 0)
    if kernel:
        stride = draw_pair(choose, strides)
        if choose((False, True)):
            pad = choose(range(kernel[0])), choose(range(kernel[1]))
    return Pooling(
        method,
        kernel,
        stride,
        pad,
        choose(("CEIL", "FLOOR")),
        select_num=choose((1, 2, 5, 8, 40, 2**32 - 1)),
        p_a=choose((0.5, 0.3, 0.999, 1.0, 0.01, 1e-9)),
        normalize_weights=choose((False, True)),
    )


def draw_problem(choose: Choose, pooling: Pooling, sizes: Pair, planes: Sequence[int]) -> Problem:
    """`sizes` are the least and the most cells of a side."""
    sides = range(sizes[0], sizes[1] + 1)
    return Problem(
        pooling,
        (1, choose(planes), choose(sides), choose(sides)),
        choose((False, True)),
        choose(("normal", "ties", "relu", "wide", "special")),
        choose(range(1001)),
    )


def check(
    problem: Problem,
    run: Callable[[Problem, Floats, Floats], tuple[Floats, Floats]],
    tolerance: float = 2e-5,
) -> None:
    """Compare run(problem, x, output_diff) -> (y, input_diff) with the reference."""
    x = problem.input()
    expected = pool(x, problem.pooling, problem.train, KEY)
    certain = expected.margin > tolerance / 10
    assert certain.mean() > 0.9 or certain.size < 20
    output_diff = (
        np.random.default_rng(1).standard_normal(certain.shape).astype(np.float32) * certain
    )
    y, input_diff = run(problem, x, output_diff)

    scale = float(np.abs(x[np.isfinite(x)]).max(initial=0))
    assert y.shape == expected.output.shape
    compared = certain | np.isnan(expected.output)
    np.testing.assert_allclose(
        y[compared], expected.output[compared], tolerance, tolerance * scale / 10
    )

    in_nan_window = np.zeros(x.shape, bool).reshape(*x.shape[:2], -1)
    for *plane, row, col in np.argwhere(np.isnan(expected.output)):
        cells = expected.cells[row, col]
        in_nan_window[(*plane, cells[cells >= 0])] = True
    defined = ~in_nan_window.reshape(x.shape)
    gradient = expected.backward(output_diff)[defined]
    slack = tolerance * np.abs(gradient).max(initial=0) / 4 + 1e-37
    np.testing.assert_allclose(input_diff[defined], gradient, tolerance, slack)

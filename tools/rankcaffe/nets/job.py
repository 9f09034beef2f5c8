"""A net and its solver, whether generated or the user's."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Self

import caffe
from caffe.proto.caffe_pb2 import NetParameter, SolverParameter

from rankcaffe.errors import RankcaffeError
from rankcaffe.files import write_atomically
from rankcaffe.nets import prototxt, surgery

MAX_ITERATIONS = 2**31 - 1


@dataclass(frozen=True)
class Job:
    """The net's only rules are phases. The solver names no net, and has at most one test_iter."""

    net: NetParameter
    solver: SolverParameter
    deploy: NetParameter | None = None
    epoch_iterations: Fraction | None = None  # None if the size of the training data is unknown.

    def train_net(self) -> NetParameter:
        return surgery.in_phase(self.net, caffe.TRAIN)

    def test_net(self) -> NetParameter | None:
        return surgery.in_phase(self.net, caffe.TEST) if self.solver.test_iter else None

    def inference_net(self) -> NetParameter:
        """The net whose preprocessing and layers a deployed model uses."""
        return self.test_net() or self.train_net()

    def copy(self) -> Self:
        net, solver = surgery.copy(self.net), surgery.copy(self.solver)
        return replace(
            self, net=net, solver=solver, deploy=self.deploy and surgery.copy(self.deploy)
        )

    def known_epoch(self, option: str) -> Fraction:
        if self.epoch_iterations is None:
            raise RankcaffeError(
                f"{option} needs epoch_size in the solver: the size of the training data is unknown"
            )
        return self.epoch_iterations

    def edited(
        self,
        edit: Callable[[NetParameter], object],
        edit_test: Callable[[NetParameter], object] | None = None,
    ) -> Self:
        """Return a copy whose train net and test net went through `edit`, or one edit each."""
        train, test = self.train_net(), self.test_net()
        edit(train)
        if test:
            (edit_test or edit)(test)
        return replace(self.copy(), net=surgery.merge_phases(train, test))

    def ending_on_a_test(self) -> Self:
        """`caffe train` tests only at multiples of test_interval, so make the run's end one."""
        job = self.copy()
        surplus = -job.solver.max_iter % (job.solver.test_interval or 1)
        job.solver.max_iter = min(job.solver.max_iter + surplus, MAX_ITERATIONS)
        return job

    def write(self, folder: Path) -> None:
        solver = surgery.copy(self.solver)
        solver.net = str(folder / prototxt.NET)
        solver.snapshot_prefix = str(folder / prototxt.SNAPSHOT_PREFIX)
        files = {prototxt.NET: self.net, prototxt.SOLVER: solver, prototxt.DEPLOY: self.deploy}
        for name, message in files.items():
            if message is not None:
                write_atomically(folder / name, prototxt.to_text(message))


def iterations_for(epochs: float, epoch_iterations: Fraction) -> int:
    iterations = math.ceil(Fraction(str(epochs)) * epoch_iterations)
    if iterations > MAX_ITERATIONS:
        raise RankcaffeError(f"{iterations:,} iterations exceed Caffe's {MAX_ITERATIONS:,}")
    return iterations

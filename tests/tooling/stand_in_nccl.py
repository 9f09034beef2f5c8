"""Runs the several-GPU path on the CPU: real processes and solvers, and an NCCL that only logs."""

import os
import sys
import time
from pathlib import Path
from unittest import mock

import caffe

import rankcaffe
from rankcaffe.training import solvers

_follow, _build = solvers._follow, solvers._build


class Nccl:
    new_uid = staticmethod(lambda: b"a\0b")

    def __init__(self, solver, uid):
        self.log = Path(f"rank{caffe.solver_rank()}.log")
        self.log.write_text(f"{uid!r} {caffe.solver_count()} {solver.net.blobs['data'].num}")

    def bcast(self):
        if caffe.solver_rank() == 1 and "crash" in sys.argv:
            os._exit(9)
        # Like the real one, it returns once every rank is there, and hangs if one has died.
        self.log.with_suffix(".ready").write_text(str(os.getpid()))
        while len(list(Path().glob("*.ready"))) < caffe.solver_count():
            time.sleep(0.01)

    def abort(self):
        self.log.with_suffix(".aborted").touch()


class Solver:
    """A real solver, which accepts the stand-in as a callback."""

    def __init__(self, settings, state):
        self._solver = _build(settings + "layer_wise_reduce: false", state)

    def __getattr__(self, name):
        return (lambda nccl: None) if name == "add_callback" else getattr(self._solver, name)


def install():
    replaced = {"NCCL": Nccl, "has_nccl": lambda: True, "gpu_count": lambda: 2}
    mock.patch.multiple(caffe, set_device=mock.Mock(), set_mode_gpu=mock.Mock(), **replaced).start()
    mock.patch.multiple(solvers, _build=Solver, _follow=follow).start()


def follow(*arguments):
    install()
    _follow(*arguments)


if __name__ == "__main__":
    install()
    recipe = rankcaffe.Recipe("lenet", epochs=2, batch_size=20)
    rankcaffe.train(rankcaffe.DataSpec("mnist", sys.argv[1]), recipe, out="run", device="gpu:all")

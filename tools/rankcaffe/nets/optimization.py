"""Give any solver another optimiser, weight decay or schedule of the learning rate."""

import math

from caffe.proto.caffe_pb2 import SolverParameter

from rankcaffe.errors import RankcaffeError
from rankcaffe.nets import surgery
from rankcaffe.nets.job import Job, iterations_for
from rankcaffe.options import Recipe

_ADAM = {"momentum": 0.9, "momentum2": 0.999}
# Caffe's type, the usual learning rate, and the fields that it needs.
_OPTIMIZERS = {
    "sgd": ("SGD", 0.01, {"momentum": 0.9}),
    "nesterov": ("Nesterov", 0.01, {"momentum": 0.9}),
    "adam": ("Adam", 0.001, _ADAM),
    "adamw": ("AdamW", 0.001, _ADAM),
    "rmsprop": ("RMSProp", 0.001, {"rms_decay": 0.99}),
    "adagrad": ("AdaGrad", 0.01, {}),
    "adadelta": ("AdaDelta", 1.0, {"momentum": 0.95, "delta": 1e-6}),
}
_KIN = {"nesterov": "sgd", "adamw": "adam"}
_POLICIES = {
    "constant": "fixed",
    "step": "multistep",
    "linear": "poly",
    "cosine": "cosine",
    "one-cycle": "one_cycle",
    "warm-up": "cosine",
}


def is_adaptive(optimizer: str | None) -> bool:
    return optimizer not in (None, "sgd", "nesterov")


def rate_for(optimizer: str | None, own: str, own_rate: float) -> float:
    """A rate that suits one kind of optimiser is far off for another."""
    if optimizer is None or _KIN.get(optimizer, optimizer) == _KIN.get(own, own):
        return own_rate
    return _OPTIMIZERS[optimizer][1]


def decay_for(optimizer: str | None, own: str, own_decay: float) -> float:
    """AdamW's weight decay is on another scale than the others'."""
    if optimizer is None or (optimizer == "adamw") == (own == "adamw"):
        return own_decay
    return 0.01 if optimizer == "adamw" else 0.0005


def with_optimization(job: Job, recipe: Recipe) -> Job:
    """The solver's max_iter is final."""
    job = job.copy()
    solver = job.solver
    if recipe.optimizer and recipe.optimizer != solver.type.lower():
        _set_optimizer(solver, recipe.optimizer)
    if recipe.learning_rate:
        solver.base_lr = recipe.learning_rate
    if recipe.weight_decay is not None:
        solver.weight_decay = recipe.weight_decay
    if recipe.lr_schedule:
        _set_schedule(solver, recipe.lr_schedule)
    if recipe.warmup is not None:
        solver.warmup_iter = iterations_for(recipe.warmup, job.known_epoch("warmup"))
        if solver.warmup_iter >= solver.max_iter:
            raise RankcaffeError(f"warmup {recipe.warmup:g} must be shorter than the run's epochs")
    return job


def _set_optimizer(solver: SolverParameter, optimizer: str) -> None:
    own, (kind, _, fields) = solver.type.lower(), _OPTIMIZERS[optimizer]
    solver.type = kind
    solver.base_lr = rate_for(optimizer, own, solver.base_lr)
    if decay := decay_for(optimizer, own, solver.weight_decay):
        solver.weight_decay = decay
    if _KIN.get(optimizer, optimizer) != _KIN.get(own, own) or not solver.momentum:
        surgery.clear(solver, "momentum", "momentum2", "rms_decay", "delta")
        for name, value in fields.items():
            setattr(solver, name, value)


def _set_schedule(solver: SolverParameter, schedule: str) -> None:
    surgery.clear(solver, "gamma", "power", "stepsize", "stepvalue", "warmup_iter")
    solver.lr_policy = _POLICIES[schedule]
    if schedule == "step":
        solver.gamma = 0.1
        solver.stepvalue.extend(sorted({math.ceil(at * solver.max_iter) for at in (0.5, 0.75)}))
    elif schedule == "linear":
        solver.power = 1
    elif schedule == "warm-up":
        solver.warmup_iter = solver.max_iter // 10

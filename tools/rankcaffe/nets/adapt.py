"""Apply a recipe's options to the user's own net and solver."""

import math
from dataclasses import replace
from fractions import Fraction
from functools import partial

import caffe
from caffe.proto.caffe_pb2 import NetParameter

from rankcaffe.errors import RankcaffeError
from rankcaffe.nets import feeding, paths, surgery
from rankcaffe.nets.heads import with_head
from rankcaffe.nets.job import MAX_ITERATIONS, Job, iterations_for
from rankcaffe.nets.optimization import with_optimization
from rankcaffe.nets.pooling import TAKE_P_A, with_pooling
from rankcaffe.nets.precision import with_precision
from rankcaffe.options import Recipe


def without_idle_options(recipe: Recipe) -> Recipe:
    """Clear the options that can have no effect on any net."""
    if recipe.dropout_schedule is not None:
        caffe.DropoutSchedule(recipe.dropout_schedule)  # Raises on a bad entry.
    return replace(
        recipe,
        select_num=recipe.select_num if recipe.pool in (None, "rankave") else None,
        p_a=recipe.p_a if recipe.pool in (None, *TAKE_P_A) else None,
        drop_rate=None if recipe.head == "dense" else recipe.drop_rate,
    )


def adapt(job: Job, recipe: Recipe, solvers: int) -> Job:
    """The job's files must exist, since Caffe is asked for shapes and sizes."""
    job = job.edited(partial(_set_input, recipe, True), partial(_set_input, recipe, False))
    if recipe.pool or recipe.select_num or recipe.p_a or recipe.pool_layers:
        job = with_pooling(job, recipe)
    job = with_precision(with_head(job, recipe), recipe)
    solver = job.solver
    if recipe.seed is not None:
        solver.random_seed = recipe.seed

    batch, samples = feeding.batch_and_samples(job.train_net())
    samples = solver.epoch_size or samples
    epoch = Fraction(samples, batch * solver.iter_size * solvers) if samples else None
    job = replace(job, deploy=_deploy_net(job.inference_net()), epoch_iterations=epoch)
    if recipe.epochs:
        epoch = job.known_epoch("epochs")
        _stretch(job, iterations_for(recipe.epochs, epoch))
        if solver.test_interval:
            solver.test_interval = math.ceil(epoch)
    return with_optimization(job, recipe)


def _set_input(recipe: Recipe, training: bool, net: NetParameter) -> None:
    if recipe.batch_size and training:
        if not paths.sources(net):
            raise RankcaffeError("batch_size needs a data layer that reads files")
        for fields in paths.sources(net):
            fields.batch_size = recipe.batch_size
    if recipe.crop or (recipe.mirror and training):
        layer = surgery.data_layer(net)
        if layer is None or layer.type not in ("Data", "ImageData"):
            raise RankcaffeError("crop and mirror need a net with one Data or ImageData layer")
        if recipe.crop:
            layer.transform_param.crop_size = recipe.crop
        if recipe.mirror and training:
            layer.transform_param.mirror = True
    if recipe.mirror is False:
        for layer in net.layer:
            surgery.clear(layer.transform_param, "mirror")


def _stretch(job: Job, iterations: int) -> None:
    """The learning rate's steps keep their places in the run."""
    solver = job.solver
    factor = Fraction(iterations, solver.max_iter)
    solver.max_iter = iterations
    if solver.stepsize:
        solver.stepsize = min(math.ceil(solver.stepsize * factor), MAX_ITERATIONS)
    if solver.warmup_iter:
        solver.warmup_iter = min(math.floor(solver.warmup_iter * factor), MAX_ITERATIONS)
    solver.stepvalue[:] = [min(math.ceil(at * factor), MAX_ITERATIONS) for at in solver.stepvalue]


def _deploy_net(net: NetParameter) -> NetParameter | None:
    source = surgery.data_layer(net)
    if source is None or not source.top:
        return None
    return surgery.deploy_net(
        net, tuple(feeding.data_only([source]).blobs[source.top[0]].shape)[1:]
    )

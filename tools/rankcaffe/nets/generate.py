"""Turn an architecture's recipe and a data set into a net and a solver."""

import math
import statistics
from dataclasses import replace
from fractions import Fraction

import caffe
from caffe.proto.caffe_pb2 import DataParameter, LayerParameter, NetParameter, SolverParameter

from rankcaffe.data.dataset import MEAN, WHITENING, Dataset
from rankcaffe.errors import RankcaffeError
from rankcaffe.nets import surgery
from rankcaffe.nets.architectures import Architecture, architecture, fitted
from rankcaffe.nets.builder import Fields, NetBuilder
from rankcaffe.nets.heads import with_head
from rankcaffe.nets.job import Job, iterations_for
from rankcaffe.nets.optimization import with_optimization
from rankcaffe.nets.pooling import with_pooling
from rankcaffe.nets.precision import with_precision
from rankcaffe.nets.regularization import with_regularization
from rankcaffe.options import Recipe

_KEEP_SNAPSHOT_EVERY_EPOCHS = 25


def generate(dataset: Dataset, recipe: Recipe, gpus: list[int]) -> Job:
    """The GPUs share the batch, so that the recipe is the same on any number of them."""
    recipe = fitted(recipe, dataset)
    assert recipe.batch_size and recipe.epochs
    arch = architecture(recipe, dataset.name)
    channels, height, width = dataset.shape
    if recipe.crop and recipe.crop > min(height, width):
        raise RankcaffeError(f"crop {recipe.crop} exceeds the images, which are {height} x {width}")
    batch = min(recipe.batch_size, dataset.counts["train"])
    batch_per_device, left_over = divmod(batch, len(gpus) or 1)
    if left_over:
        raise RankcaffeError(f"batch_size {batch} does not divide among {len(gpus)} GPUs")

    # `caffe train` scores each image once only if the batch divides their number.
    test_count = dataset.counts[dataset.monitored_split]
    test_batch = max(size for size in range(1, 129) if test_count % size == 0)
    train_data = _data_layer(dataset, recipe, arch, "train", batch_per_device)
    test_data = _data_layer(dataset, recipe, arch, dataset.monitored_split, test_batch)
    builder = NetBuilder(_less_named_layers(recipe), train_data, recipe.crop or min(height, width))
    net = arch.layers(builder, dataset)
    net.name = f"{dataset.name}-{recipe.arch}-{recipe.pool}"
    test_layer = LayerParameter(name="data", type="Data", top=["data", "label"])
    test_layer.MergeFrom(LayerParameter(**{**test_data, "include": [_phase("test")]}))
    net.layer.insert(1, test_layer)

    epoch = Fraction(dataset.counts["train"], batch)
    solver = _solver(recipe, arch, epoch, iterations_for(recipe.epochs, epoch))
    solver.test_iter.append(test_count // test_batch)
    solver.solver_mode = solver.GPU if gpus else solver.CPU
    if gpus:
        solver.device_id = gpus[0]
    if arch.whitens:
        solver.weights.append(str(dataset.folder / WHITENING))
    shape = (channels, recipe.crop or height, recipe.crop or width)
    job = with_optimization(Job(net, solver, epoch_iterations=epoch), recipe)
    job = with_precision(job, recipe)
    if recipe.pool_layers:
        job = with_pooling(_with_deploy(job, shape), recipe)
    if recipe.head_layers:
        job = with_head(job, recipe)
    job = _with_deploy(job, shape)
    if batch_per_device == 1 and job.deploy:
        _require_batch_statistics(job.deploy)
    return with_regularization(job, recipe)


def _require_batch_statistics(net_of_one_image: NetParameter) -> None:
    """BatchNorm turns a lone value into 0, so nothing would be learnt."""
    blobs = surgery.instantiate(net_of_one_image).blobs
    for layer in net_of_one_image.layer:
        if layer.type == "BatchNorm" and blobs[layer.top[0]].count == blobs[layer.top[0]].channels:
            raise RankcaffeError(
                f"{layer.name} would normalise a single value: give a batch_size of at least 2 "
                "for each device, or a larger size"
            )


def _with_deploy(job: Job, shape: tuple[int, ...]) -> Job:
    """It tells the blobs' shapes even before the data exists."""
    return replace(job, deploy=surgery.deploy_net(job.inference_net(), shape))


def _less_named_layers(recipe: Recipe) -> Recipe:
    """Layers that are picked by name are replaced afterwards, as in a net of the user's."""
    if recipe.pool_layers:
        recipe = replace(recipe, pool="max", select_num=None, p_a=None)
    return replace(recipe, head="dense", dropout_schedule=None) if recipe.head_layers else recipe


def _phase(split: str) -> dict[str, int]:
    return {"phase": caffe.TRAIN if split == "train" else caffe.TEST}


def _data_layer(
    dataset: Dataset, recipe: Recipe, arch: Architecture, split: str, batch: int
) -> Fields:
    source = {"source": str(dataset.lmdb(split)), "batch_size": batch}
    transform = {
        "scale": arch.scale,
        "mean_file": arch.subtracts_mean and str(dataset.folder / MEAN),
        "mean_value": _mean_values(arch.mean_pixel, dataset.shape[0]),
        "crop_size": recipe.crop,
        "mirror": recipe.mirror and split == "train",
    }
    order = {"shuffle": True} if split == "train" else {}
    return {
        "include": _phase(split),
        "transform_param": {name: value for name, value in transform.items() if value},
        "data_param": {**source, "backend": DataParameter.LMDB, **order},
    }


def _mean_values(pixel: tuple[float, ...], channels: int) -> list[float]:
    return list(pixel) if len(pixel) in (0, channels) else [round(statistics.mean(pixel), 3)]


def _solver(
    recipe: Recipe, arch: Architecture, epoch: Fraction, iterations: int
) -> SolverParameter:
    solver = SolverParameter(
        base_lr=recipe.learning_rate,
        max_iter=iterations,
        test_interval=math.ceil(epoch),
        test_initialization=False,
        display=100,
        random_seed=recipe.seed,
        **arch.solver,
    )
    if (interval := math.ceil(_KEEP_SNAPSHOT_EVERY_EPOCHS * epoch)) < iterations:
        solver.snapshot = interval
    if arch.rate_steps:
        solver.lr_policy, solver.gamma = "multistep", 0.1
        solver.stepvalue.extend(sorted({math.ceil(at * iterations) for at in arch.rate_steps}))
    if recipe.dropout_schedule is not None:
        solver.dropout_rate = recipe.dropout_schedule
    return solver

"""Give any net translation, cutout, label smoothing or class weights. Test nets ignore them."""

from collections.abc import Sequence

import numpy as np
from caffe.proto.caffe_pb2 import TEST, LayerParameter, NetParameter

from rankcaffe.errors import RankcaffeError
from rankcaffe.nets import feeding, surgery
from rankcaffe.nets.job import Job
from rankcaffe.options import Recipe


def with_regularization(job: Job, recipe: Recipe) -> Job:
    job = job.copy()
    for name in ("translate", "cutout"):
        if (pixels := getattr(recipe, name)) is not None:
            _set_augmentation(job, name, pixels)
    if recipe.label_smoothing is not None:
        losses = _layers(job.net, ["SoftmaxWithLoss"], "label_smoothing", recipe.label_smoothing)
        for loss in losses:
            surgery.clear(loss.loss_param, "label_smoothing")
            if recipe.label_smoothing:
                loss.loss_param.label_smoothing = recipe.label_smoothing
    if recipe.balance_classes:
        _balance(job)
    return job


def _layers(
    net: NetParameter, types: Sequence[str], option: str, value: float
) -> list[LayerParameter]:
    layers = [layer for layer in net.layer if layer.type in types]
    if value and not layers:
        raise RankcaffeError(f"{option} needs a net with a {' or '.join(types)} layer")
    return layers


def _set_augmentation(job: Job, name: str, pixels: int) -> None:
    if job.deploy and pixels:
        side = min(job.deploy.layer[0].input_param.shape[0].dim[-2:])
        if pixels >= side:
            raise RankcaffeError(f"{name} must be below the images' side of {side}, not {pixels}")
    for layer in _layers(job.net, ["Data", "ImageData"], name, pixels):
        surgery.clear(layer.transform_param, name)
        if pixels and not any(rule.phase == TEST for rule in layer.include):
            setattr(layer.transform_param, name, pixels)


def _balance(job: Job) -> None:
    """Each class weighs the same in the loss, and a sample 1 on average."""
    net = job.train_net()
    blobs = surgery.instantiate(net).blobs
    losses = _layers(net, ["SoftmaxWithLoss", "HingeLoss"], "balance_classes", True)
    labels = feeding.read_labels(net, {loss.bottom[1] for loss in losses})
    for loss in losses:
        classes = blobs[loss.bottom[0]].count // blobs[loss.bottom[1]].count
        counts = np.array([labels[loss.bottom[1]][label] for label in range(classes)])
        if loss.loss_param.HasField("ignore_label") and 0 <= loss.loss_param.ignore_label < classes:
            counts[loss.loss_param.ignore_label] = 0
        mean = counts.sum() / max(1, np.count_nonzero(counts))
        weights = [float(f"{mean / count:.5g}") if count else 1.0 for count in counts]
        for layer in job.net.layer:
            if (layer.name, layer.bottom) == (loss.name, loss.bottom):
                layer.loss_param.class_weight[:] = weights

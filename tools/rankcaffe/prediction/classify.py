"""Classify image files with a finished run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import caffe
import numpy as np
from numpy.typing import NDArray

from rankcaffe.caffe_log import caffe_log
from rankcaffe.devices import activate, find_gpus
from rankcaffe.errors import RankcaffeError
from rankcaffe.nets import surgery
from rankcaffe.nets.heads import mask_fields
from rankcaffe.options import PathLike
from rankcaffe.prediction.image_files import read_inputs
from rankcaffe.runs.model import ASK_FOR_CHANNEL_ORDER, Model

MAX_SAMPLES = 100_000
_BATCH = 64


@dataclass(frozen=True)
class Prediction:
    image: str
    label: str
    probabilities: dict[str, float]  # By class, the likeliest first.
    # With Monte Carlo samples: each probability's standard deviation, and the mutual information
    # between the prediction and the masks, in nats.
    deviations: dict[str, float] | None = None
    mutual_information: float | None = None


def predict(
    folder: PathLike,
    images: Sequence[PathLike],
    *,
    samples: int = 0,
    device: str = "auto",
    channel_order: str | None = None,
) -> list[Prediction]:
    """Classify images; with `samples`, average that many passes with the dropout masks on.

    A stereo model (NORB) takes the images in pairs, left then right. `channel_order`, rgb or bgr,
    is that of a database that rankcaffe did not convert.
    """
    if samples and not 2 <= samples <= MAX_SAMPLES:
        raise RankcaffeError(f"samples must be from 2 to {MAX_SAMPLES}, not {samples}")
    model = Model.open(folder, channel_order)
    prepare = model.preprocessing
    if prepare is None or len(prepare.mean) > 3:
        raise RankcaffeError(f"the net of {folder} does not take images")
    if prepare.channel_order is None:
        raise RankcaffeError(f"{folder} cannot classify yet, since {ASK_FOR_CHANNEL_ORDER}")
    views = 2 if len(prepare.mean) == 2 else 1
    if len(images) % views:
        raise RankcaffeError(
            "this model takes stereo pairs: give a left and a right image for each"
        )
    inputs = [
        [Path(path) for path in images[at : at + views]] for at in range(0, len(images), views)
    ]
    activate(find_gpus(device)[:1])
    predictions: list[Prediction] = []
    with caffe_log():
        net = _sampling_net(model) if samples else surgery.instantiate(model.deploy)
        net.copy_from(model.weights)
        caffe.set_random_seed(model.run.seed)
        for start in range(0, len(inputs), _BATCH):
            batch = inputs[start : start + _BATCH]
            passes = _passes(net, model.output, read_inputs(batch, prepare), samples or 1)
            classes = model.run.class_names(passes.shape[2])
            predictions += (_summarise(*each, classes) for each in zip(batch, passes, strict=True))
    return predictions


def _sampling_net(model: Model) -> caffe.Net:
    """Sample at the rates that training ended with, which a schedule may have set."""
    rates = model.run.finished_result().dropout_rates
    deploy, sampling = surgery.copy(model.deploy), []
    for layer in deploy.layer:
        fields = mask_fields(layer)
        if fields and rates.get(layer.name) and not layer.per_node_drop_param.fixed_mask:
            fields.sample_at_test = True
            sampling.append(layer.name)
    if not sampling:
        raise RankcaffeError(
            f"{model.run.folder} has no random masks to sample: "
            "train with the dropout, drop or gaussian head"
        )
    net = surgery.instantiate(deploy)
    for name in sampling:
        net.set_dropout_rate(name, rates[name])
    return net


def _passes(
    net: caffe.Net, output: str, pixels: NDArray[np.float32], count: int
) -> NDArray[np.float32]:
    """Return the probabilities by image, pass and class."""
    data = net.blobs[net.inputs[0]]
    data.reshape(*pixels.shape)
    passes = []
    for _ in range(count):
        data.data[...] = pixels  # An in-place layer may have overwritten them.
        passes.append(net.forward()[output].reshape(len(pixels), -1).copy())
    return np.stack(passes, axis=1)


def _summarise(paths: list[Path], passes: NDArray[np.float32], classes: list[str]) -> Prediction:
    mean = passes.mean(axis=0, dtype=np.float64)
    order = np.argsort(-mean, kind="stable")

    def by_class(values: NDArray[np.floating]) -> dict[str, float]:
        return {classes[label]: float(values[label]) for label in order}

    name, label = " + ".join(map(str, paths)), classes[order[0]]
    if len(passes) == 1:
        return Prediction(name, label, by_class(mean))
    information = max(0.0, float(_entropy(mean) - _entropy(passes).mean()))
    return Prediction(name, label, by_class(mean), by_class(passes.std(0, ddof=1)), information)


def _entropy(probabilities: NDArray[np.floating]) -> NDArray[np.floating]:
    return np.asarray(-(probabilities * np.log(np.maximum(probabilities, 1e-30))).sum(axis=-1))

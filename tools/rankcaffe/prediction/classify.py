"""Classify images with a finished run."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import caffe
import numpy as np
from numpy.typing import NDArray

from rankcaffe.caffe_log import caffe_log
from rankcaffe.devices import activate, find_gpus
from rankcaffe.errors import RankcaffeError
from rankcaffe.nets import surgery
from rankcaffe.nets.heads import mask_fields
from rankcaffe.options import PathLike, Values
from rankcaffe.prediction.inputs import Images, View, name_of, read_pixels, views_of
from rankcaffe.prediction.outputs import checked_output, write_output
from rankcaffe.runs.model import Model, Preprocessing
from rankcaffe.spreadsheet import to_csv
from rankcaffe.terminal import progress_bar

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


@dataclass(frozen=True)
class _Unreadable:
    image: str
    error: str


def predict(
    folder: PathLike,
    images: Images,
    *,
    samples: int = 0,
    device: str = "auto",
    channel_order: str | None = None,
    csv: PathLike | None = None,
    on_unreadable: Callable[[RankcaffeError], object] | None = None,
) -> list[Prediction]:
    """Classify images; with `samples`, average that many passes with the dropout masks on.

    `images` is a file, a folder, a PIL image, an array of one image or many, or an iterable of
    those. A stereo model (NORB) takes them in pairs, left then right. `channel_order`, rgb or bgr,
    is that of a database that rankcaffe did not convert. An unreadable image raises, unless
    `on_unreadable` takes the error: the image then has a row in `csv`, but no prediction.
    """
    if samples and not 2 <= samples <= MAX_SAMPLES:
        raise RankcaffeError(f"samples must be from 2 to {MAX_SAMPLES}, not {samples}")
    model = Model.open(folder, channel_order)
    prepare, table = model.image_preprocessing(), checked_output(csv, "csv") if csv else None
    activate(find_gpus(device)[:1])
    outcomes: list[Prediction | _Unreadable] = []
    with caffe_log(), progress_bar("classifying", None) as bar:
        net = _sampling_net(model) if samples else surgery.instantiate(model.deploy)
        net.copy_from(model.weights)
        classes = model.run.class_names(net.blobs[model.output].data[0].size)
        caffe.set_random_seed(model.run.seed)
        inputs = _read(views_of(images, prepare), prepare, on_unreadable)
        while batch := list(itertools.islice(inputs, _BATCH)):
            read = [each for _, each in batch if not isinstance(each, _Unreadable)]
            passes = iter(_passes(net, model.output, np.stack(read), samples or 1) if read else ())
            outcomes += (
                each if isinstance(each, _Unreadable) else _summarise(name, next(passes), classes)
                for name, each in batch
            )
            bar.advance(len(batch))
    if table:
        write_output(table, to_csv([_record(each, classes, samples) for each in outcomes]))
    return [each for each in outcomes if isinstance(each, Prediction)]


def _read(
    views: Iterator[View],
    prepare: Preprocessing,
    on_unreadable: Callable[[RankcaffeError], object] | None,
) -> Iterator[tuple[str, NDArray[np.float32] | _Unreadable]]:
    numbered, count = enumerate(views), 2 if len(prepare.mean) == 2 else 1
    while group := list(itertools.islice(numbered, count)):
        if len(group) < count:
            raise RankcaffeError(
                "this model takes stereo pairs: give a left and a right image for each"
            )
        name = " + ".join(name_of(view, position) for position, view in group)
        try:
            yield name, prepare(read_pixels([view for _, view in group], prepare))
        except RankcaffeError as error:
            if on_unreadable is None:
                raise
            on_unreadable(error)
            yield name, _Unreadable(name, str(error))


def _record(outcome: Prediction | _Unreadable, classes: list[str], samples: int) -> Values:
    """Every row has every column, so that their order does not depend on the first image."""
    found = outcome if isinstance(outcome, Prediction) else Prediction(outcome.image, "", {})
    record: Values = {"image": found.image, "label": found.label}
    record["probability"] = found.probabilities.get(found.label)
    record |= {f"p_{name}": found.probabilities.get(name) for name in classes}
    if samples:
        record |= {f"sd_{name}": (found.deviations or {}).get(name) for name in classes}
        record["mutual_information"] = found.mutual_information
    return {**record, "error": outcome.error if isinstance(outcome, _Unreadable) else ""}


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


def _summarise(name: str, passes: NDArray[np.float32], classes: list[str]) -> Prediction:
    mean = passes.mean(axis=0, dtype=np.float64)
    order = np.argsort(-mean, kind="stable")

    def by_class(values: NDArray[np.floating]) -> dict[str, float]:
        return {classes[label]: float(values[label]) for label in order}

    label = classes[order[0]]
    if len(passes) == 1:
        return Prediction(name, label, by_class(mean))
    information = max(0.0, float(_entropy(mean) - _entropy(passes).mean()))
    return Prediction(name, label, by_class(mean), by_class(passes.std(0, ddof=1)), information)


def _entropy(probabilities: NDArray[np.floating]) -> NDArray[np.floating]:
    return np.asarray(-(probabilities * np.log(np.maximum(probabilities, 1e-30))).sum(axis=-1))

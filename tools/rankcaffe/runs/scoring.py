"""Have Caffe score a test net, and keep what it found for each sample."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import caffe
import numpy as np
from caffe.proto.caffe_pb2 import LayerParameter, NetParameter
from numpy.typing import NDArray

from rankcaffe.files import write_atomically
from rankcaffe.nets import paths, surgery

PREDICTIONS = "predictions.npz"
IGNORED = -1

Means = dict[str, NDArray[np.float32]]  # Of each output, over the samples.


class TestLoop(Protocol):
    """`net.score` or `solver.score`."""

    def __call__(self, *, iterations: int | None, after_batch: Callable[[], None]) -> Means: ...


@dataclass(frozen=True)
class Samples:
    """The scores in the order of the data. An array is empty where the net has no such figure."""

    labels: NDArray[np.int32]  # For each sample; IGNORED for the layer's ignore_label.
    predictions: NDArray[np.int32]
    batch_sizes: NDArray[np.int32]
    batch_accuracies: NDArray[np.float64]
    batch_losses: NDArray[np.float64]

    @classmethod
    def load(cls, run_folder: Path) -> "Samples | None":
        if not (run_folder / PREDICTIONS).exists():
            return None
        with np.load(run_folder / PREDICTIONS) as arrays:
            return cls(**arrays)

    def save(self, run_folder: Path) -> None:
        content = io.BytesIO()
        np.savez_compressed(content, **vars(self))
        write_atomically(run_folder / PREDICTIONS, content.getvalue())

    def hits(self) -> NDArray[np.bool_]:
        hits: NDArray[np.bool_] = (self.labels == self.predictions)[self.labels != IGNORED]
        return hits


@dataclass(frozen=True)
class Scores:
    count: int
    accuracy: float | None  # None if the net is no classifier.
    loss: float | None
    outputs: dict[str, float]  # The mean of each scalar output, such as `loss`.
    class_count: int  # 0 unless the net gives each sample one class.
    samples: Samples

    def confusion(self) -> NDArray[np.int64]:
        """Return the counts by true class (rows) and predicted class (columns)."""
        matrix = np.zeros((self.class_count, self.class_count), np.int64)
        counted = self.samples.labels != IGNORED
        np.add.at(matrix, (self.samples.labels[counted], self.samples.predictions[counted]), 1)
        return matrix


def for_scoring(test_net: NetParameter) -> NetParameter:
    """Return the net with its data in order, so that two runs' samples can be matched."""
    net = surgery.copy(test_net)
    for fields in paths.sources(net):
        paths.clear_shuffling(fields)
    return net


def score(definition: NetParameter, net: caffe.Net, loop: TestLoop, test_iter: int) -> Scores:
    """Score each sample once; data of unknown size supplies `test_iter` batches, as in Caffe."""
    recorder = _Recorder(definition, net)
    each_once = net.sample_count and not _needs_whole_batches(definition, net)
    means = loop(iterations=None if each_once else test_iter, after_batch=recorder.add_batch)
    outputs = {name: float(mean.item()) for name, mean in means.items() if mean.size == 1}
    if not np.isfinite(list(outputs.values())).all():
        raise _diverged()
    accuracy = recorder.hits / recorder.judged if recorder.judged else None
    samples, loss = recorder.samples(), recorder.loss_of(means)
    count = int(samples.batch_sizes.sum())
    return Scores(count, accuracy, loss, outputs, recorder.class_count, samples)


def _needs_whole_batches(definition: NetParameter, net: caffe.Net) -> bool:
    """A Reshape layer that spells out the batch size cannot take a short last batch."""
    return bool(net.sample_count % _batch_size(net)) and any(
        layer.reshape_param.axis == 0 and next(iter(layer.reshape_param.shape.dim), 0) > 0
        for layer in definition.layer
    )


def _batch_size(net: caffe.Net) -> int:
    return (*next(iter(net.blobs.values())).shape, 1)[0]


def _diverged() -> caffe.DivergedError:
    return caffe.DivergedError("the test net's scores are not finite: the weights have diverged")


class _Recorder:
    def __init__(self, definition: NetParameter, net: caffe.Net) -> None:
        self._net, self._comparison = net, surgery.accuracy_or_class_loss(definition)
        self._loss_weights = {name: w for name in net.outputs if (w := net.blob_loss_weights[name])}
        self.hits = self.judged = self.class_count = 0
        self._labels: list[NDArray[np.int32]] = [np.empty(0, np.int32)]
        self._predictions = list(self._labels)
        self._sizes: list[int] = []
        self._accuracies: list[float] = []
        self._losses: list[float] = []

    def loss_of(self, outputs: dict[str, NDArray[np.float32]]) -> float | None:
        losses = [w * float(outputs[name].sum()) for name, w in self._loss_weights.items()]
        return sum(losses) if losses else None

    def add_batch(self) -> None:
        blobs = self._net.blobs
        self._sizes.append(_batch_size(self._net))
        loss = self.loss_of({name: blobs[name].data for name in self._loss_weights})
        if loss is not None:
            self._losses.append(loss)
        if self._comparison:
            self._add_predictions(self._comparison)

    def _add_predictions(self, comparison: LayerParameter) -> None:
        scores, label_blob = (self._net.blobs[name] for name in comparison.bottom)
        labels = label_blob.data.ravel().astype(np.int32)
        predictions = self._net.predictions(comparison.name)
        for fields in (comparison.accuracy_param, comparison.loss_param):
            if fields.HasField("ignore_label"):
                labels[labels == fields.ignore_label] = IGNORED
        if (predictions < 0).any():
            raise _diverged()
        hits, judged = int((labels == predictions).sum()), int((labels != IGNORED).sum())
        self.hits, self.judged = self.hits + hits, self.judged + judged
        self._accuracies.append(hits / (judged or 1))
        if len(labels) == self._sizes[-1]:
            self.class_count = scores.count // len(labels)
            self._labels.append(labels)
            self._predictions.append(predictions)

    def samples(self) -> Samples:
        return Samples(
            np.concatenate(self._labels),
            np.concatenate(self._predictions),
            np.array(self._sizes, np.int32),
            np.array(self._accuracies),
            np.array(self._losses),
        )

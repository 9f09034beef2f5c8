"""The mistakes that a net was surest of, with their pictures."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import caffe
import numpy as np
from caffe.proto.caffe_pb2 import NetParameter
from numpy.typing import NDArray
from PIL import Image

from rankcaffe.data.images import load_image, read_header
from rankcaffe.data.records import Pixels
from rankcaffe.nets import feeding, surgery
from rankcaffe.prediction.scored_data import ScoredData
from rankcaffe.runs.images import without_transformation
from rankcaffe.runs.model import Preprocessing
from rankcaffe.runs.scoring import IGNORED, Samples

MOST_MISTAKES = 48
_PICTURE_SIDE = 256
_COARSE_SIDE = 96


@dataclass(frozen=True)
class Mistake:
    name: str
    label: str
    predicted: str
    probability: float
    picture: bytes  # Empty if the net does not take images.
    is_coarse: bool  # It is a PNG whose pixels are shown as squares, and else a JPEG.


class Confidences:
    """Collects how far each sample's best class leads, as the log of its odds."""

    def __init__(self, definition: NetParameter) -> None:
        comparison = surgery.accuracy_or_class_loss(definition)
        self._blob = comparison.bottom[0] if comparison else None
        writers = [layer.type for layer in definition.layer if self._blob in layer.top]
        self._are_probabilities = writers[-1:] == ["Softmax"]
        self._batches: list[NDArray[np.float64]] = []

    def add_batch(self, net: caffe.Net) -> None:
        if self._blob is None:
            return
        scores = net.blobs[self._blob].data
        scores = np.sort(scores.reshape(len(scores), -1).astype(np.float64))
        if self._are_probabilities:
            scores = np.log(np.maximum(scores, np.finfo(np.float32).tiny))
        # Probabilities round to 1 long before their odds stop differing.
        self._batches.append(scores[:, -1] - np.logaddexp.reduce(scores[:, :-1], axis=1))

    def log_odds(self) -> NDArray[np.float64]:
        return np.concatenate(self._batches)


def surest_mistakes(
    definition: NetParameter,
    samples: Samples,
    confidences: Confidences,
    classes: Sequence[str],
    data: ScoredData,
) -> list[Mistake]:
    log_odds, prepare = confidences.log_odds(), data.preprocessing
    wrong = np.flatnonzero((samples.labels != samples.predictions) & (samples.labels != IGNORED))
    surest = wrong[np.argsort(-log_odds[wrong], kind="stable")][:MOST_MISTAKES].tolist()
    pixels = dict(_stored_pixels(definition, set(surest))) if prepare else {}
    files = data.files_of([(at, classes[samples.labels[at]], each) for at, each in pixels.items()])
    mistakes = []
    for at in surest:
        file, name = files.get(at, (None, f"image {at}"))
        label, predicted = classes[samples.labels[at]], classes[samples.predictions[at]]
        probability = float(np.exp(-np.logaddexp(0, -log_odds[at])))
        picture = _picture(pixels[at], file, prepare) if prepare else (b"", False)
        mistakes.append(Mistake(name, label, predicted, probability, *picture))
    return mistakes


def _stored_pixels(definition: NetParameter, positions: set[int]) -> Iterator[tuple[int, Pixels]]:
    source = surgery.data_layer(definition)
    assert source
    net = feeding.data_only([without_transformation(source)])
    for at in range(max(positions, default=-1) + 1):
        image = net.forward()[source.top[0]][0]
        if at in positions:
            yield at, image.astype(np.uint8)


def _picture(pixels: Pixels, file: Path | None, prepare: Preprocessing) -> tuple[bytes, bool]:
    """Show the whole of the file if that is known, and else what the net was given."""
    if file:
        channels, height, width = read_header(file).shape
        scale = min(1, _PICTURE_SIDE / max(height, width))
        shape = (channels, max(1, round(height * scale)), max(1, round(width * scale)))
        pixels = load_image(file, shape, prepare.pixel_range)
    elif prepare.channel_order == "BGR":
        pixels = pixels[::-1]
    is_colour = len(pixels) == 3
    image = Image.fromarray(pixels.transpose(1, 2, 0) if is_colour else np.hstack(list(pixels)))
    image.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
    content, is_coarse = io.BytesIO(), max(image.size) <= _COARSE_SIDE
    image.save(content, "PNG" if is_coarse else "JPEG", quality=85)
    return content.getvalue(), is_coarse

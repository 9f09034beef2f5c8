"""Score a finished run."""

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import caffe
from caffe.proto.caffe_pb2 import NetParameter

from rankcaffe.caffe_log import caffe_log
from rankcaffe.data.arrays import Arrays
from rankcaffe.devices import activate, find_gpus
from rankcaffe.errors import RankcaffeError
from rankcaffe.nets import surgery
from rankcaffe.nets.heads import mask_fields
from rankcaffe.nets.job import Job
from rankcaffe.options import SPLITS, PathLike, choose
from rankcaffe.prediction.mistakes import Confidences, surest_mistakes
from rankcaffe.prediction.outputs import checked_output, write_output
from rankcaffe.prediction.page import evaluation_page
from rankcaffe.prediction.scored_data import ScoredData
from rankcaffe.runs import balance, scoring
from rankcaffe.runs.run import Run
from rankcaffe.runs.stored_job import WEIGHTS


@dataclass(frozen=True)
class Evaluation:
    split: str
    samples: int
    accuracy: float | None
    outputs: dict[str, float]  # The mean of each scalar output, such as `loss`.
    classes: list[str]
    confusion: list[list[int]]  # By true class, then predicted class.
    balanced_accuracy: float | None = None  # If the classes are uneven.


def evaluate(
    folder: PathLike,
    *,
    split: str | None = None,
    source: PathLike | Arrays | None = None,
    device: str = "auto",
    html: PathLike | None = None,
    channel_order: str | None = None,
) -> Evaluation:
    """Score every image of a split once: of the run's own data, or of the data at `source`.

    The split is `test`, or what a source has in its place. `html` is a page to write, with the
    confusion matrix and the most confident mistakes.
    """
    run, split = Run.open(Path(folder)), split and choose("split", split, SPLITS)
    result, page = run.finished_result(), checked_output(html, "html") if html else None
    activate(find_gpus(device)[:1])
    with ExitStack() as stack:
        stack.enter_context(caffe_log())
        data = ScoredData(run, channel_order, stack)
        data.choose(
            Path(source).expanduser() if isinstance(source, str | os.PathLike) else source, split
        )
        definition = scoring.for_scoring(data.net)
        net, confidences = _trained_net(run, data.job, definition), Confidences(definition)

        def loop(*, iterations: int | None, after_batch: Callable[[], None]) -> scoring.Means:
            def record() -> None:
                after_batch()
                confidences.add_batch(net)

            each_batch = record if page else after_batch
            return net.score(iterations, each_batch, seed=run.seed, iteration=result.iterations)

        scores = scoring.score(definition, net, loop, data.job.solver.test_iter[0])
        classes, confusion = run.class_names(scores.class_count), scores.confusion().tolist()
        if page and not any(map(any, confusion)):
            raise RankcaffeError(f"{run.folder} gives no image a class, so it has no page to show")
        if page:
            mistakes = surest_mistakes(definition, scores.samples, confidences, classes, data)
            text = evaluation_page(run.folder.name, data.description, classes, scores, mistakes)
            write_output(page, text)
    figures = (scores.count, scores.accuracy, scores.outputs)
    return Evaluation(data.split, *figures, classes, confusion, balance.if_uneven(scores))


def _trained_net(run: Run, job: Job, definition: NetParameter) -> caffe.Net:
    """Return the net of the solver's last test: its weights and its dropout rates."""
    result, net = run.finished_result(), surgery.instantiate(definition)
    if net.params.keys() - {layer.name for layer in job.train_net().layer}:
        for initial in job.solver.weights:
            with suppress(caffe.Error):  # It may hold none of the test net's layers.
                net.copy_from(initial)
    net.copy_from(run.folder / WEIGHTS)
    for layer in definition.layer:
        fields = mask_fields(layer)
        if fields and fields.sample_at_test and not layer.per_node_drop_param.fixed_mask:
            net.set_dropout_rate(layer.name, result.test_dropout_rates[layer.name])
    return net

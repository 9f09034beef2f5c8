"""The nets that people bring: a training step beside PyTorch, and inference beside the runtimes."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import product

import caffe
import numpy as np
import torch
from caffe.proto.caffe_pb2 import FLOAT32, MIXED, SolverParameter
from numpy.typing import ArrayLike

from benchmarks.harness import Case, Race, Target, WrongResult, check_close, check_scores
from benchmarks.peers.nets import Twin
from benchmarks.workloads import TUNED_MALLOC, models, new_folder
from benchmarks.workloads.models import Model

TITLE = "Nets with BatchNorm"
TRAINED = (
    (models.RESNET20, 128),
    (models.MOBILENET, 32),
    (models.RESNET18, 16),
    (models.THREE_BLOCKS, 256),
    (models.RESNET26, 16),
    (models.INCEPTION, 64),
)
RUN = (
    (models.RESNET20, 128),
    (models.MOBILENET, 1),
    (models.RESNET18, 1),
    (models.RESNET18, 16),
    (models.RESNET26, 4),
    (models.INCEPTION, 32),
)


def cases() -> Iterator[Case]:
    precisions = (False, True) if caffe.has_bfloat16() else (False,)
    for mixed, (model, batch) in product(precisions, TRAINED):
        yield Case(
            f"train {model}, batch {batch}" + ", mixed precision" * mixed,
            partial(_training, model, batch, mixed),
            [Target("PyTorch", 1.5 if mixed else 2)],
            environment=TUNED_MALLOC,
        )
    for model, batch in RUN:
        targets = [Target("runtime", 1.2), Target("PyTorch")]
        yield Case(
            f"run {model}, batch {batch}",
            partial(_inference, model, batch),
            targets,
            environment=TUNED_MALLOC,
        )


def _check_gradients(name: str, twin: Twin, net: caffe.Net) -> None:
    """Rounding moves values across a ReLU's corner, more with each layer. In MobileNet's first,
    PyTorch's own float32 gradient is 5% off its float64 one, so only the last is held closely.
    """
    *features, (last, classifier) = twin.gradients().items()
    check_close(f"last gradient of {name}", classifier[0], net.params[last][0].diff, 1e-3)
    for layer, gradients in features:
        if gradients and net.layer_dict[layer].type != "BatchNorm":
            # With its bias: before a depthwise layer and BatchNorm, a factor has no gradient.
            ours = np.concatenate([blob.diff.ravel() for blob in net.params[layer]])
            theirs = np.concatenate([each.numpy().ravel() for each in gradients])
            if not np.linalg.norm(ours - theirs) < 0.15 * np.linalg.norm(theirs):
                raise WrongResult(f"{layer}'s gradient differs from that of {name}")


def _training(model: Model, batch: int, mixed: bool) -> Race:
    """At a rate of 0 the weights stay equal, and every part of an update still runs."""
    definition, file = model.definition(batch, with_loss=True), new_folder() / "solver.prototxt"
    settings = SolverParameter(
        net_param=definition,
        base_lr=0,
        lr_policy="fixed",
        momentum=0.9,
        weight_decay=1e-4,
        random_seed=1,
        precision=MIXED if mixed else FLOAT32,
        solver_mode=SolverParameter.CPU,
    )
    file.write_text(str(settings))
    solver = caffe.get_solver(file)
    model.feed(solver.net)
    torch.compiler.reset()
    twins = {
        name: Twin(definition, solver.net, torch.channels_last, train=True)
        for name in ("PyTorch compiled", "PyTorch eager")
    }
    steps = {
        name: twin.stepper(settings, solver.net, "compiled" in name, mixed)
        for name, twin in twins.items()
    }

    def check() -> None:
        loss = solver.net.forward()["loss"]
        solver.net.backward()
        for name, step in steps.items():
            if mixed:  # Autocast also rounds every blob, which swamps the first layers' gradients.
                check_close(f"loss of {name}", step(), loss, 0.02)
            else:
                check_close(f"loss of {name}", step(), loss)
                _check_gradients(name, twins[name], solver.net)

    return Race({"rankcaffe": partial(solver.step, 1), **steps}, check)


def _inference(model: Model, batch: int) -> Race:
    from benchmarks.peers.runtimes import runtimes

    definition, net = model.definition(batch, with_loss=False), model.with_statistics(batch)
    peers: dict[str, Callable[[], Mapping[str, ArrayLike]]] = runtimes(definition, net)
    torch.compiler.reset()
    for name in ("PyTorch compiled", "PyTorch eager"):
        twin = Twin(definition, net, torch.channels_last, train=False)
        peers[name] = twin.predictor(net.blobs["data"].data, "compiled" in name)

    def check() -> None:
        ours = net.forward()["scores"]
        for name, run in peers.items():
            check_scores(f"scores of {name}", run()["scores"], ours)

    return Race({"rankcaffe": net.forward, **peers}, check)

"""A forward pass of each generated deploy net through pycaffe, beside PyTorch."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np
import torch
from numpy.typing import ArrayLike

from benchmarks.harness import Case, Race, Target, check_close, check_scores
from benchmarks.peers.nets import Twin
from benchmarks.workloads import ARCHITECTURES, TUNED_MALLOC, Workload, on_stock_engines
from rankcaffe.nets import surgery

TITLE = "Inference"
Contender = Callable[[], Mapping[str, ArrayLike]]


def cases() -> Iterator[Case]:
    for work in ARCHITECTURES:
        for batch in (1, 256):
            targets = [Target("PyTorch", 1), Target("engine: CAFFE", 1)]
            yield Case(
                f"{work}, batch {batch}",
                partial(_race, work, batch),
                targets,
                environment=TUNED_MALLOC,
            )


def _race(work: Workload, batch: int) -> Race:
    job = work.job()
    definition = job.deploy
    assert definition is not None
    definition.layer[0].input_param.shape[0].dim[0] = batch
    net, stock = map(surgery.instantiate, (definition, on_stock_engines(definition)))
    for weights in job.solver.weights:  # A whitening layer without its weights gives only zeros.
        net.copy_from(weights)
    stock.share_with(net)
    images = np.random.default_rng(0).standard_normal(net.blobs["data"].data.shape, np.float32)
    net.blobs["data"].data[...] = stock.blobs["data"].data[...] = images

    def pytorch(layout: torch.memory_format, compiled: bool = False) -> Contender:
        return Twin(definition, net, layout, train=False).predictor(images, compiled)

    torch.compiler.reset()
    contenders: dict[str, Contender] = {
        "rankcaffe": partial(net.forward, ["scores"]),
        "PyTorch compiled": pytorch(torch.channels_last, compiled=True),
        "PyTorch eager": pytorch(torch.channels_last),
        "engine: CAFFE": partial(stock.forward, ["scores"]),
    }
    if batch == 1:
        contenders["PyTorch eager NCHW"] = pytorch(torch.contiguous_format)

    def check() -> None:
        results = {name: run() for name, run in contenders.items()}
        ours = results.pop("rankcaffe")
        for name, theirs in results.items():
            check_scores(f"scores of {name}", theirs["scores"], ours["scores"])
            rows = (np.asarray(each["prob"]).reshape(batch, -1) for each in (theirs, ours))
            check_close(f"probabilities of {name}", next(rows), next(rows))

    return Race(contenders, check)

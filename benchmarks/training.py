"""One solver step of each generated net, beside the same net in PyTorch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import caffe
import torch
from caffe.proto.caffe_pb2 import NetParameter
from numpy.typing import ArrayLike

from benchmarks.harness import Case, Race, Target, check_close, check_gradient, check_scores
from benchmarks.peers.nets import Twin
from benchmarks.workloads import (
    ARCHITECTURES,
    AVX2,
    TUNED_MALLOC,
    Workload,
    on_stock_engines,
    paper_cifar10,
    solver_of,
)
from rankcaffe.nets import surgery
from rankcaffe.nets.job import Job
from rankcaffe.options import Recipe

TITLE = "A training step"
Gradients = Mapping[str, Sequence[ArrayLike]]


def cases() -> Iterator[Case]:
    for pool in ("rankave", "rankweighting", "rankstochastic"):
        yield replace(_case(paper_cifar10(pool), 3), headline=True)
    for work in ARCHITECTURES:
        is_main = work == paper_cifar10("max")
        yield replace(_case(work, 1.2 if is_main else 1, stock=True), headline=is_main)
    yield _case(Workload("cifar10", Recipe(arch="pernodedrop", head="drop")), 1)
    for work in map(paper_cifar10, ("rankweighting", "max")):
        yield replace(_case(work, 1, "; 1 thread"), threads=1)
        if "AVX2" in caffe.simd_targets()[1:]:
            yield replace(_case(work, 1, "; AVX2"), environment=TUNED_MALLOC | AVX2)


def _case(work: Workload, goal: float, variant: str = "", stock: bool = False) -> Case:
    targets = [Target("PyTorch", goal)] + [Target("engine: CAFFE", 1)] * stock
    return Case(
        f"train {work}{variant}", partial(_race, work, stock), targets, environment=TUNED_MALLOC
    )


def _caffe_pass(definition: NetParameter, trained: caffe.Net) -> caffe.Net:
    net: caffe.Net = surgery.instantiate(definition)
    for layer, blobs in net.params.items():
        for blob, source in zip(blobs, trained.params[layer], strict=True):
            blob.data[...] = source.data
    net.forward()
    net.backward()
    return net


def _check_a_pass(job: Job, trained: caffe.Net, stock: bool) -> None:
    """On one batch in TEST, where nothing is random, all must give the same scores and gradients.

    The pooling and dropout suites hold the layers that draw random numbers to the reference.
    """
    definition = surgery.in_phase(job.net, caffe.TEST)
    definition.layer[0].data_param.batch_size = 16
    ours = _caffe_pass(definition, trained)
    frozen = {
        (layer.name, index)
        for layer in definition.layer
        for index, spec in enumerate(layer.param)
        if not spec.lr_mult
    }

    def compare(name: str, outputs: Mapping[str, ArrayLike], gradients: Gradients) -> None:
        check_scores(f"scores of {name}", outputs["scores"], ours.blobs["scores"].data)
        check_close(f"loss of {name}", outputs["loss"], ours.blobs["loss"].data)
        for layer, blobs in ours.params.items():
            for index, (blob, gradient) in enumerate(zip(blobs, gradients[layer], strict=True)):
                if (layer, index) not in frozen:
                    check_gradient(f"{layer}'s gradient of {name}", gradient, blob.diff)

    for name, compiled in (("PyTorch eager", False), ("PyTorch compiled", True)):
        twin = Twin(definition, ours, torch.channels_last, train=False)
        judge = torch.compile(twin.judge, dynamic=False) if compiled else twin.judge
        outputs = judge(*twin.batch(ours))
        outputs["loss"].backward()
        compare(name, {key: value.detach() for key, value in outputs.items()}, twin.gradients())
    if stock:
        net = _caffe_pass(on_stock_engines(definition), trained)
        diffs = {layer: [blob.diff for blob in blobs] for layer, blobs in net.params.items()}
        compare("engine: CAFFE", {key: blob.data for key, blob in net.blobs.items()}, diffs)


def _race(work: Workload, stock: bool) -> Race:
    job = work.job()
    solver = solver_of(job)
    solver.step(1)
    definition = surgery.in_phase(job.net, caffe.TRAIN)

    def caffe_step(stepped: caffe.Solver) -> float:
        stepped.step(1)
        return stepped.loss

    def pytorch(compiled: bool) -> Callable[[], ArrayLike]:
        twin = Twin(definition, solver.net, torch.channels_last, train=True)
        return twin.stepper(job.solver, solver.net, compiled)

    torch.compiler.reset()
    contenders: dict[str, Callable[[], ArrayLike]] = {
        "rankcaffe": partial(caffe_step, solver),
        "PyTorch compiled": pytorch(compiled=True),
    }
    if work.recipe.pool == "max" and work.recipe.head != "drop":  # Else it is many times slower.
        contenders["PyTorch eager"] = pytorch(compiled=False)
    if stock:
        stock_job = replace(job, net=on_stock_engines(job.net))
        contenders["engine: CAFFE"] = partial(caffe_step, solver_of(stock_job))

    def check() -> None:
        _check_a_pass(job, solver.net, stock)
        # The timed steps differ in their batches and masks, so only a gross error shows here.
        expected = solver.loss
        for name, step in contenders.items():
            check_close(f"loss of {name}", step(), expected, tolerance=0.25)

    return Race(contenders, check)

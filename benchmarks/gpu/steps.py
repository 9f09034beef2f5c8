"""A whole training step on a GPU, beside the same net in PyTorch at the same precision.

Ours reads, augments and uploads its batches, and checks each loss. PyTorch gets one batch for
nothing, and replays its whole step as a CUDA graph.
"""

import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from threading import Barrier, Lock

import caffe
import torch
from caffe.proto.caffe_pb2 import FLOAT32, MIXED, Precision

from benchmarks.gpu.speed import Figure, speedup
from benchmarks.harness import check_close
from benchmarks.harness.timing import median_seconds
from benchmarks.peers.nets import Twin
from benchmarks.workloads import Workload, paper_cifar10, solver_of
from rankcaffe.nets import surgery
from rankcaffe.options import Recipe

WORKLOADS = (
    *map(paper_cifar10, ("rankweighting", "max")),
    Workload("cifar10", Recipe(arch="fast", batch_size=128)),
)
LAYOUTS = {"planar": torch.contiguous_format, "channels last": torch.channels_last}
STEPS, SECONDS, LONGEST_COMPILATION = 50, 0.5, 600
# By precision, and then by form.
Timings = dict[int, dict[str, float]]


def _allow_tf32(precision: int) -> None:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == MIXED


def _replayed_seconds(step: Callable[[], object]) -> float:
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        step()
    with torch.cuda.graph(graph, stream=stream):
        step()

    def replay() -> None:
        for _ in range(STEPS):
            graph.replay()
        torch.cuda.synchronize()

    return median_seconds({"": replay}, SECONDS)[""] / STEPS


def _time_pytorch(work: Workload, layout: str, all_compiled: Barrier, turn: Lock) -> Timings:
    """The processes compile together, and then time one after another."""
    steps = {}
    try:
        job = work.job()
        net, definition = solver_of(job).net, surgery.in_phase(job.net, caffe.TRAIN)
        expected = net.forward()["loss"]
        # The engines that cuDNN picks on a busy GPU are then not those that get timed.
        torch.backends.cudnn.deterministic = True
        # Uncompiled rank pooling is many times slower.
        forms = ("compiled", "eager") if work.recipe.pool == "max" else ("compiled",)
        for precision, form in product((FLOAT32, MIXED), forms):
            _allow_tf32(precision)
            twin = Twin(definition, net, LAYOUTS[layout], train=True, device="cuda")
            step = steps[precision, form] = twin.stepper(job.solver, net, form == "compiled")
            check_close(f"loss of {work}, {form}", step().cpu(), expected, tolerance=0.02)
    finally:
        all_compiled.wait(LONGEST_COMPILATION)
    torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark = False, True
    timings: Timings = {FLOAT32: {}, MIXED: {}}
    with turn:
        for (precision, form), step in steps.items():
            _allow_tf32(precision)
            timings[precision][f"{form}, {layout}"] = _replayed_seconds(step)
    return timings


def our_seconds(work: Workload, precision: Precision.ValueType) -> float:
    caffe.set_mode_gpu()
    job = work.job()
    job.solver.precision = precision
    solver = solver_of(job)
    solver.step(STEPS)
    return median_seconds({"": lambda: solver.step(4 * STEPS)}, 2 * SECONDS)[""] / (4 * STEPS)


def figures() -> Iterator[Figure]:
    spawn, runs = multiprocessing.get_context("spawn"), list(product(WORKLOADS, LAYOUTS))
    with spawn.Manager() as shared, ProcessPoolExecutor(len(runs), spawn) as pool:
        barrier, turn = shared.Barrier(len(runs)), shared.Lock()
        started = [
            (work, pool.submit(_time_pytorch, work, layout, barrier, turn)) for work, layout in runs
        ]
        found = [(work, future.result()) for work, future in started]
    for work, precision in product(WORKLOADS, (FLOAT32, MIXED)):
        rows = (timings[precision] for each, timings in found if each == work)
        peers = {form: seconds for row in rows for form, seconds in row.items()}
        name = f"{work}, {Precision.Name(precision).lower()}"
        yield speedup(name, our_seconds(work, precision), peers, 2)

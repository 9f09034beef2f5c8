"""Read the user's own solver file, so that its run no longer depends on the working folder."""

from functools import partial
from pathlib import Path

import caffe
from caffe.proto.caffe_pb2 import ImageDataParameter, NetParameter, NetState, SolverParameter

from rankcaffe.errors import RankcaffeError
from rankcaffe.nets import paths, surgery
from rankcaffe.nets.job import Job

_NET_FIELDS = ("net", "net_param", "train_net", "train_net_param", "test_net", "test_net_param")


def read_job(path: Path) -> tuple[Job, int]:
    """Return the job, its files still named as in the prototxt, and the number of test nets."""
    solver = caffe.read_solver(path)
    if solver.max_iter < 1:
        raise RankcaffeError(f"{path}: max_iter must be at least 1")

    def read(name: str) -> NetParameter:
        return caffe.read_net(locate(path, name))

    both = [solver.net_param] if solver.HasField("net_param") else []
    both += [read(solver.net)] if solver.net else []
    training = [solver.train_net_param] if solver.HasField("train_net_param") else []
    training += [read(solver.train_net)] if solver.train_net else []
    if len(both + training) != 1:
        raise RankcaffeError(f"{path} must give one of net, net_param, train_net, train_net_param")
    tests = [*solver.test_net_param, *map(read, solver.test_net)]
    tests += both * (len(solver.test_iter) - len(tests))
    if len(tests) != len(solver.test_iter) or len(solver.test_state) not in (0, len(tests)):
        raise RankcaffeError(f"{path} needs one test_iter, and any test_state, for each test net")
    job = job_of(solver, (both + training)[0], tests)
    job.solver.weights[:] = [
        name.strip()
        for names in solver.weights
        for name in ([names] if _find(path, names) else names.split(","))
    ]
    return job, len(tests)


def job_of(solver: SolverParameter, train: NetParameter, tests: list[NetParameter]) -> Job:
    """Of several test nets, keep the first that does not read the training data."""
    train = surgery.in_phase(train, caffe.TRAIN, solver.train_state)
    states = list(solver.test_state) or [NetState()] * len(tests)
    tests = [surgery.in_phase(net, caffe.TEST, at) for net, at in zip(tests, states, strict=True)]
    held_out = (at for at, net in enumerate(tests) if _source_names(net) != _source_names(train))
    chosen, solver = next(held_out, 0), surgery.copy(solver)
    solver.test_iter[:] = solver.test_iter[chosen : chosen + 1]
    surgery.clear(solver, *_NET_FIELDS, "train_state", "test_state")
    return Job(surgery.merge_phases(train, tests[chosen] if tests else None), solver)


def folders_of(path: Path) -> set[Path]:
    """Where the solver and its nets are."""
    solver = caffe.read_solver(path)
    nets = [locate(path, name) for name in (solver.net, solver.train_net, *solver.test_net) if name]
    return {file.resolve().parent for file in (path, *nets)}


def _source_names(net: NetParameter) -> list[str]:
    return [fields.source for fields in paths.sources(net)]


def with_sources_located(job: Job, solver_file: Path) -> Job:
    job = job.copy()
    try:
        paths.rename_sources(job.net, partial(locate, solver_file))
    except RankcaffeError as error:
        raise RankcaffeError(f"{error}: make it, or name a data set or a source") from None
    for fields in paths.sources(job.net):
        if isinstance(fields, ImageDataParameter) and not fields.root_folder:
            names = [name for name, _ in paths.list_entries(fields)]
            if names and not any(name.startswith("/") for name in names):
                bases = (*_bases(solver_file), Path(fields.source).parent)
                base = next((base for base in bases if (base / names[0]).exists()), Path.cwd())
                fields.root_folder = f"{base}/"
    return job


def locate(solver_file: Path, name: str) -> Path:
    if path := _find(solver_file, name):
        return path
    raise RankcaffeError(f"{name}, which {solver_file} needs, does not exist")


def _find(solver_file: Path, name: str) -> Path | None:
    return next((base / name for base in _bases(solver_file) if (base / name).exists()), None)


def _bases(solver_file: Path) -> list[Path]:
    """Where Caffe looks; then upwards from the solver, as Caffe's examples start at its root."""
    return [Path.cwd(), *solver_file.absolute().parents]

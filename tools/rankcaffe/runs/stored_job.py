"""A job's files in a run's folder, wherever that folder is now."""

from pathlib import Path

import caffe

from rankcaffe.caffe_log import caffe_log
from rankcaffe.data.dataset import MEAN
from rankcaffe.files import write_atomically
from rankcaffe.nets import paths, prototxt, surgery
from rankcaffe.nets.job import Job
from rankcaffe.nets.solver_file import job_of

WEIGHTS = "weights.caffemodel"  # Those that the result is of.
BEST_WEIGHTS = "best.caffemodel"
LAST_WEIGHTS = "last.caffemodel"
_OWN_NAMES = (WEIGHTS, BEST_WEIGHTS, LAST_WEIGHTS, MEAN)
KeptFiles = dict[str, str]  # The names of the run's own copies, by their paths in its prototxt.


def mean_file(job: Job) -> str:
    """The mean image that a prediction needs, if there is one."""
    source = surgery.data_layer(job.inference_net())
    return source.transform_param.mean_file if source else ""


def files_to_keep(job: Job) -> KeptFiles:
    """A run has its own copy of each mean and of the weights that it starts from."""
    mean = mean_file(job)
    kept = {mean: MEAN} if mean else {}
    for number, path in enumerate(paths.model_files(job), 1):
        name = Path(path).name
        is_plain = name.endswith((".caffemodel", ".caffemodel.h5", ".binaryproto"))
        is_free = is_plain and name not in (*_OWN_NAMES, *kept.values())
        kept.setdefault(path, name if is_free else f"given-{number}-{name}")
    return kept


def write_job(job: Job, folder: Path, kept: KeptFiles) -> None:
    job.write(folder)
    for original, name in kept.items():
        write_atomically(folder / name, Path(original).read_bytes())


def read_job(folder: Path, kept: KeptFiles) -> Job:
    """Read the run's own prototxt, which a later release might generate differently."""
    with caffe_log():
        solver = caffe.read_solver(folder / prototxt.SOLVER)
        net = caffe.read_net(folder / prototxt.NET)
    solver.snapshot_prefix = str(folder / prototxt.SNAPSHOT_PREFIX)
    job = job_of(solver, net, [net] * len(solver.test_iter))
    return paths.with_model_files(job, lambda path: folder / kept[path] if path in kept else path)

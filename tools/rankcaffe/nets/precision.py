"""Give any job another precision."""

from caffe.proto.caffe_pb2 import MIXED

from rankcaffe.nets.job import Job
from rankcaffe.options import Recipe


def with_precision(job: Job, recipe: Recipe) -> Job:
    """float32 is written as no field at all, so that it has the digest of a run without it."""
    job = job.copy()
    if recipe.precision == "mixed":
        job.solver.precision = MIXED
    elif recipe.precision == "float32":
        for message in (job.solver, job.net, *job.net.layer):
            message.ClearField("precision")
    return job

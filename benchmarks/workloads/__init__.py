"""The generated nets, on random images."""

import dataclasses
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import caffe
import numpy as np
from caffe.proto.caffe_pb2 import NetParameter

from devtools.project import Project
from rankcaffe.data.convert import convert
from rankcaffe.data.dataset import Dataset
from rankcaffe.data.prepare import expected_data
from rankcaffe.data.records import Chunk, Contents
from rankcaffe.nets import prototxt, surgery
from rankcaffe.nets.generate import generate
from rankcaffe.nets.job import Job
from rankcaffe.options import DataSpec, Recipe

_SCRATCH = tempfile.TemporaryDirectory(prefix="rankcaffe-bench-")

# Keeps freed memory in the process. By default PyTorch faults in each large tensor afresh.
TUNED_MALLOC = {
    "GLIBC_TUNABLES": "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=17179869184:"
    "glibc.malloc.hugetlb=1"
}
AVX2 = {
    "CAFFE_SIMD": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    # The cache of compiled graphs ignores the instruction set, and would give wrong results.
    "TORCHINDUCTOR_CACHE_DIR": str(Project().build / "bench/inductor-avx2"),
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def new_folder() -> Path:
    return Path(tempfile.mkdtemp(dir=_SCRATCH.name))


@cache
def random_data(name: str, train: int = 1024, test: int = 128) -> Dataset:
    """Noise in the shape of a published data set."""
    spec, random = DataSpec(name), np.random.default_rng(0)
    like = expected_data(spec)

    def chunk(count: int) -> Chunk:
        images = random.integers(0, 256, (count, *like.shape), np.uint8)
        return Chunk(images, random.integers(0, len(like.classes), count))

    contents = Contents([], like.classes, iter([chunk(train)]), iter([chunk(test)]))
    return convert(contents, DataSpec(**like.options), new_folder())


@dataclass(frozen=True)
class Workload:
    dataset: str
    recipe: Recipe

    def __post_init__(self) -> None:
        """A case's name and its peers depend on these two, which a recipe may leave open."""
        given = self.recipe
        filled = dataclasses.replace(given, arch=given.arch or "paper", pool=given.pool or "max")
        object.__setattr__(self, "recipe", filled)

    def __str__(self) -> str:
        head = f", {self.recipe.head} head" if self.recipe.head else ""
        return f"{self.recipe.arch} {self.dataset}, {self.recipe.pool}{head}"

    def job(self) -> Job:
        """The rate is tiny, so that noise cannot make a net diverge however long it is timed."""
        recipe = dataclasses.replace(self.recipe, learning_rate=1e-7)
        job = generate(random_data(self.dataset), recipe, gpus=[])
        for field in ("test_iter", "test_interval", "snapshot", "display"):
            job.solver.ClearField(field)
        return job


def solver_of(job: Job) -> caffe.Solver:
    folder = new_folder()
    job.write(folder)
    return caffe.get_solver(folder / prototxt.SOLVER)


def paper_cifar10(pool: str) -> Workload:
    return Workload("cifar10", Recipe(pool=pool))


# With max pooling, which is PyTorch's best case.
ARCHITECTURES = (
    paper_cifar10("max"),
    *(Workload(name, Recipe()) for name in ("mnist", "cifar100", "norb")),
    Workload("cifar10", Recipe(arch="nin")),
    Workload("cifar10", Recipe(arch="pernodedrop", head="dropout")),
    Workload("mnist", Recipe(arch="lenet")),
)


def on_stock_engines(definition: NetParameter) -> NetParameter:
    stock: NetParameter = surgery.copy(definition)
    for layer in stock.layer:
        if layer.type in ("Convolution", "LRN"):
            param = getattr(layer, f"{layer.type.lower()}_param")
            param.engine = param.CAFFE
    return stock

"""The host's side of the GPU path, on the two GPUs that fake_gpus.cpp makes up."""

import os
import re
import signal
import subprocess
import sysconfig
import time
from pathlib import Path

import caffe
import numpy as np
import pytest

from devtools.setup.cuda_toolkit import find_nvcc
from support.gpu.kernels import build
from support.gpu.simulation import SIMULATOR
from support.netkit import (
    BIN,
    classifier,
    data,
    dense,
    images_lmdb,
    inputs,
    layer,
    run_python,
    run_tool,
    solver,
    weights,
    write_solver,
)

pytestmark = pytest.mark.skipif(
    not {"cudnn", "nccl"} <= caffe.build_info().keys(), reason="needs the CUDA build"
)
HERE = Path(__file__).parent
# As fake_cudnn.cpp numbers them.
DIRECT_ENGINE, TF32_ENGINE, FIRST_GUESS = 6, 2, 5


def library_of_fakes(folder, *names):
    modules = Path(caffe._caffe.__file__).parent.glob("*.so")
    needed = subprocess.check_output(["nm", "-Du", *modules], text=True)
    found = set(re.findall(r" ((?:__)?(?:cuda|cublas|curand|cudnn|nccl)[A-Z]\w*)", needed))
    idle = (name for name in sorted(found) if "GetErrorString" not in name)
    (folder / "idle.cpp").write_text(
        "".join(f'extern "C" [[gnu::weak]] int {name}() {{ return 0; }}\n' for name in idle)
    )
    sources = [
        *(HERE / name for name in ("fake_gpus.cpp", "fake_cudnn.cpp", *names)),
        folder / "idle.cpp",
    ]
    headers = [f"-I{each}" for each in Path(sysconfig.get_path("purelib")).glob("nvidia/*/include")]
    headers += [
        f"-I{nvcc.resolve().parents[1] / 'include'}" for nvcc in filter(None, [find_nvcc()])
    ]
    command = ["c++", "-std=c++17", "-O1", "-shared", "-fPIC", *headers, *sources]
    subprocess.run([*command, "-o", folder / "gpus.so"], check=True)
    return folder / "gpus.so"


@pytest.fixture(scope="module")
def faked(tmp_path_factory):
    """Options for subprocess that preload the fake GPUs."""
    library = library_of_fakes(tmp_path_factory.mktemp("fake"))

    def options(failure=""):
        variables = {"LD_PRELOAD": str(library), "FAKE_FAILURE": failure}
        return {"env": os.environ | variables, "timeout": 60}

    return options


@pytest.fixture(scope="module")
def computing(tmp_path_factory):
    """The same, where our own kernels run on the simulated grid, and the libraries compute."""
    folder = tmp_path_factory.mktemp("computing")
    build([*SIMULATOR, "-DSIMULATE_DEFAULT_STREAM"], ["pooling", "step"], folder / "kernels.so")
    libraries = f"{library_of_fakes(folder, 'fake_arithmetic.cpp')}:{folder / 'kernels.so'}"
    return {"env": os.environ | {"LD_PRELOAD": libraries}, "timeout": 300}


MARK = "__import__('ctypes').CDLL(None).puts(b'mark')"


def output_of(code, options):
    done = run_python(f"import caffe\n{code}", **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def gpu_net(*layers, precision="FLOAT32"):
    text = f"force_backward: true precision: {precision}\n" + "".join(layers)
    return f"caffe.set_mode_gpu(); net = caffe.Net.from_string({text!r}, caffe.TRAIN)\n"


def convolution(kind):
    return layer(kind, "y", ["x"], extra="convolution_param { num_output: 2 kernel_size: 3 }")


@pytest.mark.parametrize("kind", ["Convolution", "Deconvolution"])
@pytest.mark.parametrize(
    ("precision", "engine"), [("FLOAT32", DIRECT_ENGINE), ("MIXED", TF32_ENGINE)]
)
def test_cudnn_runs_the_fastest_engine_that_is_allowed(faked, kind, precision, engine):
    code = gpu_net(inputs(x=(2, 3, 8, 8)), convolution(kind), precision=precision)
    code += f"net.forward(); net.backward(); {MARK}; net.forward(); net.backward()"
    lines = output_of(code, faked())
    assert lines.count("planned") == 3
    assert lines[lines.index("mark") + 1 :] == [f"engine {engine}"] * 3


def test_a_net_of_many_shapes_stops_timing_engines(faked):
    code = gpu_net(inputs(x=(2, 3, 8, 8)), convolution("Convolution"))
    code += (
        f"for side in range(5, 11): {MARK}; net.blobs['x'].reshape(1, 3, side, 5); net.forward()"
    )
    *_, fourth, _, last = "\n".join(output_of(code, faked())).split("mark")
    assert fourth.count("engine") > 1
    assert last.split("\n")[1:] == ["planned", f"engine {FIRST_GUESS}"]


@pytest.mark.parametrize(("precision", "modes"), [("FLOAT32", []), ("MIXED", ["3", "0"])])
def test_only_mixed_precision_turns_tf32_on_in_cublas(faked, precision, modes):
    code = gpu_net(inputs(x=(2, 3)), dense("y", "x", 2), precision=precision) + "net.forward()"
    assert [line[-1] for line in output_of(code, faked()) if "math" in line] == modes


@pytest.mark.parametrize(
    ("dataset", "options", "most_launches"),
    [
        ("cifar10", "pool='rankweighting'", 60),
        ("cifar10", "pool='rankstochastic'", 60),
        ("mnist", "pool='rankave'", 60),
        ("cifar10", "arch='pernodedrop', head='drop'", 60),
        ("cifar10", "arch='fast'", 110),
    ],
)
def test_a_steady_step_waits_once_and_allocates_nothing(faked, dataset, options, most_launches):
    code = f"""import ctypes, sys
sys.path[:0] = {[str(HERE.parents[1] / folder) for folder in (".", "tools")]}
from benchmarks.workloads import Recipe, Workload, solver_of
caffe.set_mode_gpu()
solver, counts = solver_of(Workload({dataset!r}, Recipe({options})).job()), (ctypes.c_int * 3)()
for _ in range(3):
    solver.step(1)
    ctypes.CDLL(None).fake_take_counts(counts)
    print(*counts, file=sys.stderr)"""
    done = run_python(f"import caffe\n{code}", **faked())
    assert done.returncode == 0, done.stderr
    for line in done.stderr.splitlines()[-2:]:
        launches, waits, allocations = map(int, line.split())
        assert (20 < launches <= most_launches, waits, allocations) == (True, 1, 0), line


def test_our_own_kernels_give_the_cpus_results(computing):
    tests = [HERE / "test_against_cpu.py", "-k", "own_kernels"]
    done = run_tool("python", "-m", "pytest", *tests, **computing)
    assert done.returncode == 0, done.stdout[-3000:]
    assert "skipped" not in done.stdout


@pytest.mark.parametrize(
    ("shape", "operation"),
    [
        ((2, 3, 8), convolution("Convolution")),
        ((2, 3, 4, 4, 4), convolution("Deconvolution")),
        *(
            ((2, 3, 8, 8), layer("Pooling", "y", ["x"], extra=f"pooling_param {{ {fields} }}"))
            for fields in ("pool: AVE kernel_size: 2", "pool: RANKAVE kernel_size: 3 engine: CUDNN")
        ),
    ],
    ids=["1-D", "3-D", "AVE", "RANKAVE"],
)
def test_cudnn_gets_nothing_that_it_lacks(faked, shape, operation):
    code = gpu_net(inputs(x=shape), operation) + "net.forward(); net.backward()"
    assert not [line for line in output_of(code, faked()) if "engine" in line]


def test_a_net_is_usable_after_running_out_of_memory(faked):
    code = gpu_net(inputs(x=(2, 3)), layer("ReLU", "y", ["x"]))
    code += "try: net.forward()\nexcept caffe.Error as error: print(error)\n"
    code += "net.forward(); del net; print('went on')"
    assert output_of(code, faked("cudaFree 0 1")) == ["went on"]
    error, last = output_of(code, faked("cudaMalloc 0 1"))
    assert (error.startswith("layer 'y': out of memory"), last) == (True, "went on")


def test_cpu_training_leaves_the_gpus_alone(faked, tmp_path):
    file = write_solver(tmp_path, classifier(images_lmdb(tmp_path / "db")), display=1)
    code = f"caffe.set_random_seed(1); caffe.get_solver('{file}').step(2)"
    assert output_of(code, faked()) == []


def test_a_gpu_that_is_not_there_is_named(faked):
    done = run_tool("caffe", "device_query", "--gpu=2", **faked())
    assert done.stderr == "error: GPU 2 was asked for, but the GPUs are 0 to 1\n"


def train_command(folder, **fields):
    model = classifier(images_lmdb(folder / "db", 16)) + dense("unused", "data", 2)
    return ["caffe", "train", "--gpu=0,1", f"--solver={write_solver(folder, model, **fields)}"]


@pytest.mark.parametrize(("layer_wise", "reductions"), [("true", 20), ("false", 10)])
def test_two_gpus_train_to_the_end(faked, tmp_path, layer_wise, reductions):
    done = run_tool(*train_command(tmp_path, layer_wise_reduce=layer_wise), **faked())
    assert done.returncode == 0, done.stderr
    for gpu in (0, 1):
        assert f"GPU {gpu} joined {1 + reductions} collectives" in done.stdout
    assert (tmp_path / "run_iter_10.solverstate").exists()


@pytest.mark.parametrize("layer_wise", ["true", "false"])
def test_two_gpus_take_the_steps_of_one_with_twice_the_batch(computing, tmp_path, layer_wise):
    source, filler = images_lmdb(tmp_path / "db", 16), "weight_filler { type: 'xavier' }"

    def model(batch):
        fields = f"convolution_param {{ num_output: 3 kernel_size: 3 {filler} }}"
        return (
            data(source, batch, extra="transform_param { scale: 0.004 }")
            + layer("Convolution", "y", ["data"], extra=fields)
            + layer("Scale", "scale", ["y"], ["y"], "scale_param { bias_term: true }")
            + layer("ReLU", "relu", ["y"], ["y"])
            + dense("scores", "y", 3)
            + layer("HingeLoss", "loss", ["scores", "label"])
        )

    file = write_solver(tmp_path, model(4), random_seed=1, layer_wise_reduce=layer_wise)
    done = run_tool("caffe", "train", "--gpu=0,1", f"--solver={file}", **computing)
    assert done.returncode == 0, done.stderr
    alone = solver(tmp_path, model(8), random_seed=1)
    start = weights(alone.net)
    alone.step(10)
    expected = weights(alone.net)
    alone.net.copy_from(tmp_path / "run_iter_10.caffemodel")
    assert np.abs(expected - start).max() > 0.05
    np.testing.assert_allclose(weights(alone.net), expected, atol=1e-5)


@pytest.mark.parametrize("layer_wise", ["true", "false"])
@pytest.mark.parametrize(
    ("failure", "message"),
    [
        ("cudaMalloc 1 1", "GPU '1': .*out of memory"),
        ("ncclBcast 1 1", "GPU '1': .*unhandled system error"),
        ("ncclAllReduce 1 5", "GPU '1': .*unhandled system error"),
        ("ncclAllReduce 0 5", "(?!GPU).*unhandled system error"),
    ],
)
def test_one_gpus_error_ends_the_training(faked, tmp_path, layer_wise, failure, message):
    done = run_tool(*train_command(tmp_path, layer_wise_reduce=layer_wise), **faked(failure))
    assert done.returncode == 1
    assert re.match(f"error: {message}", done.stderr.splitlines()[-1])


def test_a_signal_stops_both_gpus_with_a_snapshot(faked, tmp_path):
    tool, *arguments = train_command(tmp_path, max_iter=10**9, snapshot=1000)
    with subprocess.Popen([BIN / tool, *arguments], env=faked()["env"]) as process:
        try:
            while not any(tmp_path.glob("*.solverstate")) and process.poll() is None:
                time.sleep(0.01)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        finally:
            process.kill()

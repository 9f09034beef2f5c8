"""The host's side of the GPU path, on the two GPUs that fake_gpus.cpp makes up."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import caffe
import pytest

from support.netkit import (
    BIN,
    classifier,
    dense,
    images_lmdb,
    inputs,
    layer,
    run_python,
    run_tool,
    write_solver,
)

pytestmark = pytest.mark.skipif(
    not {"cudnn", "nccl"} <= caffe.build_info().keys(), reason="needs the CUDA build"
)
FMA_MATH = 3


@pytest.fixture(scope="module")
def faked(tmp_path_factory):
    """Options for subprocess that preload the fake GPUs."""
    folder = tmp_path_factory.mktemp("fake")
    modules = Path(caffe._caffe.__file__).parent.glob("*.so")
    needed = subprocess.check_output(["nm", "-Du", *modules], text=True)
    names = set(re.findall(r" ((?:__)?(?:cuda|cublas|curand|cudnn|nccl)[A-Z]\w*)", needed))
    idle = (name for name in sorted(names) if "GetErrorString" not in name)
    (folder / "idle.cpp").write_text(
        "".join(f'extern "C" [[gnu::weak]] int {name}() {{ return 0; }}\n' for name in idle)
    )
    sources = [Path(__file__).with_name("fake_gpus.cpp"), folder / "idle.cpp"]
    command = ["c++", "-std=c++17", "-shared", "-fPIC", *sources, "-o", folder / "gpus.so"]
    subprocess.run(command, check=True)

    def options(failure=""):
        variables = {"LD_PRELOAD": str(folder / "gpus.so"), "FAKE_FAILURE": failure}
        return {"env": os.environ | variables, "timeout": 60}

    return options


def output_of(code, options):
    done = run_python(f"import caffe\n{code}", **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def gpu_net(*layers):
    text = "force_backward: true\n" + "".join(layers)
    return f"caffe.set_mode_gpu(); net = caffe.Net.from_string({text!r}, caffe.TRAIN)\n"


def convolution(kind):
    return layer(kind, "y", ["x"], extra="convolution_param { num_output: 2 kernel_size: 3 }")


@pytest.mark.parametrize("kind", ["Convolution", "Deconvolution"])
def test_cudnn_convolves_in_full_precision_within_its_workspace(faked, kind):
    code = gpu_net(inputs(x=(2, 3, 8, 8)), convolution(kind))
    code += "net.forward(); net.backward(); net.forward()\n"
    code += "net.blobs['x'].reshape(1, 3, 9, 9); net.forward()"
    lines = output_of(code, faked())
    passes = ("Forward", "BackwardData", "BackwardFilter")
    assert {line for line in lines if "algorithm" in line} == {
        f"{name} with algorithm 1 in 1 MiB" for name in passes
    }
    assert lines.count(f"math {FMA_MATH}") == 2
    assert lines.count("planned") == 2 * len(passes)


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
    assert not [line for line in output_of(code, faked()) if "algorithm" in line]


def test_a_net_is_usable_after_running_out_of_memory(faked):
    code = gpu_net(inputs(x=(2, 3)), layer("ReLU", "y", ["x"]))
    code += "try: net.forward()\nexcept caffe.Error as error: print(error)\n"
    code += "net.forward(); del net; print('went on')"
    assert output_of(code, faked("cudaFree 0 1")) == ["went on"]
    error, last = output_of(code, faked("cudaMalloc 0 1"))
    assert (error.startswith("layer 'y': out of memory"), last) == (True, "went on")


def test_cpu_training_leaves_the_gpus_alone(faked, tmp_path):
    solver = write_solver(tmp_path, classifier(images_lmdb(tmp_path / "db")), display=1)
    code = f"caffe.set_random_seed(1); caffe.get_solver('{solver}').step(2)"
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

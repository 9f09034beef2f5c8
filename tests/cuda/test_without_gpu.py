"""A build on a machine that may have no GPU."""

import os

import caffe
import pytest

from support.netkit import (
    classifier,
    images_lmdb,
    inputs,
    layer,
    net,
    run_python,
    run_tool,
    write_solver,
)

without_gpu = pytest.mark.skipif(caffe.gpu_count(), reason="there is a GPU")
WHY = "no NVIDIA driver|none is usable" if "cuda" in caffe.build_info() else "no CUDA|CPU-only"


def test_cpu_training_logs_no_warning(tmp_path):
    path = write_solver(tmp_path, classifier(images_lmdb(tmp_path / "db")), display=1)
    code = f"import caffe; caffe.set_random_seed(1); caffe.get_solver('{path}').step(3)"
    done = run_python(code, env=os.environ | {"GLOG_minloglevel": "1"})
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@without_gpu
@pytest.mark.parametrize("ask", [caffe.set_mode_gpu, lambda: caffe.set_device(0)])
def test_asking_for_a_missing_gpu_says_why(ask):
    with pytest.raises(caffe.Error, match=WHY):
        ask()
    assert net(inputs(x=[1]), layer("Sigmoid", "y", ["x"])).forward()["y"] == 0.5


@without_gpu
@pytest.mark.parametrize("flags", [["--gpu=0"], ["--gpu=all"], []])
def test_the_command_says_why_too(tmp_path, flags):
    path = write_solver(tmp_path, inputs(x=[1]), solver_mode="GPU")
    done = run_tool("caffe", "train", f"--solver={path}", *flags)
    assert done.returncode == 1
    assert any(reason in done.stderr.splitlines()[-1] for reason in WHY.split("|"))

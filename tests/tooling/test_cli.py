import json
import subprocess
import sys

import caffe
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rankcaffe
from rankcaffe import RankcaffeError, devices
from rankcaffe.options import parse_folds
from support import synthetic


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "rankcaffe", "train", "--help"]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in ended.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"caffe", "numpy", "rich", "matplotlib", "pooch"}
    assert "--dropout-schedule" in ended.stdout


def test_every_public_name_resolves():
    assert all(getattr(rankcaffe, name).__name__ == name for name in rankcaffe.__all__)


def test_info(cli):
    values = json.loads(cli("info", "--json").stdout)
    assert values["simd_target"] in values["simd_targets"]
    assert values["simd_target"] in cli("info").stdout


def test_the_main_job_keeps_caffes_log_off_the_terminal(tmp_path):
    synthetic.write_idx(tmp_path / "in")
    options = "mnist --source in --arch lenet --pool RANKWEIGHTING --epochs 3 --batch-size 10"
    ended = subprocess.run(
        [
            "env",
            "-u",
            "GLOG_minloglevel",
            sys.executable,
            "-m",
            "rankcaffe",
            "train",
            *options.split(),
        ],
        capture_output=True,
        text=True,
        check=True,
    )
    run = tmp_path / "runs/mnist-lenet-rankweighting-1"
    assert "test accuracy 100.00%" in ended.stdout
    assert json.loads((run / "result.json").read_text())["test_accuracy"] == 1
    assert "epoch 3 of 3: loss" in ended.stderr
    assert ".cpp:" not in ended.stderr
    assert "Creating layer pool1" in (run / "train.log").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train mnits", "Did you mean mnist?"),
        ("train mnist --pool rankavg", "Did you mean rankave?"),
        ("train mnist --p-a 0", "p_a must be in (0, 1], not 0.0"),
        ("train mnist --drop-rate 1", "drop_rate must be in [0, 1)"),
        ("train mnist --drop-rate nan", "not nan"),
        ("train mnist --epochs 0", "epochs must be in [1,"),
        ("train mnist --dropout-schedule 0.5*0", "0.5*0"),
        ("train mnist --dropout-schedule 0.5 --drop-rate 0.1", "not both"),
        ("train mnist --dropout-schedule 0.5 --head fixed", "takes no dropout_schedule"),
        ("train mnist --device tpu", "unknown device 'tpu'"),
        ("train mnist --source nowhere", "nowhere does not exist"),
        ("train mnist --labels coarse", "applies to cifar100 only"),
        ("train folder", "folder needs --source"),
        ("train", "give a data set"),
        ("train --source .", "Your own images are the data set `folder`"),
        ("train .", "Your own images are the data set `folder`"),
        ("train --solver s.prototxt --arch nin", "give arch or solver, not both"),
        ("train --resume run --pool max", "leave out pool"),
        ("train mnist --pool-layers a,,b", "names with commas between them"),
        ("prototxt mnist --pool-layers conv1 --out p", "it has pool1, pool2, pool3"),
        ("train --solver s.prototxt", "s.prototxt"),
        ("train --resume nowhere", "holds no run"),
        ("prototxt mnist --epochs 99999 --batch-size 1 --out p", "iterations exceed"),
        ("prototxt mnist --crop 29 --out p", "crop 29 exceeds"),
        ("prototxt mnist --arch lenet --size 9 --out p", "too small for lenet: layer conv2"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(cli, tmp_path, arguments, message):
    lines = cli(*arguments.split(), exit_code=1).stderr.splitlines()
    (line,) = (line for line in lines if not line.startswith("using the CPU"))  # In a CUDA build.
    assert message in line
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("present", "device", "expected"),
    [
        (0, "auto", []),
        (3, "auto", [0]),
        (3, "cpu", []),
        (3, "GPU", [0]),
        (3, "gpu:2,0", [2, 0]),
        (3, "gpu:all", [0, 1, 2]),
        (3, "gpu:3", "from 0 to 2"),
        (3, "gpu:1,1", "each GPU once"),
    ],
)
def test_devices(monkeypatch, present, device, expected):
    monkeypatch.setattr("caffe.gpu_count", lambda: present)
    if isinstance(expected, list):
        assert devices.find_gpus(device) == expected
    else:
        with pytest.raises(RankcaffeError, match=expected):
            devices.find_gpus(device)


@pytest.mark.skipif(caffe.gpu_count(), reason="there is a GPU")
def test_a_missing_gpu_comes_with_caffes_reason():
    with pytest.raises(RankcaffeError, match=r"device gpu: .*(no CUDA|no NVIDIA|none is usable)"):
        devices.find_gpus("gpu")


def test_a_cuda_build_says_once_why_it_uses_the_cpu(monkeypatch, cli, digits):
    def refuse():
        raise caffe.Error("the driver supports CUDA 12")

    def notes(*options):
        arguments = ("mnist", "--source", digits.source, "--arch", "lenet", "--epochs", 1)
        return cli("train", *arguments, *options).stderr.count("CPU: the driver supports CUDA 12")

    monkeypatch.setattr("caffe.gpu_count", lambda: 0)
    monkeypatch.setattr("caffe.set_mode_gpu", refuse)
    monkeypatch.setattr("caffe.build_info", dict)
    assert notes() == 0
    monkeypatch.setattr("caffe.build_info", lambda: {"cuda": "13.0"})
    assert [notes("--device", "cpu"), notes(), notes()] == [0, 1, 0]


@given(st.lists(st.tuples(st.integers(1, 10), st.integers(1, 10)).map(sorted), min_size=1))
def test_fold_ranges(ranges):
    text = ", ".join(f"{low}-{high}" if low < high else str(low) for low, high in ranges)
    assert parse_folds(text) == [n for n in range(1, 11) if any(a <= n <= b for a, b in ranges)]


@given(st.text("0123456789,- x", max_size=8))
def test_any_folds_text_gives_folds_or_an_error(text):
    try:
        folds = parse_folds(text)
    except RankcaffeError:
        return
    assert folds
    assert set(folds) <= set(range(1, 11))

import ctypes
import itertools
import operator
import os
import resource
import signal
import subprocess
import sys

import caffe
import numpy as np
import pytest

from support.netkit import BIN, classifier, images_lmdb, run_tool, solver, weights, write_solver

FORMATS = ["BINARYPROTO", "HDF5"]


@pytest.fixture
def model(tmp_path):
    return classifier(images_lmdb(tmp_path / "db"))


def states(folder):
    return sorted(folder.glob("*.solverstate*"), key=lambda path: path.stat().st_mtime_ns)


def test_divergence_stops_training_and_keeps_good_snapshots(device, tmp_path, model):
    training = solver(tmp_path, model, base_lr=1000, weight_decay=1, snapshot=1, max_iter=100)
    with pytest.raises(caffe.DivergedError, match=r"training diverged.* at iteration \d+"):
        training.solve()
    assert len(states(tmp_path)) > 5
    for state in states(tmp_path):
        training.restore(state)
        assert np.isfinite(weights(training.net)).all()


def test_divergence_fails_the_command(tmp_path, model):
    file = write_solver(tmp_path, model, base_lr=1000, weight_decay=1, max_iter=100)
    done = run_tool("caffe", "train", "-solver", file)
    assert (done.returncode, states(tmp_path)) == (1, [])
    assert "training diverged" in done.stderr


def test_the_folder_is_made(tmp_path, model):
    solver(tmp_path, model, snapshot_prefix=f'"{tmp_path}/a/b/run"').solve()
    assert states(tmp_path / "a/b") == [tmp_path / "a/b/run_iter_10.solverstate"]


def test_what_cannot_be_saved_is_refused_before_training(tmp_path, model):
    training = solver(tmp_path, model, snapshot_prefix=f'"{tmp_path}/solver.prototxt/run"')
    with pytest.raises(caffe.Error, match=r"snapshot_prefix .* cannot make the folder"):
        training.solve()
    assert training.iter == 0
    with pytest.raises(caffe.Error, match="unlike 'head/scores'"):
        solver(tmp_path, model.replace("scores", "head/scores"), snapshot_format="HDF5", snapshot=5)


@pytest.mark.parametrize("kind", FORMATS)
def test_a_full_disk_keeps_the_old_snapshot(tmp_path, model, kind):
    training = solver(tmp_path, model, snapshot_format=kind)
    training.snapshot()
    before = {path: path.read_bytes() for path in tmp_path.glob("run*")}
    training.net.params["scores"][0].data[...] = 1
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(caffe.Error, match=r"cannot write .*caffemodel.*: File too large"):
            training.snapshot()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in tmp_path.glob("run*")} == before
    training.snapshot()


@pytest.mark.parametrize("kind", FORMATS)
def test_a_state_cut_anywhere_is_refused_and_changes_nothing(tmp_path, model, kind):
    training = solver(tmp_path, model, snapshot_format=kind)
    training.solve()
    (state,) = states(tmp_path)
    whole = state.read_bytes()
    fresh = solver(tmp_path, model)
    before = weights(fresh.net)
    for size in range(len(whole) - 1, -1, -37 if kind == "HDF5" else -1):
        state.write_bytes(whole[:size])
        with pytest.raises(caffe.Error, match="cut short"):
            fresh.restore(state)
    assert fresh.iter == 0
    np.testing.assert_array_equal(weights(fresh.net), before)


@pytest.mark.parametrize("kind", FORMATS)
def test_a_state_of_another_net_or_solver_is_refused(tmp_path, model, kind):
    solver(tmp_path, model, snapshot_format=kind).solve()
    wider = solver(tmp_path, model.replace("num_output: 3", "num_output: 4"))
    for other in (wider, solver(tmp_path, model, type='"Adam"')):
        with pytest.raises(caffe.Error, match="another net or another type of solver"):
            other.restore(states(tmp_path)[0])


@pytest.mark.parametrize("run", [lambda s: s.step(50), lambda s: s.solve()], ids=["step", "solve"])
def test_ctrl_c_raises_after_the_iteration(request, tmp_path, model, run):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell may ignore it.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    training = solver(tmp_path, model, max_iter=50, test_iter=1, test_interval=1)
    training.step(3)
    # C's raise, so that the signal arrives while no Python code runs, as a real one does.
    armed = [getattr(ctypes.CDLL(None), "raise")]
    interrupt = itertools.chain(map(operator.call, armed, [signal.SIGINT]), itertools.repeat(0))
    training.add_callback(interrupt.__next__, int)
    with pytest.raises(KeyboardInterrupt):
        run(training)
    assert training.iter == 4
    training.step(2)
    assert training.iter == 6


@pytest.mark.parametrize("interface", ["caffe", "pycaffe"])
def test_sigterm_saves_a_snapshot_and_stops(tmp_path, model, interface):
    file = write_solver(tmp_path, model, max_iter=10**9, snapshot_after_train="false", display=50)
    command, status = {
        "caffe": ([BIN / "caffe", "train", "-solver", file], 0),
        "pycaffe": (
            [sys.executable, "-c", f"import caffe; caffe.get_solver('{file}').step(10**9)"],
            -signal.SIGTERM,
        ),
    }[interface]
    environment = os.environ | {"GLOG_minloglevel": "0"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        next(line for line in process.stderr if "Iteration 50 " in line)
        process.terminate()
        process.communicate(timeout=300)
    assert process.returncode == status
    resumed = caffe.get_solver(file)
    resumed.restore(*states(tmp_path))
    assert resumed.iter > 50

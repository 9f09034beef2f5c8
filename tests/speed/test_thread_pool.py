import os
import tempfile
from pathlib import Path

import caffe
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.netkit import run_python


def quota_of(groups, files):
    files = {"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{k}": v for k, v in files.items()}
    with tempfile.TemporaryDirectory() as root:
        for name, text in files.items():
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
            Path(root, name).write_text(text)
        return caffe.cpu_quota(root)


@settings(max_examples=40)
@given(st.lists(st.none() | st.integers(1000, 10**7), min_size=1, max_size=4), st.booleans())
def test_the_tightest_ancestor_sets_the_quota(limits, unified):
    files = {}
    for depth, limit in enumerate(limits):
        group = "a:b/" * depth
        if unified:
            files[f"{group}cpu.max"] = f"{limit or 'max'} 100000\n"
        else:
            files[f"cpu/{group}cpu.cfs_quota_us"] = f"{limit or -1}\n"
            files[f"cpu/{group}cpu.cfs_period_us"] = "100000\n"
    path = "/" + "/".join(["a:b"] * (len(limits) - 1))
    groups = f"0::{path}\n" if unified else f"5:cpuset:/other\n4:cpu,cpuacct:{path}\n"
    expected = min((limit / 100000 for limit in limits if limit), default=None)
    assert quota_of(groups, files) == expected


def test_a_container_sees_its_own_group_as_the_root():
    assert quota_of("0::/docker/1234\n", {"cpu.max": "150000 100000\n"}) == 1.5


@pytest.mark.parametrize("text", ["", "nonsense", "100000", "100000 0"])
def test_an_unreadable_limit_is_no_limit(text):
    assert quota_of("0::/\n", {"cpu.max": text}) is None
    assert quota_of(text, {}) is None


def test_threads_follow_the_affinity_mask_and_survive_a_fork():
    code = """
import os, signal
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import caffe
print(caffe.threads())
caffe.set_threads(2)
net = caffe.Net.from_string('''
    layer { name: "x" type: "Input" top: "x" input_param { shape { dim: 100000 } } }
    layer { name: "y" type: "ReLU" bottom: "x" top: "y" }''', caffe.TEST)
net.forward()
if os.fork() == 0:
    signal.alarm(20)
    net.forward()
    os._exit(0)
print(os.wait()[1])
net.forward()
"""
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    ended = run_python(code, env=environment)
    assert (ended.stdout.split(), ended.returncode) == (["1", "0"], 0), ended.stderr


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one thread never waits")
def test_idle_threads_sleep_beside_other_jobs_and_results_stay():
    code = """
import caffe, os, subprocess, time
net = caffe.Net.from_string('''
    layer { type: "Input" top: "x" input_param { shape { dim: 100000 } } }
    layer { type: "ReLU" bottom: "x" top: "y" }''', caffe.TEST)
net.blobs["x"].data[...] = 3

def sleeps_in(passes):
    def total():
        lines = (line for task in team for line in open(f"/proc/self/task/{task}/status"))
        return sum(int(line.split()[1]) for line in lines if line.startswith("voluntary"))
    before = total()
    assert all((net.forward()["y"] == 3).all() for _ in range(passes))
    return total() - before

net.forward()
team = os.listdir("/proc/self/task")
jobs = [subprocess.Popen(["timeout", "60", "sh", "-c", "while :; do :; done"]) for _ in range(4)]
deadline = time.monotonic() + 30
slept = False
while not slept and time.monotonic() < deadline:
    slept = len(os.listdir("/proc/self/task")) > len(team) and sleeps_in(50) >= 40
    net.forward()
for job in jobs:
    job.terminate()
print(slept)
"""
    unset = ("OMP_NUM_THREADS", "OMP_WAIT_POLICY", "GOMP_SPINCOUNT")
    plain = {name: value for name, value in os.environ.items() if name not in unset}
    two = sorted(os.sched_getaffinity(0))[:2]
    done = run_python(code, env=plain, preexec_fn=lambda: os.sched_setaffinity(0, two))
    assert done.stdout.split() == ["True"], done.stderr

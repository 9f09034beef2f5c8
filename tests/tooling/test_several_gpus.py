import subprocess
import sys
from pathlib import Path

from rankcaffe import Run

SCRIPT = Path(__file__).with_name("stand_in_nccl.py")


def train(digits, *words):
    command = [sys.executable, SCRIPT, digits.source, *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_each_gpu_gets_a_process_and_its_share_of_the_batch(digits):
    ended = train(digits)
    assert ended.returncode == 0, ended.stderr
    assert [Path(f"rank{rank}.log").read_text() for rank in (0, 1)] == [r"b'a\x00b' 2 10"] * 2
    result = Run.open("run").result()
    assert (result.iterations, result.test_samples) == (20, 53)
    assert Path("rank0.aborted").exists()
    assert not Path("/proc", Path("rank1.ready").read_text()).exists()


def test_a_dead_peer_ends_the_run_instead_of_hanging_it(digits):
    ended = train(digits, "crash")
    assert ended.returncode == 1
    assert "another GPU's process has ended" in ended.stderr

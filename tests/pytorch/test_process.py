"""What loads, and whose threads run."""

import os
import subprocess
import sys

import pytest

from rankcaffe.torch.binding import kernels_for

pytestmark = pytest.mark.unsanitized


def run(program, **variables):
    ours = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    command = [sys.executable, "-c", program]
    return subprocess.run(
        command, env=ours | variables, capture_output=True, text=True, timeout=240
    )


def test_rankcaffe_does_not_import_torch():
    done = run("import sys, rankcaffe; rankcaffe.train; assert 'torch' not in sys.modules")
    assert done.returncode == 0, done.stderr


def test_a_missing_torch_names_the_extra():
    done = run("import sys; sys.modules['torch'] = None; import rankcaffe.torch")
    assert "rankcaffe[torch]" in done.stderr


THREADS = """
import os, re, sys
{imports}
from rankcaffe.torch import PerNodeDrop, RankPool2d

def threads():
    return set(os.listdir("/proc/self/task"))

def step():
    PerNodeDrop(16, 64)(RankPool2d("rankave", 2)(x)).sum().backward()

torch.set_num_threads(1)
x = torch.randn(16, 16, 32, 32, requires_grad=True)
x.sum().backward()
before = threads()
step()
assert threads() == before, "threads started against PyTorch's setting"

torch.set_num_threads(3)
x.exp()
before = threads()
step()
assert threads() == before, "a second pool started"
assert torch.get_num_threads() == 3
assert len(set(re.findall(r"/\\S*libgomp\\S*", open("/proc/self/maps").read()))) == 1
assert ("libcaffe.so" in open("/proc/self/maps").read()) == ("caffe" in sys.modules)

# A loader's worker is a fork of this process.
pool = RankPool2d("rankave", 2)
loader = torch.utils.data.DataLoader(
    [x.detach()], num_workers=1, collate_fn=lambda batch: pool(batch[0]), timeout=100
)
assert torch.equal(next(iter(loader)), pool(x))
"""


@pytest.mark.parametrize("imports", ["import torch", "import caffe, torch", "import torch, caffe"])
def test_the_kernels_run_on_pytorchs_threads(imports):
    done = run(THREADS.format(imports=imports))
    assert done.returncode == 0, done.stderr


def test_the_simd_target_can_be_chosen():
    done = run("from rankcaffe.torch import PerNodeDrop; PerNodeDrop(2, 2)", CAFFE_SIMD="mmx")
    assert "no SIMD target 'mmx' here" in done.stderr


def test_other_devices_are_refused():
    with pytest.raises(RuntimeError, match="but not for mps"):
        kernels_for("mps")

"""The GPU benchmarks' peers on PyTorch's meta device, which refuses a tensor left on the CPU."""

import caffe
import pytest
import torch

from benchmarks.gpu.steps import WORKLOADS
from benchmarks.harness import check_close
from benchmarks.peers import pernodedrop, pooling
from benchmarks.peers.nets import Twin
from benchmarks.workloads import solver_of
from rankcaffe.nets import surgery


@pytest.mark.parametrize("form", [pooling.pairwise, pooling.unfolded])
@pytest.mark.parametrize("method", ["RANKAVE", "RANKWEIGHTING", "RANKSTOCHASTIC"])
def test_pooling_stays_on_its_device(form, method):
    x = torch.empty(2, 3, 8, 8, device="meta", requires_grad=True)
    draws = torch.empty(2, 3, 4, 4, device="meta") if method == "RANKSTOCHASTIC" else None
    form(x, method, 3, 2, draws=draws).sum().backward()
    assert x.grad.is_meta


@pytest.mark.parametrize("form", [pernodedrop.tuned, pernodedrop.published])
def test_per_node_drop_stays_on_its_device(form):
    leaves = [torch.empty(s, device="meta", requires_grad=True) for s in ((4, 16), (8, 16), (8,))]
    with torch.compiler.set_stance("force_eager"):
        form(*leaves, rate=0.3, gaussian=False).sum().backward()
    assert all(leaf.grad.is_meta for leaf in leaves)


@pytest.mark.parametrize("work", WORKLOADS, ids=str)
def test_a_timed_net_stays_on_its_device_and_has_caffes_loss(work):
    job = work.job()
    job.net.layer[0].data_param.batch_size = 4
    net, definition = solver_of(job).net, surgery.in_phase(job.net, caffe.TRAIN)
    expected = net.forward()["loss"]
    twins = [Twin(definition, net, torch.channels_last, True, each) for each in ("cpu", "meta")]
    loss, elsewhere = (twin.loss(*twin.batch(net)) for twin in twins)
    check_close("loss", loss.detach(), expected, 1e-3)
    elsewhere.backward()
    assert all(each.is_meta for layer in twins[1].gradients().values() for each in layer)

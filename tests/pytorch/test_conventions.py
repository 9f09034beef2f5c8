"""What PyTorch expects of any module."""

import copy
import pickle

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

from rankcaffe.reference.pooling import METHODS
from rankcaffe.torch import Dropout, DropoutSchedule, GlobalRankPool2d, PerNodeDrop, RankPool2d
from support.torch_modules import both_passes

LOCAL = {"stir_type": "gaussian", "local_reparameterization": True}
CASES = {
    **{method: (lambda m=method: RankPool2d(m, 3, 2, 1), (2, 3, 5, 6)) for method in METHODS},
    "dilated": (lambda: RankPool2d("rankweighting", 2, 1, dilation=2), (1, 2, 5, 4)),
    "global, sampled": (lambda: GlobalRankPool2d("rankstochastic"), (1, 2, 17, 17)),
    "global": (lambda: GlobalRankPool2d("rankweighting", p_a=0.1), (1, 2, 12, 12)),
    "drop": (lambda: PerNodeDrop(7, 5), (3, 2, 7)),
    "gaussian": (lambda: PerNodeDrop(7, 5, False, stir_type="gaussian"), (3, 7)),
    "fixed": (lambda: PerNodeDrop(7, 5, fixed_mask=True), (3, 7)),
    "fixed, many rows": (lambda: PerNodeDrop(4, 5, fixed_mask=True), (17, 4)),
    "local": (lambda: PerNodeDrop(7, 5, **LOCAL), (3, 7)),
    "dropout": (Dropout, (3, 20)),
}
SAMPLING = ["RANKSTOCHASTIC", "drop", "gaussian", "local", "dropout"]


def make(name, dtype=torch.float32):
    module, shape = CASES[name]
    return module().to(dtype), torch.randn(shape, dtype=dtype)


def each(names=CASES):
    return pytest.mark.parametrize("name", names)


def seeded(module, x, seed=1):
    torch.manual_seed(seed)
    return both_passes(module, x)


def assert_same(actual, expected):
    assert [torch.equal(*pair) for pair in zip(actual, expected, strict=True)] == [True] * len(
        actual
    )


def small_net():
    return nn.Sequential(
        nn.Conv2d(3, 8, 3),
        RankPool2d("rankstochastic", 3, 2),
        nn.ReLU(inplace=True),
        GlobalRankPool2d("rankweighting"),
        nn.Flatten(),
        Dropout(0.2),
        PerNodeDrop(8, 6),
        nn.ReLU(inplace=True),
        PerNodeDrop(6, 4, fixed_mask=True),
    )


class Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        if function.namespace == "rankcaffe":
            self.seen.append((function, arguments))
        return function(*arguments, **keywords or {})


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@each(["RANKSTOCHASTIC", "VALUEWEIGHTING", "drop", "fixed, many rows", "local", "dropout"])
def test_opcheck(name, layout):
    module, x = make(name)
    if x.ndim != 4 and layout == torch.channels_last:
        x = x.transpose(0, -1).contiguous().transpose(0, -1)
    with Calls() as calls:
        both_passes(module, x.contiguous(memory_format=layout) if x.ndim == 4 else x)
    assert len(calls.seen) == 2
    for operator, arguments in calls.seen:
        is_forward = "backward" not in operator.name()
        fresh = [
            value.detach().requires_grad_(
                is_forward and value.is_floating_point() and value.ndim > 0
            )
            if isinstance(value, torch.Tensor)
            else value
            for value in arguments
        ]
        assert set(torch.library.opcheck(operator, fresh).values()) == {"SUCCESS"}


@each()
def test_the_registered_operators_give_the_same(name):
    module, x = make(name)
    with Calls() as calls:
        observed = seeded(module, x)
    assert calls.seen
    assert_same(observed, seeded(module, x))


@pytest.mark.parametrize("training", [True, False])
@each()
def test_gradcheck(name, training):
    module, x = make(name, torch.float64)
    names = dict(module.train(training).named_parameters())

    def function(x, *parameters):
        torch.manual_seed(1)
        return torch.func.functional_call(module, dict(zip(names, parameters, strict=True)), x)

    assert torch.autograd.gradcheck(function, (x.requires_grad_(), *names.values()), fast_mode=True)


@each(["RANKAVE", "VALUEWEIGHTING", "drop", "fixed", "local"])
def test_a_second_derivative_is_an_error(name):
    module, x = make(name)
    (dx,) = torch.autograd.grad(module(x.requires_grad_()).sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="no second derivative"):
        (dx * x).sum().backward()


@each(["RANKAVE", "drop"])
def test_a_forward_mode_derivative_is_an_error(name):
    module, x = make(name)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(NotImplementedError, match="jvp"):
        module(torch.autograd.forward_ad.make_dual(x, x))


@pytest.mark.filterwarnings("ignore")
@each(["RANKAVE", "drop"])
def test_transforms_that_would_mislead_are_errors(name):
    module, x = make(name)
    with pytest.raises(RuntimeError, match=r"no torch\.func transform"):
        torch.func.jvp(module, (x,), (x,))
    with pytest.raises(RuntimeError, match=r"or torch\.jit\.trace"):
        torch.jit.trace(module, x)


@each(SAMPLING)
def test_draws_follow_the_seed_and_the_mode(name):
    module, x = make(name)
    assert_same(seeded(module, x), seeded(module, x))
    assert not torch.equal(seeded(module, x)[0], module(x))
    assert not torch.equal(seeded(module, x)[0], seeded(module, x, 2)[0])
    assert_same(seeded(module.eval(), x), seeded(module, x, 2))


@each()
def test_copies(name):
    module, x = make(name)
    for twin in (copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
        assert_same(seeded(twin, x), seeded(module, x))
        assert repr(twin) == repr(module)


def test_a_copied_schedule_governs_the_copied_model():
    model = small_net()
    twin, schedule = pickle.loads(pickle.dumps((model, DropoutSchedule(model, "0:0.5"))))
    schedule.step(1)
    assert (twin[6].drop_rate, model[6].drop_rate) == (0.5, 0)


@each()
def test_results_need_no_gradients_and_may_be_overwritten(name):
    module, x = make(name)
    expected = seeded(module, x)
    for mode in (torch.no_grad, torch.inference_mode):
        torch.manual_seed(1)
        with mode():
            assert torch.equal(module(x), expected[0])
    assert_same(seeded(lambda x: module(x).add_(1), x)[1:], expected[1:2])


@each(["RANKWEIGHTING", "drop", "fixed", "fixed, many rows", "local", "dropout"])
def test_autocast_and_half_precision(name):
    module, x = make(name)
    x = x.bfloat16().float()
    expected = seeded(module, x)
    for given in (x, x.bfloat16()):
        with torch.autocast("cpu"):
            actual = seeded(module, given)
        assert actual[0].dtype == (torch.bfloat16 if isinstance(module, nn.Linear) else given.dtype)
        torch.testing.assert_close(actual, expected, rtol=0.03, atol=0.1, check_dtype=False)
    actual = seeded(module.half(), x.half())
    assert {result.dtype for result in actual} == {torch.float16}
    torch.testing.assert_close(actual, expected, rtol=0.01, atol=0.02, check_dtype=False)


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_checkpointing_draws_the_same_masks(use_reentrant):
    net, x = small_net(), torch.randn(4, 3, 9, 9, requires_grad=True)
    results = []
    for run in (net, lambda x: checkpoint(net, x, use_reentrant=use_reentrant)):
        torch.manual_seed(1)
        net.zero_grad()
        run(x).square().sum().backward()
        results.append([parameter.grad for parameter in net.parameters()])
    assert_same(*results)


@pytest.fixture
def compiled():
    torch.compiler.reset()
    return lambda module, **options: torch.compile(
        module, **{"fullgraph": True, "backend": "aot_eager"} | options
    )


@each(["dilated", "gaussian", "fixed, many rows", "local"])
def test_compile(compiled, name):
    module, x = make(name)
    assert_same(seeded(compiled(module), x), seeded(module, x))


def test_one_graph_serves_every_size_and_rate(compiled):
    net = small_net()
    fast, schedule = compiled(net, dynamic=True), DropoutSchedule(net, "0.1->0.6*20")
    fast(torch.randn(5, 3, 12, 13, requires_grad=True))
    with torch.compiler.set_stance("fail_on_recompile"):
        for step in range(2, 14):
            schedule.step(step)
            x = torch.randn(step, 3, 9 + step, 11)
            assert_same(seeded(fast, x), seeded(net, x))


def test_compiled_checkpointing(compiled):
    net, x = small_net(), torch.randn(4, 3, 9, 9)
    fast = compiled(lambda x: checkpoint(net, x, use_reentrant=False))
    assert_same(seeded(fast, x), seeded(net, x)[:2])


@pytest.mark.unsanitized
def test_inductor(compiled, monkeypatch):
    # A cached graph would hold what the fake kernels said in an earlier checkout.
    monkeypatch.setattr("torch._functorch.config.enable_autograd_cache", False)
    net = nn.Sequential(RankPool2d("rankstochastic", 2), nn.Flatten(), PerNodeDrop(32, 32))
    x = torch.randn(3, 8, 4, 4).contiguous(memory_format=torch.channels_last)
    fast = compiled(net, backend="inductor", options={"fx_graph_cache": False})
    y, dx, dweight, _ = seeded(fast, x)
    assert torch.equal(y, seeded(fast, x)[0])
    assert not torch.equal(y, seeded(fast, x, 2)[0])
    # Inductor draws other keys. For any masks, y - bias is homogeneous in x and in the weight.
    product = ((y - net[2].bias) * (torch.arange(96).reshape(3, 32) % 7 - 2)).sum()
    torch.testing.assert_close((x * dx).sum(), product, rtol=1e-4, atol=1e-4)
    torch.testing.assert_close((net[2].weight * dweight).sum(), product, rtol=1e-4, atol=1e-4)


def test_export():
    net, x = small_net().eval(), torch.randn(4, 3, 9, 9)
    assert torch.equal(torch.export.export(net, (x,)).module()(x), net(x))

"""The modules of rankcaffe.torch against the reference, in a stream other than the default."""

from collections.abc import Iterator
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.harness import check_close
from rankcaffe.reference import dropout as reference
from rankcaffe.reference.pooling import Pooling, pool
from rankcaffe.torch import Dropout, PerNodeDrop
from support.pooling_cases import KEY, Floats
from support.torch_modules import both_passes, pooling_module, with_key

RATE = 0.25
BUSY_CYCLES = 10**8
# A module, its input, the output's gradient, and what `both_passes` should give.
Case = tuple[nn.Module, Tensor, Floats, list[Floats]]


def _cases(random: np.random.Generator) -> Iterator[Case]:
    x = random.standard_normal((2, 5, 13, 12))
    for method in ("RANKSTOCHASTIC", "RANKWEIGHTING"):
        for pooling in (Pooling(method, (3, 3), (2, 2), round_mode="FLOOR"), Pooling(method, None)):
            pooled = pool(x, pooling, True, KEY)
            dy = random.standard_normal(pooled.output.shape)
            for layout in (torch.contiguous_format, torch.channels_last):
                given = torch.tensor(x).contiguous(memory_format=layout)
                yield pooling_module(pooling), given, dy, [pooled.output, pooled.backward(dy)]
    factors = reference.dropout_mask(KEY, RATE, x.shape)
    yield Dropout(RATE), torch.tensor(x), x, [x * factors] * 2

    x, dy = random.standard_normal((9, 3, 70)), random.standard_normal((9, 3, 40))
    sampled = reference.per_node_mask(KEY, RATE, "DROP", (9, 40, 70))
    for module, mask in (
        (PerNodeDrop(70, 40, drop_rate=RATE), sampled),
        (PerNodeDrop(70, 40, drop_rate=RATE, fixed_mask=True, mask_seed=KEY), sampled[[0] * 9]),
    ):
        weights, bias = (each.detach().numpy() for each in module.double().parameters())
        gradients = reference.per_node_drop_gradients(x, weights, mask, dy)
        y = reference.per_node_drop(x, weights, bias, mask)
        yield module, torch.tensor(x), dy, [y, *gradients]


def check_modules(device: str) -> int:
    """Raise WrongResult, or return how many were checked."""
    cases = list(_cases(np.random.default_rng(0)))
    with torch.cuda.stream(torch.cuda.Stream()) if device == "cuda" else nullcontext():
        for module, host_x, host_dy, expected in cases:
            ready, dy = host_x.to(device), torch.tensor(host_dy, device=device)
            module.to(device)
            with with_key(KEY):
                both_passes(module, ready * 0, dy)  # The first call waits for a table's upload.
                x = torch.zeros_like(ready)
                if device == "cuda":  # A kernel in another stream would now read the zeros.
                    torch.cuda._sleep(BUSY_CYCLES)
                results = both_passes(module, x.copy_(ready), dy)
            for number, (ours, theirs) in enumerate(zip(results, expected, strict=True)):
                check_close(f"{module}, result {number}", ours.cpu(), theirs, 1e-6)
    return len(cases)

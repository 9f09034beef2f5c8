"""What a sampling layer gives its kernel: a key and a rate.

Both are tensors on the host, so that a compiled graph takes them as inputs.
"""

import torch
from torch import Tensor, nn

from rankcaffe.torch.arguments import single


def draw_key() -> Tensor:
    """From the CPU's generator, which `manual_seed` sets and checkpointing restores."""
    return torch.randint(2**63 - 1, (), dtype=torch.int64, device="cpu")


def insist_on_forward(module: nn.Module) -> None:
    """In eval, a transformer layer skips its modules' `forward` unless one of them has a hook."""
    module.register_forward_pre_hook(_do_nothing)


def _do_nothing(module: nn.Module, inputs: object) -> None:
    pass


class DropRate:
    def __init__(self, name: str, value: float) -> None:
        if not (value >= 0 and single(value) < 1):
            raise ValueError(f"{name} is {value}; it must be in [0, 1)")
        self.value, self.drops = float(value), single(value) > 0
        with torch.inference_mode(False):  # Backward saves it.
            self.tensor = torch.tensor(self.value, dtype=torch.float32, device="cpu")

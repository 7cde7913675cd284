"""How much arithmetic a piece of work does, and how much this machine can do."""

import time
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from samewise.choices import Device, Precision

CONVOLUTIONS = (64, 64), (128, 32), (256, 16), (512, 16)  # channels and side


class Operations(TorchDispatchMode):
    """Counts those of convolutions and matrix products. Torch's own counter fails on gradient penalties."""

    total = 0

    def __torch_dispatch__(self, operation: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        result = operation(*arguments, **(options or {}))
        if formula := flop_registry.get(operation.overloadpacket):
            self.total += formula(*arguments, **(options or {}), out_val=result)
        return result


def operations_in(work: Callable[[], object]) -> int:
    with (operations := Operations()):
        work()
    return operations.total


def seconds_for(work: Callable[[], object], device: Device, budget: float) -> float:
    """The mean of one call or more."""
    calls, started, finish = 0, time.perf_counter(), torch.get_device_module(device).synchronize
    while not calls or time.perf_counter() < started + budget:
        work()
        finish()
        calls += 1
    return (time.perf_counter() - started) / calls


def ceiling(device: Device, precision: Precision, budget: float) -> float:
    """Operations a second of the quickest of some large 3x3 convolutions, forward and backward."""
    batch, dtype = 8 if device == "cpu" else 256, torch.bfloat16 if precision == "bf16" else torch.float32

    def rate(channels: int, side: int) -> float:
        inputs = [
            torch.randn(shape, device=device, dtype=dtype).to(memory_format=torch.channels_last).requires_grad_()
            for shape in ((batch, channels, side, side), (channels, channels, 3, 3))
        ]

        def work() -> object:
            return torch.autograd.grad(F.conv2d(inputs[0], inputs[1], padding=1), inputs, inputs[0].detach())

        return operations_in(work) / min(seconds_for(work, device, budget / 16) for _ in range(4))

    return max(rate(*shape) for shape in CONVOLUTIONS)

"""Convolutions that can wrap around, and the two halves of a U-Net."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Dropout = Callable[[Tensor], Tensor] | None


class Wrap(torch.autograd.Function):
    """A border of one pixel from the opposite side. Torch's own copies the whole image several times."""

    @staticmethod
    def forward(_: Any, x: Tensor) -> Tensor:
        wide = x.new_empty(len(x), x.shape[2] + 2, x.shape[3] + 2, x.shape[1]).permute(0, 3, 1, 2)
        wide[:, :, 1:-1, 1:-1], wide[:, :, 0, 1:-1], wide[:, :, -1, 1:-1] = x, x[:, :, -1], x[:, :, 0]
        wide[..., 0], wide[..., -1] = wide[..., -2], wide[..., 1]
        return wide

    @staticmethod
    def backward(_: Any, wide: Tensor) -> Tensor:
        rows = wide[:, :, 1:-1].clone()
        rows[:, :, 0].add_(wide[:, :, -1])
        rows[:, :, -1].add_(wide[:, :, 0])
        rows[..., 1].add_(rows[..., -1])
        rows[..., -2].add_(rows[..., 0])
        return rows[..., 1:-1]


class Conv(nn.Conv2d):
    """3x3, keeping the size."""

    def __init__(self, inputs: int, outputs: int, periodic: bool) -> None:
        super().__init__(inputs, outputs, 3, padding=0 if periodic else 1)
        self.periodic = periodic

    def forward(self, x: Tensor) -> Tensor:
        if self.periodic and torch.compiler.is_exporting():  # one operator there, where `Wrap` would be dozens
            return super().forward(F.pad(x, (1, 1, 1, 1), "circular"))
        return super().forward(Wrap.apply(x) if self.periodic else x)


def zeroed(layer: nn.Conv2d) -> nn.Conv2d:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


class Block(nn.Module):
    def __init__(self, width: int, periodic: bool) -> None:
        super().__init__()
        self.wide, self.point = Conv(width, width, periodic), nn.Conv2d(width, width, 1)

    def forward(self, x: Tensor, dropout: Dropout) -> Tensor:
        hidden = F.silu(self.wide(x))
        return x + self.point(dropout(hidden) if dropout else hidden)


class Descent(nn.Module):
    """Features at every level, from inputs at the first few. An input with no channels is passed over."""

    def __init__(self, channels: Sequence[int], widths: Sequence[int], periodic: bool) -> None:
        super().__init__()
        inlets = zip(enumerate(channels), widths, strict=False)
        self.inlets = nn.ModuleDict({str(n): Conv(own, width, periodic) for (n, own), width in inlets if own})
        self.halvers = nn.ModuleList(nn.Conv2d(fine, coarse, 2, stride=2) for fine, coarse in pairwise(widths))
        self.blocks = nn.ModuleList(Block(width, periodic) for width in widths)

    def forward(self, inputs: Sequence[Tensor], dropout: Dropout = None) -> list[Tensor]:
        features: list[Tensor] = []
        for level, block in enumerate(self.blocks):
            x = self.halvers[level - 1](features[-1]) if level else 0
            if str(level) in self.inlets:
                x = x + self.inlets[str(level)](channels_last(inputs[level]))
            features.append(block(x, dropout))
        return features


class Ascent(nn.Module):
    def __init__(self, widths: Sequence[int], periodic: bool) -> None:
        super().__init__()
        self.doublers = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, 2) for fine, coarse in pairwise(widths))
        self.blocks = nn.ModuleList(Block(width, periodic) for width in widths)

    def rise(self, level: int, coarser: Tensor | None, skip: Tensor, dropout: Dropout = None) -> Tensor:
        return self.blocks[level](skip if coarser is None else skip + self.doublers[level](coarser), dropout)

    def forward(self, skips: Sequence[Tensor], dropout: Dropout = None) -> list[Tensor]:
        features: list[Tensor] = []
        for level in reversed(range(len(skips))):
            features.insert(0, self.rise(level, features[0] if features else None, skips[level], dropout))
        return features


class Standardise(nn.Module):
    """Fields seldom fill their range, so each channel gets the mean and deviation of a first batch."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("deviation", torch.ones(channels, 1, 1))

    def fit(self, images: Tensor) -> None:
        self.mean.copy_(images.mean((0, 2, 3))[:, None, None])
        span = images.amax((0, 2, 3)) - images.amin((0, 2, 3))
        deviation = images.std((0, 2, 3)).clamp(min=span / 200)  # so that rare spots do not become huge
        self.deviation.copy_(deviation.where(span > 0, 1)[:, None, None])

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.deviation

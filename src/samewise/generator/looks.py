"""Each domain's look: a small local filter, applied last, to a canvas that the domains can share."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from samewise.layers.equalised import with_detail

RING = 0, 1, 2, 5, 8, 7, 6, 3  # the outer places of a 3x3 kernel, clockwise
TURNS = len(RING)
DETAIL_GAIN, BIAS_GAIN, MIX_GAIN = 4, 0.3, 2  # which set how quickly each learns


class _Clip(torch.autograd.Function):
    """Clips to -1 to 1. A value outside still gets the gradients that would bring it back."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        clipped = x.clamp(-1, 1)
        ctx.save_for_backward(x - clipped)
        return clipped

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return gradient * (gradient * ctx.saved_tensors[0] >= 0)


class _Strongest(torch.autograd.Function):
    """`amax` over the second side, whose own gradient goes through booleans and takes several times as long."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        strongest = x.amax(1)
        ctx.save_for_backward(x, strongest)
        return strongest

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        x, strongest = ctx.saved_tensors
        winners = torch.eq(x, strongest[:, None], out=torch.empty_like(x))
        return winners.mul_((gradient / winners.sum(1))[:, None])


def clipped(canvas: Tensor) -> Tensor:
    """Otherwise a canvas could hold, beyond black and white, a picture that only one look shows."""
    return _Clip.apply(canvas)


class Looks(nn.Module):
    """Mixes a pixel's colour with its strongest response to each of some 3x3 filters, over their eight turns.

    So a look can recolour, invert, blur or draw lines, but cannot move anything. Each starts as no change.
    """

    turns: Tensor

    def __init__(self, domains: int, channels: int, filters: int) -> None:
        super().__init__()
        self.filters = nn.Parameter(torch.randn(filters, channels, 3, 3))
        self.bias = nn.Parameter(torch.zeros(filters))
        self.mixes = nn.Parameter(0.02 * torch.randn(domains, filters + channels + 1, channels))
        places = [RING[(RING.index(p) + turn) % TURNS] if p in RING else p for turn in range(TURNS) for p in range(9)]
        self.register_buffer("turns", torch.tensor(places).view(TURNS, 9))

    def forward(self, canvas: Tensor, domains: Tensor) -> Tensor:
        # Channels come first in memory here: there are too few of them to fill a vector register.
        canvas = canvas.contiguous()
        channels = canvas.shape[1]
        filters = with_detail(self.filters, DETAIL_GAIN).flatten(2) / math.sqrt(9 * channels)
        turned = filters[:, :, self.turns].permute(2, 0, 1, 3).reshape(-1, channels, 3, 3)
        responses = F.conv2d(F.pad(canvas, (1, 1, 1, 1), "replicate"), turned).flatten(2).unflatten(1, (TURNS, -1))
        strongest = (_Strongest.apply(responses).float() + BIAS_GAIN * self.bias[:, None]).relu()
        with torch.autocast("cuda" if canvas.is_cuda else "cpu", enabled=False):
            pixels, mixes = canvas.flatten(2), MIX_GAIN * self.mixes.index_select(0, domains).mT
            return torch.baddbmm(pixels + mixes[..., -1:], mixes[..., :-1], torch.cat([strongest, pixels], 1)).view_as(
                canvas
            )

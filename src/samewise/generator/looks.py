"""Each domain's look: a small local filter, applied last, to a canvas that the domains can share."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

RING = 0, 1, 2, 5, 8, 7, 6, 3  # the outer places of a 3x3 kernel, clockwise
TURNS = len(RING)
FILTER_GAIN = 0.2  # which sets how quickly they learn
FIRST_FILTERS = (  # of brightness
    (0, 1, 0, 0, -1, 0, 0, 0, 0),  # how much brighter a neighbour is
    (0, -1, 0, 0, 1, 0, 0, 0, 0),  # and how much darker
    (1 / 4, 1 / 2, 1 / 4, 0, 0, 0, -1 / 4, -1 / 2, -1 / 4),  # Sobel's slope
)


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
        winners = (x - strongest[:, None]).sign_().add_(1)
        return winners.mul_((gradient / winners.sum(1))[:, None])


def clipped(canvas: Tensor) -> Tensor:
    """Otherwise a canvas could hold, beyond black and white, a picture that only one look shows."""
    return _Clip.apply(canvas)


class Looks(nn.Module):
    """Mixes a pixel's colour with its strongest response to each of some 3x3 filters, over their eight turns.

    So a look can recolour, invert, blur or draw lines, but cannot move anything. Each starts as no change.
    """

    turns: Tensor

    def __init__(self, domains: int, channels: int) -> None:
        super().__init__()
        first = torch.tensor(FIRST_FILTERS)[:, None] / (FILTER_GAIN * channels)
        self.filters = nn.Parameter(first.repeat(domains, 1, channels, 1))
        self.bias = nn.Parameter(torch.zeros(domains, len(first), 1))
        self.mixes = nn.Parameter(torch.zeros(domains, channels, len(first) + channels + 1))
        places = [RING[(RING.index(p) + turn) % TURNS] if p in RING else p for turn in range(TURNS) for p in range(9)]
        self.register_buffer("turns", torch.tensor(places).view(TURNS, 9))

    def forward(self, canvas: Tensor, domains: Tensor) -> Tensor:
        features = self.features(canvas, domains).flatten(2)
        with torch.autocast("cuda" if canvas.is_cuda else "cpu", enabled=False):
            return canvas + torch.bmm(self.mixes.index_select(0, domains), features).view(canvas.shape)

    def features(self, canvas: Tensor, domains: Tensor) -> Tensor:
        """What is mixed: the responses, the colour and a one."""
        # A matrix product with the pixels last in memory: a convolution of so few channels takes twice as long.
        height, width = canvas.shape[2:]
        padded = F.pad(canvas.contiguous(), (1, 1, 1, 1), "replicate")
        patches = torch.stack([padded[:, :, y : y + height, x : x + width] for y in range(3) for x in range(3)], 2)
        turned = (FILTER_GAIN * self.filters[..., self.turns]).permute(0, 3, 1, 2, 4).flatten(3).flatten(1, 2)
        responses = torch.bmm(turned.index_select(0, domains), patches.flatten(3).flatten(1, 2))
        strongest = _Strongest.apply(responses.unflatten(1, (TURNS, -1))).float()
        strongest = (strongest + FILTER_GAIN * self.bias.index_select(0, domains)).relu().unflatten(2, (height, width))
        return torch.cat([strongest, canvas.contiguous(), torch.ones_like(strongest[:, :1])], 1)

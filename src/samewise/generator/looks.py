"""Each domain's look: a small local filter, applied last, to a canvas that the domains can share."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

LINES, DETAILS = 3, 4  # how many of the first features draw lines, and how many come before the colour
FAINT = 0.1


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


def clipped(canvas: Tensor) -> Tensor:
    """Otherwise a canvas could hold, beyond black and white, a picture that only one look shows."""
    return _Clip.apply(canvas)


def features(canvas: Tensor) -> Tensor:
    """What a look mixes: four details of the brightness in 3x3 pixels, then the colour, its square and a one."""
    canvas = canvas.contiguous()
    brightness = canvas.mean(1, keepdim=True)
    padded = F.pad(brightness, (1, 1, 1, 1), "replicate")
    left, middle, right = (padded[..., x : x + canvas.shape[3]] for x in range(3))

    def rows(image: Tensor) -> list[Tensor]:
        return [image[:, :, y : y + canvas.shape[2]] for y in range(3)]

    def smoothed(first: Tensor, second: Tensor, third: Tensor) -> Tensor:
        return (first + third).lerp(2 * second, 0.5) / 2

    above, level, below = rows(smoothed(left, middle, right))
    slope = (smoothed(*rows(right - left)).square() + (below - above).square() + 1e-4).sqrt()
    # With the batch as its channels, and those last in memory, pooling is vectorised.
    signed = torch.cat([padded, -padded]).transpose(0, 1).contiguous(memory_format=torch.channels_last)
    brightest, darkest = F.max_pool2d(signed, 3, 1).transpose(0, 1).contiguous().unflatten(0, (2, -1))
    rise, fall = brightest - brightness, darkest + brightness
    blur = smoothed(above, level, below) - brightness
    return torch.cat([rise, fall, slope, blur, canvas, canvas.square(), torch.ones_like(brightness)], 1)


class Looks(nn.Module):
    """A look can recolour, bend tones, blur, sharpen or draw lines, but cannot move anything. A mix of 0 is none."""

    lines: Tensor
    undoings: Tensor

    def __init__(self, domains: int, channels: int) -> None:
        super().__init__()
        self.register_buffer("lines", torch.zeros(domains, dtype=torch.bool))  # which domains are line drawings
        self.register_buffer("undoings", torch.zeros(domains, channels, channels + 1))
        self.mixes = nn.Parameter(torch.zeros(domains, channels, DETAILS + 2 * channels + 1))

    def forward(self, canvas: Tensor, domains: Tensor) -> Tensor:
        # Lines do not learn: they would drift to make up for the canvas's faults, which they are there to expose.
        mixes = torch.where(self.lines[:, None, None], self.mixes.detach(), self.mixes)
        with torch.autocast("cuda" if canvas.is_cuda else "cpu", enabled=False):
            changes = torch.bmm(mixes.index_select(0, domains), features(canvas).flatten(2))
        return canvas + changes.view(canvas.shape)

    def are_faint(self) -> Tensor:
        """Which domains show the canvas nearly as it is. One always does."""
        strengths = self.mixes.norm(dim=(1, 2))
        return strengths <= strengths.min() + FAINT

    def undo(self, images: Tensor, domains: Tensor) -> Tensor:
        """Back to the canvas's colours, as far as a recolouring can. Else an encoder takes a negative at face value."""
        undoings = self.undoings.index_select(0, domains)
        return images + torch.baddbmm(undoings[..., -1:], undoings[..., :-1], images.flatten(2)).view(images.shape)

"""Halving and doubling feature maps through a low-pass filter, by default StyleGAN2's."""

from collections.abc import Callable
from functools import cache, partial

import torch
import torch.nn.functional as F
from torch import Tensor

from samewise.layers.linear_map import linear_map

Size = tuple[int, int]
Taps = tuple[int, ...]
BINOMIAL, BOX = (1, 3, 3, 1), (1, 1)


def pyramid(size: Size) -> list[Size]:
    """Sizes from coarse to `size`, each half the next, rounded up. The coarsest has a short side of 4 to 6."""
    sizes = [size]
    while min(sizes[0]) > 6:
        sizes.insert(0, ((sizes[0][0] + 1) // 2, (sizes[0][1] + 1) // 2))
    return sizes


def crop(x: Tensor, size: Size) -> Tensor:
    """Drop the last row or column that doubling adds on the way to an odd size."""
    return x if x.shape[2:] == size else x[:, :, : size[0], : size[1]]


@cache
def _kernel(taps: Taps, channels: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    shares = torch.tensor(taps, dtype=dtype, device=device) / sum(taps)
    return shares.outer(shares).repeat(channels, 1, 1, 1)


def _filtered(convolve: Callable[..., Tensor], x: Tensor, taps: Taps = BINOMIAL, **options: int) -> Tensor:
    return convolve(x, _kernel(taps, x.shape[1], x.dtype, x.device), groups=x.shape[1], **options)


def blur(x: Tensor, padding: int, taps: Taps = BINOMIAL) -> Tensor:
    """Filter each channel. A side of n becomes n + 2 * padding + 1 - len(taps)."""
    paddings = padding, len(taps) - 1 - padding
    return linear_map(x, *(partial(_filtered, F.conv2d, taps=taps, padding=own) for own in paddings))


def halve(x: Tensor) -> Tensor:
    """Every second pixel of the blur, for even sides."""
    return linear_map(x, *(partial(_filtered, own, padding=1, stride=2) for own in (F.conv2d, F.conv_transpose2d)))


def double(x: Tensor) -> Tensor:
    """Bilinear interpolation, which is the same filter away from the border."""
    return F.interpolate(x, scale_factor=2, mode="bilinear")


def conv_up(x: Tensor, weight: Tensor) -> Tensor:
    """A 3x3 convolution that doubles the size."""
    return blur(F.conv_transpose2d(x, 4 * weight.transpose(0, 1), stride=2), padding=1)


def conv_down(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A 1x1 or 3x3 convolution that halves the size, rounding up."""
    height, width = x.shape[2:]
    if height % 2 or width % 2:
        x = F.pad(x, (0, width % 2, 0, height % 2))
    if weight.shape[-1] == 1:
        return F.conv2d(halve(x), weight, bias)
    return F.conv2d(blur(x, padding=2), weight, bias, stride=2)

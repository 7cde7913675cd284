"""Affine warps of images, reflected at the border and differentiable to any order.

A warp is a (batch, 3, 3) matrix from output to input positions (x, y, 1), in pixels from the image's centre.
"""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from samewise.layers.linear_map import linear_map

# Daubechies' least asymmetric wavelet of order 6. It is orthogonal, so halving undoes doubling.
SYM6 = (
    *(0.015404109327027373, 0.0034907120842174702, -0.11799011114819057, -0.048311742585633),
    *(0.4910559419267466, 0.787641141030194, 0.3379294217276218, -0.07263752278646252),
    *(-0.021060292512300564, 0.04472490177066578, 0.0017677118642428036, -0.007800708325034148),
)
MARGIN = len(SYM6) // 2 - 1  # doubled pixels that the filter reaches past each border


def move_pixels(images: Tensor, warps: Tensor) -> Tensor:
    """For warps that land on whole pixels: copies them exactly."""
    return _sample(images, warps, margin=0, mode="nearest")


def warp_smoothly(images: Tensor, warps: Tensor) -> Tensor:
    """Warp at twice the resolution, against blur and aliasing (Karras et al., 2020, appendix B)."""
    (up_y, down_y), (up_x, down_x) = (_filters(side, images.device) for side in images.shape[2:])
    warps = torch.cat([warps[..., :2], 2 * warps[..., 2:]], -1)
    return down_y @ _sample(up_y @ images @ up_x.T, warps, margin=MARGIN, mode="bilinear") @ down_x.T


@cache
def _filters(side: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Matrices that double `side` pixels, and halve them again from a margin of `MARGIN`."""

    def halving(outputs: int) -> Tensor:
        return torch.stack([F.pad(torch.tensor(SYM6), (2 * i, 2 * (outputs - 1 - i))) for i in range(outputs)])

    reflecting = F.pad(torch.eye(side)[None], (MARGIN, MARGIN), mode="reflect")[0].T
    doubling = (halving(side + 2 * MARGIN).T @ reflecting)[3 * MARGIN : -3 * MARGIN]
    return doubling.to(device), halving(side).to(device)


def sampling_grid(warps: Tensor, shape: torch.Size, margin: int = 0) -> Tensor:
    """As `grid_sample` takes it, without `align_corners`, for a batch of this shape."""
    ys, xs = (torch.arange(-margin, side + margin, device=warps.device) - (side - 1) / 2 for side in shape[2:])
    rows = torch.stack([warps[:, 0] * (2 / shape[3]), warps[:, 1] * (2 / shape[2])], -1)[..., None, None]
    grid = rows[:, 0] * xs + (rows[:, 1] * ys[:, None] + rows[:, 2])
    return grid.permute(0, 2, 3, 1)  # worked out a plane at a time, since a last side of 2 is not vectorised


def _sample(images: Tensor, warps: Tensor, margin: int, mode: str) -> Tensor:
    shape, grid = images.shape, sampling_grid(warps, images.shape, margin)

    def forward(x: Tensor) -> Tensor:
        return F.grid_sample(x, grid, mode, padding_mode="reflection", align_corners=False)

    def adjoint(gradient: Tensor) -> Tensor:
        with torch.enable_grad():
            blank = gradient.new_zeros(shape).requires_grad_()
            return torch.autograd.grad(forward(blank), blank, gradient)[0]

    return linear_map(images, forward, adjoint)

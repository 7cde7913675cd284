"""Images of any size. A model knows things at one scale, so it works at that scale, and detail is carried across."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from samewise.layers.resample import Size

LARGEST_AREA = 16  # in training images, which only shapes far from theirs reach
WINDOW = 5
STIFFNESS = 0.01  # the variance that a neighbourhood needs before its own gains count as much as the image's


def working_size(own: Size, trained: Size) -> Size:
    """The image's shape, at the scale that training would give it before cropping."""
    cover = max(trained[0] / own[0], trained[1] / own[1])
    scale = min(cover, math.sqrt(LARGEST_AREA * math.prod(trained) / math.prod(own)))
    return max(round(own[0] * scale), 1), max(round(own[1] * scale), 1)


def resize(images: Tensor, size: Size) -> Tensor:
    if images.shape[2:] == size:
        return images
    return F.interpolate(images, size, mode="bicubic", antialias=size[0] < images.shape[2] or size[1] < images.shape[3])


def at_full_size(full: Tensor, small: Tensor, translated: Tensor) -> Tensor:
    """Enlarge `translated`, and add the detail that `small` lacks, recoloured as its neighbourhood was.

    This is guided upsampling (He and Sun, 2015). It has no tiles, so no seams. Each is one (1, channel, ...) image.
    """
    size = full.shape[2], full.shape[3]
    result = resize(translated, size)
    if math.prod(size) <= math.prod(small.shape[2:]):
        return result
    gains = _gains(small[0], translated[0])
    for source in range(full.shape[1]):  # a plane at a time, to bound memory
        detail = resize(small[:, source, None], size).neg_().add_(full[:, source, None])
        for target in range(full.shape[1]):
            gain = F.interpolate(gains[None, None, :, :, target, source], size, mode="bilinear")
            result[:, target, None].addcmul_(gain, detail)
    return result


def _gains(x: Tensor, y: Tensor) -> Tensor:
    """(height, width, y's channel, x's channel): local regressions of `y` on `x`. Flat parts borrow the image's."""

    def mean(values: Tensor) -> Tensor:
        return F.avg_pool2d(values, WINDOW, 1, WINDOW // 2, count_include_pad=False)

    def covariance(first: Tensor) -> Tensor:
        return (mean(first[:, None] * x) - mean(first)[:, None] * mean(x)).permute(2, 3, 0, 1)

    def regress(across: Tensor, within: Tensor, prior: Tensor, stiffness: float) -> Tensor:
        return torch.linalg.solve(within + stiffness * same, across + stiffness * prior, left=False)

    across, within, same = covariance(y), covariance(x), torch.eye(len(x))
    # In proportion to the contrast, which reducing a few thin lines all but removes.
    slight = 0.003 * float(within.diagonal(0, 2, 3).mean()) + 1e-6
    return regress(across, within, regress(across.mean((0, 1)), within.mean((0, 1)), same, slight), STIFFNESS)

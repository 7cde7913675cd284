"""Distances between two unpaired sets of draws."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

TEXTURE_FILTERS, TEXTURE_SIDE, SHRINKAGE = 32, 4, 0.01


def sliced_distance(found: Tensor, wanted: Tensor, directions: Tensor) -> Tensor:
    """The Wasserstein distance along `directions`, in the spread of `wanted`. Draws are the last side, on a CPU."""
    spreads = (directions @ wanted).std(1, keepdim=True) + 0.1 * directions.norm(dim=1, keepdim=True)
    found, wanted = (directions / spreads @ draws for draws in (found, wanted))
    return (_sorted(found) - _sorted(wanted)).abs().mean((-2, -1))


def _sorted(draws: Tensor) -> Tensor:
    """NumPy sorts several times as fast as torch, and faster again when it need not give the order."""
    if draws.requires_grad:
        return draws.gather(-1, torch.from_numpy(draws.detach().numpy().argsort()))
    return torch.from_numpy(np.sort(draws.numpy()))


def texture_distance(first: Tensor, second: Tensor) -> float:
    """Mahalanobis' between two sets of images' mean responses to random filters.

    It discounts whatever varies from image to image, so it sees faint differences that all of them share.
    """
    filters = torch.randn(TEXTURE_FILTERS, 1, TEXTURE_SIDE, TEXTURE_SIDE, generator=torch.Generator().manual_seed(0))
    filters -= filters.mean((2, 3), keepdim=True)

    def described(images: Tensor) -> Tensor:
        responses = F.conv2d(images.mean(1, keepdim=True), filters, stride=2).flatten(2)
        responses /= responses.abs().mean((1, 2), keepdim=True) + 0.04
        return torch.cat([(responses - threshold).relu_().mean(2) for threshold in (0, 2)], 1)

    a, b = (torch.cat([described(some) for some in images.split(64)]).double() for images in (first, second))
    gap, covariance = a.mean(0) - b.mean(0), a.T.cov() + b.T.cov()
    covariance += (SHRINKAGE * covariance.diag().mean() + 1e-12) * torch.eye(len(gap))
    return float(gap @ torch.linalg.solve(covariance, gap))

"""How far two images are from having their edges in the same places, whatever their colours and polarity."""

import torch.nn.functional as F
from torch import Tensor


def contrast_mismatch(first: Tensor, second: Tensor) -> Tensor:
    """One minus the correlation of gradient magnitudes, so blurred that a line may be thicker, thinner or doubled."""

    def blurred(images: Tensor) -> Tensor:
        return unit_maps(F.avg_pool2d(F.avg_pool2d(_slopes(images), 7, 1, 3), 7, 2, 3))

    return 1 - (blurred(first) * blurred(second)).sum(1)


def edge_drift(first: Tensor, second: Tensor) -> Tensor:
    """How much better each pair's edges would match a pixel to one side than a pixel to the other."""
    a, b = (edge_map(images).unflatten(1, (images.shape[2] - 3, -1)) for images in (first, second))
    down = (a[:, 1:] * b[:, :-1] - a[:, :-1] * b[:, 1:]).sum((1, 2))
    across = (a[:, :, 1:] * b[:, :, :-1] - a[:, :, :-1] * b[:, :, 1:]).sum((1, 2))
    return down.abs() + across.abs()


def edge_map(images: Tensor) -> Tensor:
    return unit_maps(F.avg_pool2d(_slopes(images), 3, stride=1))


def _slopes(images: Tensor) -> Tensor:
    corner = images[:, :, 1:, 1:]
    squares = (corner - images[:, :, :-1, 1:]).square() + (corner - images[:, :, 1:, :-1]).square()
    return (squares.sum(1, keepdim=True) + 1e-4).sqrt()


def unit_maps(maps: Tensor) -> Tensor:
    """Centred unit vectors, so that a dot product is a correlation."""
    flat = maps.flatten(1)
    return F.normalize(flat - flat.mean(1, keepdim=True), eps=1e-3)

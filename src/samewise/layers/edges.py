"""How far two images are from having their edges in the same places, whatever their colours and polarity."""

import torch.nn.functional as F
from torch import Tensor


def edge_mismatch(first: Tensor, second: Tensor) -> Tensor:
    """One minus the correlation of the blurred gradient magnitudes, for each pair of images."""
    return 1 - (edge_map(first) * edge_map(second)).sum(1)


def edge_map(images: Tensor) -> Tensor:
    """Centred unit vectors, so that a dot product is a correlation."""
    corner = images[:, :, 1:, 1:]
    squares = (corner - images[:, :, :-1, 1:]).square() + (corner - images[:, :, 1:, :-1]).square()
    magnitude = F.avg_pool2d((squares.sum(1, keepdim=True) + 1e-4).sqrt(), 3, stride=1).flatten(1)
    return F.normalize(magnitude - magnitude.mean(1, keepdim=True), eps=1e-3)

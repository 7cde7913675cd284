"""Variety and alignment of each domain from a few small tuples, with no pretrained network."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from samewise.data.decode import Pixels
from samewise.data.images import ImageSet
from samewise.layers.edges import edge_map
from samewise.training.trainee import Scores

SIDE = 64  # larger images are pooled to about this
REAL_IMAGES = 128


def spread(images: Tensor) -> Tensor:
    """The root mean square distance of a pixel from its mean over `images`."""
    return images.var(0).mean().sqrt()


def alignment(tuples: Tensor) -> Tensor:
    """For (tuple, domain, ...) images, how much of each domain's edges the rest of its tuple shares.

    0 is as much as unrelated images of these domains share, and 1 is all of them.
    """
    edges = edge_map(tuples.flatten(0, 1)).unflatten(0, tuples.shape[:2])
    others = (edges.sum(1, keepdim=True) - edges) / (edges.shape[1] - 1)
    correlations = torch.einsum("ade,bde->dab", edges, others)
    count, together = len(tuples), correlations.diagonal(dim1=1, dim2=2).mean(1)
    apart = (count * correlations.mean((1, 2)) - together) / (count - 1)
    return (together - apart) / (1 - apart).clamp(min=1e-3)


class RunningScores:
    def __init__(self, images: ImageSet) -> None:
        self.images = images
        self.count = 32 if max(images.summary.size) <= 128 else 8  # of tuples that `measure` should get

    def measure(self, made: Iterable[Pixels]) -> Scores:
        """`made` gives arrays of (domain, height, width, channel)."""
        tuples = torch.stack([self._small(members) for members in made])
        variety = torch.stack([spread(domain) for domain in tuples.unbind(1)]) / self.real_spread.clamp(min=1e-3)
        return {
            name: dict(zip(self.images.rows, values.nan_to_num().double().round(decimals=3).tolist(), strict=True))
            for name, values in {"variety": variety, "alignment": alignment(tuples)}.items()
        }

    @cached_property
    def real_spread(self) -> Tensor:
        picks = (rows[:: len(rows) // REAL_IMAGES + 1] for rows in self.images.rows.values())
        # A domain of one image has no spread; a second copy of it says so without a warning.
        sets = (self.images.read((*rows, rows[0])) for rows in picks)
        return torch.stack([spread(self._small(images)) for images in sets])

    def _small(self, images: Iterable[Pixels]) -> Tensor:
        factors = [max(side // SIDE, 1) for side in self.images.summary.size]
        normalised = map(self.images.summary.format.normalise, images)
        return torch.stack([F.avg_pool2d(torch.from_numpy(np.moveaxis(image, 2, 0)), factors) for image in normalised])

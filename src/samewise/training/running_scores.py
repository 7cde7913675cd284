"""Realism, variety and alignment of each domain from a few small tuples, with no pretrained network."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from samewise.data.decode import Pixels
from samewise.data.images import ImageSet
from samewise.layers.edges import edge_map

SIDE = 64  # larger images are pooled to about this
REAL_IMAGES = 128
SCALES, FILTERS, QUANTILES, RESPONSES = 3, 16, 32, 4096

Scores = dict[str, dict[str, float]]  # by name, then by domain


def overall(scores: Scores) -> float:
    """Blur, collapse and misalignment each lower it. Alignment counts half, as some domains share few edges."""
    own = (np.array(list(scores[name].values())) for name in ("realism", "variety", "alignment"))
    realistic, varied, aligned = (values.clip(0, 1) for values in own)
    return round(float((realistic * varied * (1 + aligned) / 2).mean()), 4)


def patch_profile(images: Tensor) -> Tensor:
    """(band, filter, quantile): how fixed random filters respond to the detail at each scale, and to what is left."""
    bands, rng = [], np.random.default_rng(0)
    for _ in range(SCALES):
        bands.append(images - F.avg_pool2d(images, 3, 1, 1, count_include_pad=False))
        images = F.avg_pool2d(images, 2, ceil_mode=True)
    filters, profiles = torch.from_numpy(rng.standard_normal((FILTERS, images.shape[1], 3, 3), np.float32)), []
    for band in *bands, images:
        responses = F.conv2d(band, filters, padding=1).transpose(0, 1).flatten(1)
        ranked = np.sort(responses.numpy()[:, rng.integers(responses.shape[1], size=RESPONSES)])
        profiles.append(torch.from_numpy(ranked).unflatten(1, (QUANTILES, -1)).mean(2))
    return torch.stack(profiles)


def realism(made: Tensor, real: Tensor) -> Tensor:
    """Of two profiles: 1 less their sliced Wasserstein distance (Karras et al., 2018), where flat images get 0."""
    flat = (real - real.mean(2, keepdim=True)).abs().mean((1, 2))
    return 1 - ((made - real).abs().mean((1, 2)) / flat.clamp(min=1e-3)).clamp(max=1).mean()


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
        both = list(zip(tuples.unbind(1), self.real, strict=True))
        scores = {
            "realism": torch.stack([realism(patch_profile(own), profile) for own, (profile, _) in both]),
            "variety": torch.stack([spread(own) / real.clamp(min=1e-3) for own, (_, real) in both]),
            "alignment": alignment(tuples),
        }
        return {
            name: dict(zip(self.images.rows, values.nan_to_num().double().round(decimals=3).tolist(), strict=True))
            for name, values in scores.items()
        }

    @cached_property
    def real(self) -> list[tuple[Tensor, Tensor]]:
        """Each domain's profile and spread."""
        picks = (rows[:: len(rows) // REAL_IMAGES + 1] for rows in self.images.rows.values())
        # A domain of one image has no spread; a second copy of it says so without a warning.
        sets = (self._small(self.images.read((*rows, rows[0]))) for rows in picks)
        return [(patch_profile(images), spread(images)) for images in sets]

    def _small(self, images: Iterable[Pixels]) -> Tensor:
        factors = [max(side // SIDE, 1) for side in self.images.summary.size]
        normalised = map(self.images.summary.format.normalise, images)
        return torch.stack([F.avg_pool2d(torch.from_numpy(np.moveaxis(image, 2, 0)), factors) for image in normalised])

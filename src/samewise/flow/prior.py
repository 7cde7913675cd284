"""The encoder e(z|c), a diagonal Gaussian, and the squeeze modules that limit which latents the condition reaches."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from samewise.flow.config import Architecture
from samewise.flow.unet import Ascent, Descent, Dropout, Standardise, zeroed

Shapes = list[tuple[int, int, int]]
BOUNDS = 6.0, 3.0  # of the mean and the log deviation; without them, a larger head would make up for a smaller mask
HEAD_GAIN, TABLE_GAIN = 0.1, 0.5


class ImageEncoder(nn.Module):
    def __init__(self, config: Architecture, shapes: Shapes) -> None:
        super().__init__()
        widths = config.unet_widths
        self.standardise = Standardise(config.condition_channels)
        self.descent = Descent([4 * config.condition_channels], widths, config.periodic)
        self.ascent = Ascent(widths, config.periodic)
        heads = zip(enumerate(widths), shapes, strict=True)
        self.heads = nn.ModuleDict({str(n): zeroed(nn.Conv2d(w, 2 * own, 1)) for (n, w), (own, _, _) in heads if own})

    def forward(self, conditions: Tensor, dropout: Dropout) -> Tensor:
        features = self.ascent(self.descent([F.pixel_unshuffle(self.standardise(conditions), 2)], dropout), dropout)
        parts = [head(features[int(level)]).flatten(1).unflatten(1, (2, -1)) for level, head in self.heads.items()]
        return HEAD_GAIN * torch.cat(parts, 2).float()


class LabelEncoder(nn.Module):
    by_domain = ("table",)

    def __init__(self, labels: int, dimension: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.zeros(labels, 2 * dimension))

    def forward(self, labels: Tensor, _: Dropout) -> Tensor:
        # What all labels share is the flow's to learn.
        return TABLE_GAIN * F.embedding(labels, self.table - self.table.mean(0)).unflatten(1, (2, -1))


class Squeeze(nn.Module):
    """The mask M. An entry that reaches zero gets no gradient, and so stays closed."""

    def __init__(self, shapes: Shapes, periodic: bool) -> None:
        super().__init__()
        self.shapes = shapes
        # On a periodic field no place is special, so a channel is open or closed as a whole.
        own = [(shape[0], 1, 1) if periodic else shape for shape in shapes]
        self.levels = nn.ParameterList(torch.full(shape, 0.5) for shape in own)

    @property
    def mask(self) -> Tensor:
        parts = (level.expand(shape).flatten() for level, shape in zip(self.levels, self.shapes, strict=True))
        return torch.cat(list(parts)).relu()

    @property
    def dimension(self) -> int:
        """dim(z_sp)."""
        return int(self.mask.count_nonzero())

    @torch.no_grad()
    def keep_in_range(self, least: float | None = None) -> None:
        for level in self.levels:
            level.clamp_(least, 1)

    def forward(self, heads: Tensor) -> Tensor:
        """From (image, 2, latent) to the prior's mean and log deviation, in the same shape."""
        return torch.stack([bound * self.mask for bound in BOUNDS]) * heads.tanh()


def log_density(latents: Tensor, prior: Tensor) -> Tensor:
    squares = standardised(latents, prior).square().sum(1)
    return -(squares + latents.shape[1] * math.log(2 * math.pi)) / 2 - prior.sum(2)[:, 1]


def standardised(latents: Tensor, prior: Tensor) -> Tensor:
    mean, log_deviation = prior.unbind(1)  # the derivative of each index would fill a whole prior with zeros
    return (latents - mean) * (-log_deviation).exp()


def drawn(prior: Tensor, noise: Tensor) -> Tensor:
    mean, log_deviation = prior.unbind(1)
    return mean + log_deviation.exp() * noise

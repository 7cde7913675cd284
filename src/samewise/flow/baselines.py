"""The supplement's baselines: one U-Net on the condition, with latents in three different places.

CVAE (Sohn et al., 2015) has a global latent with a fixed prior, which enters at the coarsest level. PUNet (Kohl et al.,
2018) has a small global latent with a learnt prior, tiled onto the last features. VUNet (Esser et al., 2018) has
spatial latents at the two coarsest levels, and a perceptual loss.
"""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from samewise.flow.config import Architecture
from samewise.flow.decoder import POOLED_SIDE, pooled
from samewise.flow.unet import Ascent, Conv, Descent, Standardise, zeroed
from samewise.layers.vgg import imagenet_input
from samewise.training.optimiser import Losses, Scalar
from samewise.training.runner import Normal

LATENTS = {"cvae": 128, "punet": 16, "vunet": 8}  # channels at each site
PERCEIVED_SHARE = 8  # one image in this many goes through VGG, which costs several times the rest
LEAST_LOG_DEVIATION = -5.0
GAIN = 0.1


class Site(nn.Module):
    """A place where latents enter. Global ones are read from the whole map, as if it were one pixel."""

    def __init__(self, config: Architecture, level: int) -> None:
        super().__init__()
        width, latents, self.is_global = config.unet_widths[level], LATENTS[config.method], config.method != "vunet"
        kernel = POOLED_SIDE if self.is_global else 1
        self.shape = latents, *((1, 1) if self.is_global else config.size_at(level))
        self.prior = None if config.method == "cvae" else zeroed(nn.Conv2d(width, 2 * latents, kernel))
        self.posterior = nn.Conv2d(2 * width, 2 * latents, kernel)
        self.outlet = (
            nn.Conv2d(latents, config.unet_widths[0], 1)
            if config.method == "punet"
            else nn.ConvTranspose2d(latents, width, kernel)
        )

    def forward(self, x: Tensor, seen: Tensor | None, noise: Tensor) -> tuple[Tensor, Tensor]:
        """What to add to the features, and the KL divergence. Without the target's features, `seen`, it samples."""
        x, noise = pooled(x) if self.is_global else x, noise.unflatten(1, self.shape)
        mean, log_deviation = self._gaussian(self.prior(x)) if self.prior else (0 * noise, 0 * noise)
        divergence = noise.new_zeros(noise.shape[0])
        if seen is not None:
            both = torch.cat([x, pooled(seen) if self.is_global else seen], 1)
            offset, log_ratio = self._gaussian(self.posterior(both))  # relative to the prior
            noise = offset + log_ratio.exp() * noise
            divergence = ((offset.square() + (2 * log_ratio).exp() - 1) / 2 - log_ratio).sum((1, 2, 3))
        return self.outlet(mean + log_deviation.exp() * noise), divergence

    @staticmethod
    def _gaussian(outputs: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_deviation = (GAIN * outputs.float()).chunk(2, 1)
        return mean, 5 * (log_deviation / 5).tanh()


class Variational(nn.Module):
    by_domain = ("pictures",)

    def __init__(self, config: Architecture, labels: int, channels: int) -> None:
        super().__init__()
        widths, periodic, given = config.unet_widths, config.periodic, config.condition_channels or 1
        self.tiles, top, last = config.method == "punet", len(widths) - 1, widths[0]
        self.pictures = nn.Parameter(GAIN * torch.randn(labels, *config.size))  # a label is embedded as an image
        self.standardise_condition, self.standardise_target = Standardise(given), Standardise(channels)
        self.descent = Descent([4 * given], widths, periodic)
        self.recogniser = Descent([4 * (given + channels)], widths, periodic)
        self.ascent = Ascent(widths, periodic)
        levels = (top, top - 1) if config.method == "vunet" else (top,)
        self.sites = nn.ModuleDict({str(level): Site(config, level) for level in levels})
        self.noise_sizes = [math.prod(site.shape) for site in self.sites.values()]  # type: ignore[arg-type]
        self.noise_size = sum(self.noise_sizes)
        self.doubler = nn.Sequential(nn.ConvTranspose2d(last, last, 2, 2), Conv(last, last, periodic))
        self.tail = nn.Sequential(nn.SiLU(), nn.Conv2d(last, last, 1), nn.SiLU(), nn.Conv2d(last, channels, 1))

    def fit(self, conditions: Tensor, targets: Tensor) -> None:
        self.standardise_target.fit(targets)
        if conditions.ndim > 1:
            self.standardise_condition.fit(conditions)

    def prepare(self, conditions: Tensor) -> Tensor:
        return self.pictures[conditions, None] if conditions.ndim == 1 else self.standardise_condition(conditions)

    def draw(self, prepared: Tensor, noise: Tensor) -> Tensor:
        return self.decode(prepared, None, noise)[0]

    def decode(self, prepared: Tensor, targets: Tensor | None, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The mean of p(x|c,z), and the KL divergence. With `targets`, z is drawn from q(z|c,x)."""
        skips, seen = self.descent([F.pixel_unshuffle(prepared, 2)]), None
        if targets is not None:
            seen = self.recogniser([F.pixel_unshuffle(torch.cat([prepared, self.standardise_target(targets)], 1), 2)])
        noises = dict(zip(self.sites, noise.split(self.noise_sizes, 1), strict=True))
        x, tile, divergence = None, None, noise.new_zeros(noise.shape[0])
        for level in reversed(range(len(skips))):
            x = self.ascent.rise(level, x, skips[level])
            if str(level) in self.sites:
                tile, own = self.sites[str(level)](x, seen and seen[level], noises[str(level)])
                x, divergence = x if self.tiles else x + F.interpolate(tile, x.shape[2:]), divergence + own
        x = self.doubler(x)
        images = self.tail(x + tile if self.tiles else x).float()
        return images * self.standardise_target.deviation + self.standardise_target.mean, divergence


class VariationalObjective(nn.Module):
    """The evidence bound, with a Gaussian of learnt deviation. `perceive` gives VUNet's features."""

    def __init__(self, perceive: Callable[[Tensor], list[Tensor]] | None) -> None:
        super().__init__()
        self.perceive, self.log_deviation = perceive, nn.Parameter(torch.tensor(-1.0))

    def forward(self, network: Variational, conditions: Tensor, targets: Tensor, normal: Normal, _: Scalar) -> Losses:
        noise = normal(len(targets), network.noise_size)
        images, divergence = network.decode(network.prepare(conditions), targets, noise)
        losses = {"pixels": self._surprise(images, targets).mean(), "divergence": divergence.mean()}
        if self.perceive:
            few = (side[: len(side) // PERCEIVED_SHARE].expand(-1, 3, -1, -1) for side in (images, targets))
            made, real = (self.perceive(imagenet_input(side, side.shape[2:], "bilinear")) for side in few)
            distance = torch.stack([F.l1_loss(*both).float() for both in zip(made, real, strict=True)]).mean()
            losses["perceptual"] = targets[0].numel() * distance
        return losses

    def held_out(self, network: Variational, conditions: Tensor, targets: Tensor, noise: Tensor) -> Tensor:
        images, divergence = network.decode(network.prepare(conditions), targets, noise)
        return self._surprise(images, targets) + divergence

    def _surprise(self, images: Tensor, targets: Tensor) -> Tensor:
        log_deviation = self.log_deviation.clamp(min=LEAST_LOG_DEVIATION)
        return (((images - targets) / log_deviation.exp()).square() / 2 + log_deviation).sum((1, 2, 3))

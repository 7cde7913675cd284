"""Mapping networks: from the latent z to the styles of every layer."""

import math

import torch
from torch import Tensor, nn

from samewise.generator.config import Architecture, Content
from samewise.generator.synthesis import Styles
from samewise.layers.equalised import Linear, perceptron, unit_moment


def _network(inputs: int, architecture: Architecture) -> nn.Sequential:
    return perceptron(inputs, architecture.style_width, architecture.mapping_depth, architecture.mapping_rate)


def _start_shape(architecture: Architecture) -> tuple[int, int, int]:
    (height, width), channels = architecture.levels[0]
    return channels, height, width


def _label_width(architecture: Architecture, latents: int) -> int:
    """As in StyleGAN2-ADA, a label is as wide as the latents that it joins."""
    return latents if architecture.method in ("concat", "tgan") else 0


class Label(nn.Module):
    """Joins the domain's embedding to the latents. TGAN raises its `strength` from 0 to 1."""

    by_domain = ("embedding",)
    strength: Tensor

    def __init__(self, domains: int, width: int) -> None:
        super().__init__()
        self.embedding = nn.Parameter(torch.randn(domains, width))
        self.register_buffer("strength", torch.ones(()))

    def forward(self, latents: Tensor, domains: Tensor) -> Tensor:
        return torch.cat([latents, self.strength * unit_moment(self.embedding).index_select(0, domains)], 1)


class JointMapping(nn.Module):
    """StyleGAN2's: one style for all layers, and a learnt constant to start from.

    As in the paper's experiments, the style and content parts of z are each rescaled to a mean square of one.
    """

    def __init__(self, architecture: Architecture, domains: int) -> None:
        super().__init__()
        label_width = _label_width(architecture, architecture.latent)
        self.label = Label(domains, label_width) if label_width else None
        self.network = _network(architecture.latent + label_width, architecture)
        self.start = nn.Parameter(torch.randn(_start_shape(architecture)))
        self.layers = 2 * len(architecture.levels)

    def forward(self, z: Tensor, mask: Tensor, domains: Tensor) -> Styles:
        is_style = torch.cat([mask > 0, mask.new_zeros(z.shape[1] - len(mask), dtype=torch.bool)])
        style_moment, content_moment = (
            (z.square() * part).sum(1, keepdim=True) / part.sum().clamp(min=1) for part in (is_style, ~is_style)
        )
        z = z * (torch.where(is_style, style_moment, content_moment) + 1e-8).rsqrt()
        style = self.network(self.label(z, domains) if self.label else z)
        return Styles(self.start.expand(z.shape[0], -1, -1, -1), [style] * self.layers, domains)


class SplitMapping(nn.Module):
    """Content decides the start and the coarse layers. The candidates, which the domain moves, style the rest."""

    def __init__(self, architecture: Architecture, content: Content, domains: int) -> None:
        super().__init__()
        self.start_shape = _start_shape(architecture)
        self.start = Linear(architecture.latent - architecture.candidates, math.prod(self.start_shape))
        self.coarse = _network(architecture.latent - architecture.candidates, architecture)
        label_width = _label_width(architecture, architecture.candidates)
        self.label = Label(domains, label_width) if label_width else None
        self.fine = _network(architecture.candidates + label_width, architecture)
        self.coarse_layers, self.fine_layers = content.layers, 2 * len(architecture.levels) - content.layers

    def forward(self, z: Tensor, mask: Tensor, domains: Tensor) -> Styles:
        candidates, content = z.tensor_split([len(mask)], 1)
        if self.label:
            candidates = self.label(candidates, domains)
        layers = [self.coarse(content)] * self.coarse_layers + [self.fine(candidates)] * self.fine_layers
        return Styles(self.start(content).view(-1, *self.start_shape), layers, domains)

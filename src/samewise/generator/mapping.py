"""Mapping networks: from the latent z to the styles of every layer."""

import math

import torch
from torch import Tensor, nn

from samewise.generator.config import Architecture, Content
from samewise.generator.synthesis import Styles
from samewise.layers.equalised import Linear, perceptron


def _network(inputs: int, architecture: Architecture) -> nn.Sequential:
    return perceptron(inputs, architecture.style_width, architecture.mapping_depth, architecture.mapping_rate)


def _start_shape(architecture: Architecture) -> tuple[int, int, int]:
    (height, width), channels = architecture.levels[0]
    return channels, height, width


class JointMapping(nn.Module):
    """StyleGAN2's: one style for all layers, and a learnt constant to start from.

    As in the paper's experiments, the style and content parts of z are each rescaled to a mean square of one.
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.network = _network(architecture.latent, architecture)
        self.start = nn.Parameter(torch.randn(_start_shape(architecture)))
        self.layers = 2 * len(architecture.levels)

    def forward(self, z: Tensor, mask: Tensor) -> Styles:
        is_style = torch.cat([mask > 0, mask.new_zeros(z.shape[1] - len(mask), dtype=torch.bool)])
        style_moment, content_moment = (
            (z.square() * part).sum(1, keepdim=True) / part.sum().clamp(min=1) for part in (is_style, ~is_style)
        )
        style = self.network(z * (torch.where(is_style, style_moment, content_moment) + 1e-8).rsqrt())
        return Styles(self.start.expand(len(z), -1, -1, -1), [style] * self.layers)


class SplitMapping(nn.Module):
    """Content decides the start and the coarse layers. The candidates, which the domain moves, style the rest."""

    def __init__(self, architecture: Architecture, content: Content) -> None:
        super().__init__()
        self.start_shape = _start_shape(architecture)
        self.start = Linear(architecture.latent - architecture.candidates, math.prod(self.start_shape))
        self.coarse = _network(architecture.latent - architecture.candidates, architecture)
        self.fine = _network(architecture.candidates, architecture)
        self.coarse_layers, self.fine_layers = content.layers, 2 * len(architecture.levels) - content.layers

    def forward(self, z: Tensor, mask: Tensor) -> Styles:
        candidates, content = z.tensor_split([len(mask)], 1)
        layers = [self.coarse(content)] * self.coarse_layers + [self.fine(candidates)] * self.fine_layers
        return Styles(self.start(content).view(-1, *self.start_shape), layers)

"""The mapping network H(z, u): from random latents to styles of each domain."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from samewise.translator.blocks import initialise
from samewise.translator.config import Architecture

PROBES = 64


class Branches(nn.Module):
    """A linear layer for each domain, on (domain, batch, features)."""

    by_domain = "weight", "bias"

    def __init__(self, domains: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(domains, inputs, outputs) * math.sqrt(2 / inputs))
        self.bias = nn.Parameter(torch.zeros(domains, 1, outputs))

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.weight + self.bias


class Mapping(nn.Module):
    probes: Tensor

    def __init__(self, architecture: Architecture, domains: int) -> None:
        super().__init__()
        hidden = [architecture.mapping_width] * architecture.mapping_depth
        shared = [nn.Linear(*pair) for pair in pairwise([architecture.latent, *hidden])]
        *own, last = (Branches(domains, *pair) for pair in pairwise([*hidden, architecture.style]))
        self.layers = nn.Sequential(*(part for layer in (*shared, *own) for part in (layer, nn.ReLU())), last)
        self.register_buffer("probes", torch.randn(PROBES, architecture.latent))
        initialise(self)

    def forward(self, latents: Tensor, domains: Tensor) -> Tensor:
        every = self.layers(latents)
        return every.gather(0, domains.view(1, -1, 1).expand(1, -1, every.shape[2]))[0]

    def typical(self, domains: Tensor) -> Tensor:
        """The mean style of each of `domains`."""
        return self.layers(self.probes).mean(1).index_select(0, domains)

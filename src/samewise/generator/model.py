"""A trained generator: sampling tuples, describing itself, and its file."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field
from pydantic.dataclasses import dataclass

from samewise.data.decode import Pixels
from samewise.data.layout import DomainNames
from samewise.data.pixel_format import PixelFormat
from samewise.data.write import GRID_TUPLES, write_grid, write_tuples
from samewise.generator.config import Architecture
from samewise.generator.network import Network
from samewise.training.options import STRICT, Seed, validated
from samewise.training.trained import Trained

PIXELS_PER_PASS = 2**15


@dataclass(frozen=True, config=STRICT)
class Description:
    """What a model file holds beside the weights."""

    kind: Literal["generator"]
    config: Architecture
    domains: DomainNames
    pixels: PixelFormat


@dataclass(frozen=True, config=STRICT)
class Request:
    count: Annotated[int, Field(ge=1)]
    seed: Seed
    truncation: Annotated[float, Field(ge=0)]


class Generator(Trained[Network]):
    """Draws tuples: one content in every domain. Pixels have the depth and range of the training images."""

    network_type, description_type = Network, Description
    description: Description

    def sample(self, count: int = GRID_TUPLES, seed: int = 0, truncation: float = 1.0) -> dict[str, Pixels]:
        """For each domain, an array of (count, height, width, channels). Equal indices make a tuple."""
        tuples = list(self.tuples(validated(Request, count=count, seed=seed, truncation=truncation)))
        return dict(zip(self.domains, np.stack(tuples, 1), strict=True))

    def write_samples(
        self, out: str | os.PathLike[str], count: int = GRID_TUPLES, seed: int = 0, truncation: float = 1.0
    ) -> Path:
        """Write `out/<domain>/000000.png`, one name per tuple, and `out/grid.png`, whose path is returned."""
        request = validated(Request, count=count, seed=seed, truncation=truncation)
        return write_tuples(Path(out), self.tuples(request), request.count, self.description.pixels, self.domains)

    def write_grid(self, stem: Path) -> Path:
        """The first tuples of seed 0, fewer where images are large."""
        count = GRID_TUPLES if max(self.size) <= 128 else 6
        return write_grid(stem, np.stack(list(self.sample(count).values()), 1), self.description.pixels, self.domains)

    def inspect(self) -> dict[str, Any]:
        facts = super().inspect() | {
            "method": self.description.config.method,
            "latent_dimension": self.description.config.latent,
        }
        if not self.network.latent:
            return facts
        mask = self.network.latent.mask
        style_dimension = int(mask.count_nonzero())
        return facts | {
            "style_dimension": style_dimension,
            "mask": [round(entry, 4) for entry in mask.tolist()],
            "domains_needed": 2 * style_dimension + 1,
            "enough_domains": len(self.domains) >= 2 * style_dimension + 1,
        }

    @torch.no_grad()
    def tuples(self, request: Request, only: Sequence[str] | None = None) -> Iterator[Pixels]:
        """Arrays of (domain, height, width, channels), with all domains or `only` some.

        Each tuple has its own random stream, and every pass the same shape, so the count cannot change a bit.
        """
        network, device = self.network, self.device
        per_pass = max(PIXELS_PER_PASS // (self.size[0] * self.size[1]), 1)
        lengths = [network.eps_randomness, network.noise_randomness]
        domains = torch.tensor([self.domains.index(name) for name in only or self.domains], device=device)
        centres = [network.centre(domain) for domain in domains] if request.truncation != 1 else None
        for first in range(0, request.count, per_pass):
            streams = (np.random.default_rng([request.seed, number]) for number in range(first, first + per_pass))
            normal = np.stack([stream.standard_normal(sum(lengths), np.float32) for stream in streams])
            latents, noise = torch.from_numpy(normal).to(device).split(lengths, 1)
            eps, members = network.eps(latents), []
            for number, domain in enumerate(domains):
                styles = network.styles(eps, domain.expand(per_pass))
                if centres:
                    styles = styles.truncated(centres[number], request.truncation)
                members.append(network.render(styles, noise).permute(0, 2, 3, 1))
            pixels = self.description.pixels.restore(torch.stack(members, 1).cpu().numpy())
            yield from islice(pixels, request.count - first)

"""A decoded set of images in domains."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from samewise.data.decode import Pixels, Size
from samewise.data.pixel_format import PixelFormat


@dataclass(frozen=True)
class Domain:
    name: str
    count: int
    smallest: Size  # of the files, before cropping and resizing
    largest: Size


@dataclass(frozen=True)
class Summary:
    domains: list[Domain]
    size: Size
    format: PixelFormat
    held_out: int
    skipped: dict[str, str]  # file name to reason
    digest: str  # of the decoded pixels and their domains


@dataclass(frozen=True)
class ImageSet:
    summary: Summary
    names: list[str]
    pixels: Pixels  # (image, height, width, channel), memory-mapped, one domain after another

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        return np.cumsum([0] + [domain.count for domain in self.summary.domains])

    def draw_domains(self, count: int, group: int, rng: np.random.Generator) -> NDArray[np.int64]:
        """Domains take turns in a random order, `group` images at a time, however many images each has."""
        order = rng.permutation(len(self.summary.domains))
        return order[np.arange(count) // group % len(order)]

    def draw(self, domains: NDArray[np.int64], rng: np.random.Generator) -> NDArray[np.float32]:
        """A random image of each of `domains`, from -1 to 1."""
        picks = rng.integers(self.starts[domains], self.starts[domains + 1])
        return self.summary.format.normalise(self.pixels[picks])

    def stems(self) -> list[Path]:
        """A distinct `<domain>/<stem>` for each image. A stem that is taken gets a number."""
        domains = (domain.name for domain in self.summary.domains for _ in range(domain.count))
        taken: dict[str, Path] = {}
        repeats: dict[str, int] = {}
        for domain, name in zip(domains, self.names, strict=True):
            stem = first = f"{domain}/{Path(name).stem}"
            while stem.casefold() in taken:
                repeats[first] = repeats.get(first, 1) + 1
                stem = f"{first}-{repeats[first]}"
            taken[stem.casefold()] = Path(stem)
        return list(taken.values())

"""A trained translator: translating images, describing itself, and its file."""

from collections.abc import Iterator
from math import prod
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field
from pydantic.dataclasses import dataclass
from torch import Tensor

from samewise.data.decode import Pixels, Size
from samewise.data.depth import format_for, to_full_pixels, to_pixels, to_tensor
from samewise.data.folders import Job
from samewise.data.layout import DomainNames
from samewise.data.pixel_format import PixelFormat
from samewise.data.reading import read_image
from samewise.errors import SamewiseError
from samewise.files import PathLike
from samewise.progress import say
from samewise.schema import STRICT, validated
from samewise.training.options import Seed
from samewise.training.trained import Trained
from samewise.translator.config import Architecture
from samewise.translator.network import Network
from samewise.translator.scale import at_full_size, resize, working_size

PIXELS_PER_PART = 2**20  # held at the network's size at once


@dataclass(frozen=True, config=STRICT)
class Description:
    """What a model file holds beside the weights."""

    kind: Literal["translator"]
    config: Architecture
    domains: DomainNames
    pixels: PixelFormat
    images_seen: int  # 0 while a run is still training the teacher


@dataclass(frozen=True, config=STRICT)
class Request:
    count: Annotated[int, Field(ge=1, le=10_000)] | None
    seed: Seed


class Translator(Trained[Network]):
    """Puts an image into another domain. It need not be told which domain the image is in."""

    network_type, description_type = Network, Description
    description: Description

    def translate(
        self,
        image: PathLike | Pixels,
        to: str,
        reference: PathLike | Pixels | None = None,
        count: int | None = None,
        seed: int = 0,
    ) -> Pixels:
        """Translate a file, a Pillow image, or an array of (height, width) or ([image,] height, width, channel).

        The result has the input's size and depth, with channels last. It has the domain's typical style, or that of
        `reference`. With `count`, it has that many random styles, along a new first axis.
        """
        styles, pixels = self.styles(to, reference, count, seed), read_image(image)
        batch = pixels if pixels.ndim == 4 else pixels[None]
        results = np.stack(list(self.in_styles(batch, styles)))
        return results[slice(None) if count else 0, slice(None) if pixels.ndim == 4 else 0]

    def write_translations(
        self,
        source: PathLike,
        out: PathLike,
        to: str = "",
        reference: PathLike | Pixels | None = None,
        count: int | None = None,
        seed: int = 0,
    ) -> list[Path]:
        """Translate a file, folder or zip into `out/<stem>.png` or, with `count`, `out/<stem>/00.png` and so on."""
        styles = self.styles(to, reference, count, seed)
        job = Job(Path(source), Path(out), count, self.description.pixels)
        written = job.run(lambda batch: self.in_styles(batch, styles))
        if larger := sum(n for size, n in job.sizes.items() if prod(size) > prod(working_size(size, self.size))):
            say(
                f"The model works at {self.size[0]}x{self.size[1]}. In {larger:,} larger image(s), finer detail "
                "is the input's own, recoloured to match; train with a larger --size to have it redrawn."
            )
        return written

    def inspect(self) -> dict[str, Any]:
        return super().inspect() | {"images_seen": self.description.images_seen}

    @torch.no_grad()
    def styles(
        self, to: str, reference: PathLike | Pixels | None = None, count: int | None = None, seed: int = 0
    ) -> Tensor:
        """(count or 1, style). A random style depends on the seed and its number alone."""
        request = validated(Request, count=count, seed=seed)
        if not self.description.images_seen:
            raise SamewiseError("This translator has learnt nothing yet, as its teacher comes first; train it further.")
        if to not in self.domains:
            problem = f"The model has no domain called {to!r}" if to else "There is no domain to translate into"
            raise SamewiseError(f"{problem}; give --to one of {', '.join(self.domains)}.")
        if request.count and reference is not None:
            raise SamewiseError("A reference gives one style; give a reference or a count, not both.")
        domain = torch.tensor([self.domains.index(to)], device=self.device)
        if request.count:
            shape = request.count, 1, self.description.config.latent
            latents = torch.from_numpy(np.random.default_rng(request.seed).standard_normal(shape, np.float32))
            return torch.cat([self.network.mapping(latent, domain) for latent in latents.to(self.device)])
        if reference is None:
            return self.network.mapping.typical(domain)
        if (pixels := read_image(reference, self.size)).ndim != 3:
            raise SamewiseError("A reference is one image; give one, not a batch.")
        image = to_tensor(pixels[None], format_for(pixels, self.description.pixels))
        return self.network.style_of(image.to(self.device), domain)

    def in_styles(self, batch: Pixels, styles: Tensor) -> Iterator[Pixels]:
        """For each style, the whole of a batch of (image, height, width, channel), at its own size and depth."""
        own, size = format_for(batch, self.description.pixels), working_size(batch.shape[1:3], self.size)
        parts = np.array_split(batch, min(-(-len(batch) * size[0] * size[1] // PIXELS_PER_PART), len(batch)))
        for style in styles:
            yield np.concatenate([self._in_style(part, own, size, style) for part in parts])

    def _in_style(self, batch: Pixels, own: PixelFormat, size: Size, style: Tensor) -> Pixels:
        full = to_tensor(batch, own)
        small = resize(full, size)
        translated = self.paint(small, style.expand(len(small), -1))
        if small is full:
            return to_pixels(translated, own)
        results = map(at_full_size, full.split(1), small.split(1), translated.split(1), strict=True)
        return np.concatenate([to_full_pixels(image, own, first) for image, first in zip(results, batch, strict=True)])

    @torch.no_grad()
    def paint(self, images: Tensor, styles: Tensor) -> Tensor:
        """Images near the training size, between -1 and 1, each in its own style. The result is on the CPU."""
        per_pass = self.images_per_pass(*images.shape[2:])
        passes = zip(images.split(per_pass), styles.split(per_pass), strict=True)
        return torch.cat([self.network.painter(some.to(self.device), own).clamp(-1, 1).cpu() for some, own in passes])

    @torch.no_grad()
    def overview(self, inputs: Tensor) -> Pixels:
        """(image, 1 + domain, ...): each input, then its typical translation into each domain."""
        styles = self.network.mapping.typical(torch.arange(len(self.domains), device=self.device))
        columns = [inputs, *(self.paint(inputs, style.expand(len(inputs), -1)) for style in styles)]
        return np.stack([to_pixels(column, self.description.pixels) for column in columns], 1)

"""A trained generator: sampling tuples, redrawing real images, describing itself, and its file."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field
from pydantic.dataclasses import dataclass

from samewise.data.decode import Pixels, fit
from samewise.data.depth import format_for, to_pixels, to_tensor
from samewise.data.folders import Job
from samewise.data.layout import DomainNames
from samewise.data.pixel_format import PixelFormat
from samewise.data.reading import read_image
from samewise.data.write import GRID_TUPLES, draw_samples, write_image, write_tuples
from samewise.errors import SamewiseError
from samewise.files import PathLike
from samewise.generator.config import Architecture
from samewise.generator.draws import Part, Request, draw
from samewise.generator.network import Network
from samewise.generator.projection import locate, show
from samewise.schema import STRICT, validated
from samewise.training.trained import Trained

MOST_COGAN_DOMAINS = 100


@dataclass(frozen=True, config=STRICT)
class Description:
    """What a model file holds beside the weights."""

    kind: Literal["generator"]
    config: Architecture
    domains: DomainNames
    pixels: PixelFormat

    def __post_init__(self) -> None:
        if self.config.method == "cogan" and len(self.domains) > MOST_COGAN_DOMAINS:
            raise ValueError(f"CoGAN has layers for each domain, so give it at most {MOST_COGAN_DOMAINS}")


@dataclass(frozen=True, config=STRICT)
class Refinement:
    refine: Annotated[int, Field(ge=0, le=10_000)] | None


class Generator(Trained[Network]):
    """Draws tuples: one content in every domain. Pixels have the depth and range of the training images."""

    network_type, description_type = Network, Description
    description: Description

    def sample(
        self,
        count: int = GRID_TUPLES,
        seed: int = 0,
        truncation: float = 1.0,
        hold: Part | None = None,
        interpolate: int = 1,
        shift: Sequence[float] = (),
    ) -> dict[str, Pixels]:
        """For each domain, an array of (count, height, width, channels). Equal indices make a tuple.

        All tuples keep the first one's content or style, if one is to `hold`. They walk from each draw to the next
        in `interpolate` steps. `shift` moves each style latent by so many standard deviations.
        """
        request = validated(
            Request, count=count, seed=seed, truncation=truncation, hold=hold, interpolate=interpolate, shift=shift
        )
        return dict(zip(self.domains, np.stack(list(self.tuples(request)), 1), strict=True))

    def write_samples(
        self,
        out: PathLike,
        count: int = GRID_TUPLES,
        seed: int = 0,
        truncation: float = 1.0,
        hold: Part | None = None,
        interpolate: int = 1,
    ) -> Path:
        """Write `out/<domain>/000000.png`, one name per tuple, and `out/grid.png`, whose path is returned."""
        request = validated(Request, count=count, seed=seed, truncation=truncation, hold=hold, interpolate=interpolate)
        return write_tuples(Path(out), self.tuples(request), request.count, self.description.pixels, self.domains)

    def translate(
        self, image: PathLike | Pixels, to: str | None = None, domain: str | None = None, refine: int | None = None
    ) -> Pixels | dict[str, Pixels]:
        """Redraw a real image, or a batch, at the model's size: in the domain `to`, or as a dictionary of all.

        `domain` is the image's own, by default whichever draws it best. `refine` is steps of optimisation.
        """
        translate, pixels = self._translation(to, domain, refine), read_image(image, self.size)
        batch = np.stack([fit(one, self.size) for one in pixels]) if pixels.ndim == 4 else pixels[None]
        results = [result if pixels.ndim == 4 else result[0] for result in translate(batch)]
        return results[0] if to else dict(zip(self.domains, results, strict=True))

    def write_translations(
        self,
        source: PathLike,
        out: PathLike,
        to: str | None = None,
        domain: str | None = None,
        refine: int | None = None,
    ) -> list[Path]:
        """Redraw a file, folder or zip into `out/<stem>/<domain>.png` or, with `to`, `out/<stem>.png`."""
        translate = self._translation(to, domain, refine)
        job = Job(Path(source), Path(out), None, self.description.pixels, self.size, () if to else self.domains)
        return job.run(translate)

    def write_grid(self, stem: Path) -> Path:
        """The first tuples of seed 0, fewer where images are large."""
        count = GRID_TUPLES if max(self.size) <= 128 else 6
        return write_image(stem, draw_samples(self.sample(count), self.description.pixels))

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
        network, per_pass = self.network, self.images_per_pass(*self.size)
        domains = torch.tensor([self.domains.index(name) for name in only or self.domains], device=self.device)
        centres = [network.centre(domain) for domain in domains] if request.truncation != 1 else None
        for first in range(0, request.count, per_pass):
            (eps, noise), members = draw(network, request, first + np.arange(per_pass)), []
            every = network.styles(eps.repeat(len(domains), 1), domains.repeat_interleave(per_pass))
            for number in range(len(domains)):
                styles = every.part(slice(number * per_pass, (number + 1) * per_pass))
                if centres:
                    styles = styles.truncated(centres[number], request.truncation)
                if not number:
                    sketch = network.synthesis.sketch(styles, noise)
                members.append(network.render(styles, noise, sketch).permute(0, 2, 3, 1))
            pixels = self.description.pixels.restore(torch.stack(members, 1).cpu().numpy())
            yield from islice(pixels, request.count - first)

    def _translation(
        self, to: str | None, domain: str | None, refine: int | None
    ) -> Callable[[Pixels], Iterator[Pixels]]:
        """From a batch at the model's size to a batch for each domain that is asked for."""
        steps = validated(Refinement, refine=refine).refine
        targets, sources = self._numbers(to, "--to"), self._numbers(domain, "--domain")

        @torch.no_grad()
        def translate(batch: Pixels) -> Iterator[Pixels]:
            own = format_for(batch, self.description.pixels)
            passes = to_tensor(batch, own).split(self.images_per_pass(*self.size))
            found = [locate(self.network, some.to(self.device), sources, steps) for some in passes]
            for target in targets:
                yield to_pixels(torch.cat([show(self.network, eps, target).cpu() for eps in found]), own)

        return translate

    def _numbers(self, domain: str | None, option: str) -> list[int]:
        if domain and domain not in self.domains:
            raise SamewiseError(
                f"The model has no domain called {domain!r}; give {option} one of {', '.join(self.domains)}."
            )
        return [self.domains.index(domain)] if domain else list(range(len(self.domains)))

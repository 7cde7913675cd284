"""A trained flow: ensembles, likelihoods and edits in users' own units, and its file."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic.dataclasses import dataclass
from torch import Tensor

from samewise.data.decode import Pixels, fit
from samewise.data.depth import format_for, to_full_pixels, to_pixels, to_tensor
from samewise.data.folders import Job, numbered
from samewise.data.layout import DomainNames
from samewise.data.pixel_format import PixelFormat
from samewise.data.reading import read_image
from samewise.data.write import GRID_TUPLES, write_grid, write_new, write_tuples
from samewise.errors import SamewiseError
from samewise.files import PathLike
from samewise.flow import edits, ensembles, pictures
from samewise.flow.baselines import Variational
from samewise.flow.config import Architecture
from samewise.flow.ensembles import Request
from samewise.flow.network import Funs
from samewise.flow.scaling import FieldFormat
from samewise.progress import say
from samewise.schema import STRICT, validated
from samewise.training.trained import Trained

Picture = PathLike | Pixels  # or a Pillow image
MOST_STEPS = 32


@dataclass(frozen=True, config=STRICT)
class Description:
    """What a model file holds beside the weights. It has labels as its `domains`, or else a `condition`."""

    kind: Literal["flow"]
    config: Architecture
    domains: tuple[()] | DomainNames
    pixels: FieldFormat
    condition: FieldFormat | None

    def __post_init__(self) -> None:
        channels = self.condition.channels if self.condition else 0
        if channels != self.config.condition_channels or bool(channels) == bool(self.domains):
            raise ValueError("conditions are images or labels")


def build_network(config: Architecture, labels: int, channels: int) -> Funs | Variational:
    return (Funs if config.method == "funs" else Variational)(config, labels, channels)


class Flow(Trained[Funs | Variational]):
    """Draws possible targets for a condition, in the depth and units of those that it learnt from.

    An image is a file, a Pillow image or an array, and is cropped and resized as in training. A label is its name.
    """

    network_type, description_type = staticmethod(build_network), Description
    description: Description

    def translate(self, image: Picture, count: int | None = None, seed: int = 0, temperature: float = 1.0) -> Pixels:
        """A target for a condition, or for each of a batch. With `count`, that many along a new first axis."""
        request, (batch, is_batch) = self._request(count, seed, temperature), self._read(image)
        parts = np.split(batch, range(0, len(batch), ensembles.images_per_pass(self.size))[1:])
        results = np.concatenate([np.stack(list(self.ensemble(part, request))) for part in parts], 1)
        return results[slice(None) if count else 0, slice(None) if is_batch else 0]

    def write_translations(
        self,
        source: PathLike,
        out: PathLike,
        count: int | None = None,
        seed: int = 0,
        temperature: float = 1.0,
        statistics: bool = False,
    ) -> list[Path]:
        """For a file, folder or zip, write `out/<stem>.png` or, with `count`, `out/<stem>/00.png` and so on.

        `statistics` adds each ensemble's `mean.tif` and `spread.tif`.
        """
        request, extras = self._request(count, seed, temperature), ("mean", "spread") if statistics else ()
        if statistics and request.count < 2:
            raise SamewiseError("A mean and a spread need an ensemble; give a --count of 2 or more.")
        job = Job(Path(source), Path(out), count, self._condition_format, self.size, extras)
        finish = ensembles.then_mean_and_spread if statistics else iter
        written = job.run(lambda batch: finish(self.ensemble(batch, request)))
        if others := job.sizes.total() - job.sizes[self.size]:
            say(f"{others:,} condition(s) were cropped and resized to the model's {self.size[0]}x{self.size[1]}.")
        return written

    def sample(self, count: int = GRID_TUPLES, seed: int = 0, temperature: float = 1.0) -> dict[str, Pixels]:
        """For each label, an array of (count, height, width, channels). Equal indices share their noise."""
        tuples = self.tuples(self._request(count, seed, temperature))
        return dict(zip(self.domains, np.stack(list(tuples), 1), strict=True))

    def write_samples(self, out: PathLike, count: int = GRID_TUPLES, seed: int = 0, temperature: float = 1.0) -> Path:
        """Write `out/<label>/000000.png` and so on, and `out/grid.png`, whose path is returned."""
        tuples = self.tuples(self._request(count, seed, temperature))
        return write_tuples(Path(out), tuples, count, self.description.pixels, self.domains)

    @torch.no_grad()
    def log_likelihood(self, target: Picture, condition: Picture) -> float | NDArray[np.float64]:
        """log p(target | condition) in nats, as a density over the target's own units. A batch gives an array."""
        network, (batch, is_batch) = self._funs, self._read(target)
        own, conditions = format_for(batch, self.description.pixels), self._conditions(condition)
        if len(conditions) not in (1, len(batch)):
            raise SamewiseError(
                f"There are {len(conditions)} conditions for {len(batch)} targets; give one, or one each."
            )
        conditions, per_pass = (
            conditions.expand(len(batch), *conditions.shape[1:]),
            ensembles.images_per_pass(self.size),
        )
        passes = zip(conditions.split(per_pass), to_tensor(batch, own).split(per_pass), strict=True)
        nats = torch.cat([network.log_likelihood(network.prepare(c), x.to(self.device)) for c, x in passes])
        result = nats.cpu().double().numpy() - network.noise_size * np.log(own.half_range)
        return result if is_batch else float(result[0])

    @torch.no_grad()
    def redraw(
        self,
        target: Picture,
        part: edits.Part,
        condition: Picture | None = None,
        count: int = 8,
        seed: int = 0,
        temperature: float = 1.0,
        out: PathLike | None = None,
    ) -> Pixels:
        """`count` images that have the "specific" or the "invariant" `part` drawn afresh, and keep the other.

        The specific part needs a `condition`. With `out`, they are also written as `out/00.png` and so on.
        """
        network, request, pixels = self._funs, self._request(count, seed, temperature), self._one(target)
        if part not in ("specific", "invariant") or (part == "specific") == (condition is None):
            raise SamewiseError("Redraw the specific part with a condition, or the invariant part without one.")
        prior = torch.zeros(1, 2, 1, device=self.device) if condition is None else self._prior(condition)
        images = self._like(pixels, edits.redrawn(network, self._target(pixels), prior, part, request))
        if out:
            write_new(Path(out), numbered(count), images)
        return images

    @torch.no_grad()
    def swap(self, target: Picture, condition: Picture, to: Picture, out: PathLike | None = None) -> Pixels:
        """`target` as it would be with the condition `to`. With `out`, it is also written as `out/swapped.png`."""
        pixels, priors = self._one(target), map(self._prior, (condition, to))
        images = self._like(pixels, [edits.swapped(self._funs, self._target(pixels), *priors)])
        if out:
            write_new(Path(out), ["swapped"], images)
        return images[0]

    @torch.no_grad()
    def interpolate(self, first: Picture, second: Picture, steps: int = 7, out: PathLike | None = None) -> Pixels:
        """(steps, steps, ...), from `first` at the top left to `second`. The specific part changes down the rows.

        With `out`, they are also written as `out/<row>-<column>.png`, with an overview `out/grid.png`.
        """
        if steps not in range(2, MOST_STEPS + 1):
            raise SamewiseError(f"An interpolation cannot have {steps} steps; give 2 to {MOST_STEPS}.")
        ends = self._one(first), self._one(second)
        both = np.concatenate(ends) if len({(end.dtype, end.shape) for end in ends}) == 1 else ends[0]
        images = self._like(both, edits.interpolated(self._funs, torch.cat(list(map(self._target, ends))), steps))
        grid, names = images.reshape(steps, steps, *images.shape[1:]), numbered(steps)
        if out:
            write_new(Path(out), [f"{row}-{column}" for row in names for column in names], images)
            write_grid(Path(out, "grid"), grid, format_for(ends[0], self.description.pixels), names)
        return grid

    def inspect(self) -> dict[str, Any]:
        facts = super().inspect() | {"method": self.description.config.method}
        facts |= {"latent_dimension": self.network.noise_size}
        facts |= {"condition": str(self.description.condition)} if self.description.condition else {}
        if not isinstance(self.network, Funs):
            return facts
        levels = [
            {
                "shape": list(mask.shape),
                "specific_dimension": int(mask.count_nonzero()),
                "by_channel": mask.count_nonzero((1, 2)).tolist(),
            }
            for mask in self.masks()
        ]
        return facts | {"specific_dimension": self.network.squeeze.dimension, "levels": levels}

    def masks(self) -> list[Tensor]:
        """M as (channel, height, width), for each level that has latents, from fine to coarse."""
        return [mask.cpu() for mask in self._funs.flow.split(self._funs.squeeze.mask) if len(mask)]

    def write_mask(self, out: PathLike) -> Path:
        """Write `out/mask.png`: a row for each level, and a tile for each channel."""
        return pictures.write_mask(Path(out, "mask"), self.masks())

    def ensemble(self, conditions: Pixels, request: Request) -> Iterator[Pixels]:
        """For each member, a target for each of a small batch: images at the model's size, or labels' numbers."""
        inputs = self.inputs(conditions)
        keys = ensembles.keys_of(inputs[:, None] if self.domains else inputs)
        return self._pixels(ensembles.members(self.network, inputs, keys, self.size, request))

    def tuples(self, request: Request) -> Iterator[Pixels]:
        if not self.domains:
            raise SamewiseError("This flow's conditions are images; give some to `samewise translate`.")
        labels = torch.arange(len(self.domains), device=self.device)
        return self._pixels(ensembles.members(self.network, labels, [0] * len(labels), self.size, request))

    def inputs(self, conditions: Pixels) -> Tensor:
        if conditions.ndim == 1:
            return torch.tensor(conditions, device=self.device)
        return to_tensor(conditions, format_for(conditions, self._condition_format)).to(self.device)

    @property
    def _funs(self) -> Funs:
        if not isinstance(self.network, Funs):
            method = self.description.config.method
            raise SamewiseError(
                f"{method} is a baseline, with no exact likelihood and no mask; use the default recipe."
            )
        return self.network

    @property
    def _condition_format(self) -> PixelFormat:
        if not self.description.condition:
            raise SamewiseError("This flow's conditions are labels, not images; use `samewise sample` or `swap`.")
        return self.description.condition

    @staticmethod
    def _request(count: int | None, seed: int, temperature: float) -> Request:
        return validated(Request, count=1 if count is None else count, seed=seed, temperature=temperature)

    def _pixels(self, batches: Iterable[Tensor]) -> Iterator[Pixels]:
        return (to_pixels(batch, self.description.pixels) for batch in batches)

    def _read(self, image: Picture) -> tuple[Pixels, bool]:
        """A batch at the model's size, and whether it was given as one."""
        pixels = read_image(image, self.size)
        if pixels.ndim == 3:
            return pixels[None], False
        return pixels if pixels.shape[1:3] == self.size else np.stack([fit(one, self.size) for one in pixels]), True

    def _one(self, image: Picture) -> Pixels:
        batch, is_batch = self._read(image)
        if is_batch:
            raise SamewiseError("An edit takes one image; give one, not a batch.")
        return batch

    def _target(self, pixels: Pixels) -> Tensor:
        return to_tensor(pixels, format_for(pixels, self.description.pixels)).to(self.device)

    def _like(self, original: Pixels, batches: Iterable[Tensor]) -> Pixels:
        own = format_for(original, self.description.pixels)
        return np.concatenate([to_full_pixels(batch.cpu(), own, original) for batch in batches])

    def _conditions(self, condition: Picture) -> Tensor:
        if not self.domains:
            return self.inputs(self._read(condition)[0])
        if not isinstance(condition, str) or condition not in self.domains:
            raise SamewiseError(f"This flow's conditions are labels; give one of {', '.join(self.domains)}.")
        return self.inputs(np.array([self.domains.index(condition)]))

    def _prior(self, condition: Picture) -> Tensor:
        return self._funs.prepare(self._conditions(condition) if self.domains else self.inputs(self._one(condition)))

"""Many targets for each of a batch of conditions."""

import zlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from pydantic.dataclasses import dataclass
from torch import Tensor

from samewise.data.decode import Pixels, Size
from samewise.flow.baselines import Variational
from samewise.flow.network import Funs
from samewise.schema import STRICT, Count
from samewise.training.options import Seed, Temperature

PIXELS_PER_PASS = 2**18


@dataclass(frozen=True, config=STRICT)
class Request:
    count: Count
    seed: Seed
    temperature: Temperature


def images_per_pass(size: Size) -> int:
    return max(PIXELS_PER_PASS // (size[0] * size[1]), 1)


def keys_of(images: Tensor) -> list[int]:
    """Different images get unrelated noise, and an image the same noise whatever it is batched with."""
    return [zlib.crc32(image.contiguous().cpu().numpy()) for image in images]


def noise_for(keys: Sequence[int], members: range, length: int, request: Request) -> Tensor:
    """(member and key, length). Each has a stream of its own, so the count does not change it."""
    streams = (np.random.default_rng([request.seed, key, member]) for member in members for key in keys)
    return request.temperature * torch.from_numpy(np.stack([s.standard_normal(length, np.float32) for s in streams]))


@torch.no_grad()
def members(
    network: Funs | Variational, conditions: Tensor, keys: Sequence[int], size: Size, request: Request
) -> Iterator[Tensor]:
    """For each member of the ensemble, a target for each condition, on the CPU."""
    prepared, per_pass = network.prepare(conditions), max(images_per_pass(size) // len(conditions), 1)
    for first in range(0, request.count, per_pass):
        some = range(request.count)[first : first + per_pass]
        noise = noise_for(keys, some, network.noise_size, request).to(prepared.device)
        yield from network.draw(torch.cat([prepared] * len(some)), noise).cpu().split(len(conditions))


def then_mean_and_spread(ensemble: Iterable[Pixels]) -> Iterator[Pixels]:
    """The members, then their mean and standard deviation as floats, by Welford's method."""
    count, mean, squares = 0, np.zeros(()), np.zeros(())
    for count, member in enumerate(ensemble, 1):
        yield member
        offset = member.astype(np.float64) - mean
        mean = mean + offset / count
        squares = squares + offset * (member - mean)
    yield from (values.astype(np.float32) for values in (mean, np.sqrt(squares / (count - 1))))

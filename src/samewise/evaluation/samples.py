"""The images on one side of a comparison, from a model or from files, behind one interface."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from samewise.data.decode import Pixels
from samewise.data.images import ImageSet
from samewise.data.layout import match_names
from samewise.data.pixel_format import PixelFormat
from samewise.generator.draws import Request
from samewise.generator.model import Generator


@dataclass(frozen=True)
class Sample:
    counts: dict[str, int]  # by domain
    tuples: int  # how many of each domain's leading images go together
    pixels: Callable[[str], Iterator[Pixels]]
    scale: PixelFormat  # the real data's, so that equal values look alike on both sides
    identity: str | None = None  # of the images, where their features are worth keeping

    def batches(self, domain: str, batch: int, limit: int | None = None) -> Iterator[Tensor]:
        """A domain's first `limit` images as (batch, 3, height, width), between -1 and 1."""
        images = islice(self.pixels(domain), limit)
        while some := list(islice(images, batch)):
            values = torch.from_numpy(self.scale.normalise(np.stack(some))).clamp(-1, 1)
            yield values.permute(0, 3, 1, 2).expand(-1, 3, -1, -1)


def from_model(model: Generator, domains: list[str], count: int, seed: int, scale: PixelFormat) -> Sample:
    def pixels(domain: str) -> Iterator[Pixels]:
        return (members[0] for members in model.tuples(Request(count, seed, 1), [domain]))

    return Sample(dict.fromkeys(domains, count), count, pixels, scale)


def from_rows(images: ImageSet, rows: dict[str, list[int]], tuples: int, scale: PixelFormat, *, keep: bool) -> Sample:
    identity = repr((images.summary.digest, images.summary.size, scale, rows)) if keep else None
    counts = {domain: len(own) for domain, own in rows.items()}
    return Sample(counts, tuples, lambda domain: images.read(rows[domain]), scale, identity)


def choose_rows(images: ImageSet, domains: list[str], count: int, seed: int) -> dict[str, list[int]]:
    """Up to `count` of each domain at random, since neighbouring files are often alike."""
    rng = np.random.default_rng(seed)
    return {domain: rng.permutation(images.rows[domain])[:count].tolist() for domain in domains}


def choose_tuples(images: ImageSet, domains: list[str], count: int, seed: int) -> tuple[dict[str, list[int]], int]:
    """As `choose_rows`, with the files that have a namesake in every domain first. Also returns how many those are."""
    matches = match_names({domain: [images.names[row] for row in images.rows[domain]] for domain in domains})
    rng = np.random.default_rng(seed)
    order, rows = rng.permutation(len(matches[domains[0]])), {}
    for domain, positions in matches.items():
        own = np.array(images.rows[domain])
        rows[domain] = [*own[positions][order].tolist(), *rng.permutation(np.delete(own, positions)).tolist()][:count]
    return rows, min(len(order), count)

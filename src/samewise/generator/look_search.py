"""First looks: those that make one domain's real images most like each other domain's.

Training alone often settles on a wrong look, such as lines on the wrong side of an edge, because the canvas bends to
suit it. Real images do not bend.
"""

from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from samewise.data.images import ImageSet
from samewise.generator.looks import DETAILS, LINES, Looks, clipped, features
from samewise.layers.distances import sliced_distance, texture_distance

IMAGES, CROP_SIDE, LAYOUT_SIDE = 512, 64, 8
PATCHES, PATCH_SIDE = 8192, 4
SOURCES = 3  # that are tried: the domains whose layouts vary most
BATCH, DIRECTIONS, RATE, LINE_GAIN = 256, 24, 0.15, 2
JUDGING_DIRECTIONS = 64
RECOLOURINGS, FIRST_LINE = 2, 3  # among the starts
FLATNESS = 2  # how far directions lean towards a patch's mean colour, which is few of its dimensions
WORTHWHILE = 2  # a look must cut the distance by this factor
TIE = 1.3  # distances within this factor are too close to call


class Sample(NamedTuple):
    """Views of a domain's images, or of their features. All have channels first and draws last."""

    crops: Tensor
    patches: Tensor  # small squares from anywhere
    layouts: Tensor  # a coarse grid over each image, which shows what is where


class Fit(NamedTuple):
    mix: Tensor
    is_lines: bool
    distance: float


@torch.no_grad()
def search_looks(looks: Looks, images: ImageSet, steps: int, rng: Generator) -> int:
    """Set the looks, and return the domain whose images are the canvas."""
    samples: dict[int, Sample] = {}
    for domain in range(len(images.rows)):  # only a few are kept in memory
        samples[domain] = _sample(images, domain, rng)
        samples = dict(sorted(samples.items(), key=lambda item: -_colours(item[1].layouts).var(-1).sum())[:SOURCES])
    fits = {a: {b: _fit(samples[a], samples[b], steps, rng) for b in samples if b != a} for a in samples}
    # By the geometric mean, so that a domain which no look explains does not drown the others.
    tied = _tied({a: geometric_mean(fit.distance + 1e-6 for fit in fits[a].values()) for a in fits})
    source = max(tied, key=lambda domain: _colourfulness(samples[domain]))
    for domain in range(len(images.rows)):
        if domain != source:
            fit = fits[source].get(domain) or _fit(samples[source], _sample(images, domain, rng), steps, rng)
            looks.mixes[domain], looks.lines[domain] = fit.mix, fit.is_lines
    return source


def _sample(images: ImageSet, domain: int, rng: Generator) -> Sample:
    summary, rows = images.summary, list(images.rows.values())[domain]
    height, width = (min(side, CROP_SIDE) for side in summary.size)
    # A layout is cut out as the 3x3 pixels around each point, which is all that a look needs.
    points = (np.linspace(0, side - 1, LAYOUT_SIDE + 2).astype(int)[1:-1, None] for side in summary.size)
    grid = np.ix_(*((along + np.array([-1, 0, 1])).ravel() for along in points))
    crops, layouts = [], []
    for image in images.read(rng.permutation(rows)[:IMAGES]):
        y, x = rng.integers(np.subtract(summary.size, (height, width)) + 1)
        crops.append(image[y : y + height, x : x + width].copy())
        layouts.append(image[grid])

    def described(pieces: list[np.ndarray]) -> Tensor:
        pixels = summary.format.normalise(np.stack(pieces))
        batches = torch.from_numpy(np.resize(pixels, (IMAGES, *pixels.shape[1:]))).permute(0, 3, 1, 2).split(16)
        return torch.cat([features(some) for some in batches])

    whole = described(crops)
    squares = whole.unfold(2, PATCH_SIDE, 1).unfold(3, PATCH_SIDE, 1).movedim(1, 3)
    patches = squares[tuple(rng.integers(side, size=PATCHES) for side in squares.shape[:3])]
    return Sample(*(view.movedim(0, -1) for view in (whole, patches, described(layouts)[:, :, 1::3, 1::3])))


def _colours(view: Tensor) -> Tensor:
    return view[DETAILS:-1]


def _starts(channels: int) -> tuple[Tensor, Tensor]:
    """Mixes to start from, and how freely each entry moves. With more freedom, wrong looks would fit too.

    They are a recolouring, the negative's, one that may become anything, and each kind of line, light and dark.
    """
    starts = torch.zeros(FIRST_LINE + 2 * LINES, channels, DETAILS + channels + 1)
    free = torch.zeros_like(starts)
    starts[1, :, DETAILS:-1], starts[FIRST_LINE:, :, DETAILS:-1] = -2 * torch.eye(channels), -torch.eye(channels)
    free[:RECOLOURINGS, :, DETAILS:] = free[RECOLOURINGS] = free[..., -1] = 1
    for number in range(2 * LINES):
        sign = (-1) ** number
        starts[FIRST_LINE + number, :, number // 2], starts[FIRST_LINE + number, :, -1] = 1.5 * sign, -sign
        free[FIRST_LINE + number, :, number // 2] = LINE_GAIN
    return starts, free


def _fit(source: Sample, target: Sample, steps: int, rng: Generator) -> Fit:
    starts, free = _starts(len(_colours(source.patches)))
    moves = torch.zeros_like(starts, requires_grad=True)
    optimiser = torch.optim.Adam([moves], betas=(0.8, 0.95))
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = RATE * (1 - step / steps)
        drawn = torch.from_numpy(rng.integers(PATCHES, size=BATCH))
        with torch.enable_grad():
            views = source.patches[..., drawn], target.patches[..., drawn]
            (moves.grad,) = torch.autograd.grad(_distances(starts + free * moves, *views, DIRECTIONS, rng).sum(), moves)
        optimiser.step()

    mixes = torch.cat([starts + free * moves, starts[:1]])
    distances = _distances(mixes, source.patches, target.patches, JUDGING_DIRECTIONS, rng)
    distances += _distances(mixes, source.layouts, target.layouts, JUDGING_DIRECTIONS, rng)
    if distances[-1] < WORTHWHILE * distances.min():  # the domains differ in what they show, if at all
        return Fit(mixes[-1], False, float(distances[-1]))
    tied = _tied(dict(enumerate(distances.tolist())))

    def texture(number: int) -> float:
        crops = _shown(mixes[number], source.crops), _colours(target.crops)
        return texture_distance(*(view.movedim(-1, 0) for view in crops))

    best = tied[0] if len(tied) == 1 or tied[0] < RECOLOURINGS else min(tied, key=texture)
    return Fit(mixes[best], best >= FIRST_LINE, float(distances[best]))


def _tied(distances: dict[int, float]) -> list[int]:
    return [key for key, distance in distances.items() if distance <= TIE * min(distances.values())]


def _colourfulness(sample: Sample) -> float:
    """Hue counts for little in a distance, but a canvas without it could not be given it."""
    covariance = torch.atleast_2d(_colours(sample.patches).flatten(1).cov())
    return float((torch.linalg.eigvalsh(covariance) + 1e-3).log().sum())


def _shown(mixes: Tensor, view: Tensor) -> Tensor:
    return clipped(_colours(view) + torch.tensordot(mixes, view, 1))


def _distances(mixes: Tensor, source: Tensor, target: Tensor, count: int, rng: Generator) -> Tensor:
    """Of one view of the target from that of the source under each mix, along `count` directions."""
    wanted = _colours(target)
    directions = torch.from_numpy(rng.standard_normal((count, *wanted.shape[:-1]), np.float32))
    directions = (directions + FLATNESS * directions.mean((2, 3), keepdim=True)).flatten(1)
    return sliced_distance(_shown(mixes, source).flatten(1, 3), wanted.flatten(0, 2), directions)

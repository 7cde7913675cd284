"""First looks: those that make one domain's real images most like each other domain's.

Training alone often settles on a wrong look, such as lines on the wrong side of an edge, because the canvas bends to
suit it. Real images do not bend.
"""

from statistics import geometric_mean

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from samewise.generator.examples import Examples
from samewise.generator.look_fit import Fit, Sample, colours, fit_look, tied, undoing
from samewise.generator.looks import Looks, features

IMAGES, CROP_SIDE, LAYOUT_SIDE = 512, 64, 8
PATCHES, PATCH_SIDE = 8192, 4
SOURCES = 3  # that are tried: the domains whose layouts vary most


@torch.no_grad()
def search_looks(looks: Looks, examples: Examples, steps: int, rng: Generator, source: int | None = None) -> int:
    """Set the looks, and return the `source`: the domain whose images are the canvas."""
    if source is None:
        source, sample, fits = _choose_source(len(looks.mixes), examples, steps, rng)
    else:
        sample, fits = _sample(examples, source, rng), {}
    for domain in range(len(looks.mixes)):
        if domain != source:
            fit = fits.get(domain) or fit_look(sample, _sample(examples, domain, rng), steps, rng)
            looks.mixes[domain], looks.lines[domain] = fit.mix, fit.is_lines
            if fit.mix.any() and not fit.is_lines:
                looks.undoings[domain] = undoing(fit.mix, sample)
    return source


def _choose_source(domains: int, examples: Examples, steps: int, rng: Generator) -> tuple[int, Sample, dict[int, Fit]]:
    """With the looks that were fitted from it on the way."""
    samples: dict[int, Sample] = {}
    for domain in range(domains):  # only a few are kept in memory
        samples[domain] = _sample(examples, domain, rng)
        samples = dict(sorted(samples.items(), key=lambda item: -colours(item[1].layouts).var(-1).sum())[:SOURCES])
    fits = {a: {b: fit_look(samples[a], samples[b], steps, rng) for b in samples if b != a} for a in samples}
    # By the geometric mean, so that a domain which no look explains does not drown the others.
    close = tied({a: geometric_mean(fit.distance + 1e-6 for fit in fits[a].values()) for a in fits})
    source = max(close, key=lambda domain: _colourfulness(samples[domain]))
    return source, samples[source], fits[source]


def _sample(examples: Examples, domain: int, rng: Generator) -> Sample:
    summary = examples.images.summary
    height, width = (min(side, CROP_SIDE) for side in summary.size)
    # A layout is cut out as the 3x3 pixels around each point, which is all that a look needs.
    points = (np.linspace(0, side - 1, LAYOUT_SIDE + 2).astype(int)[1:-1, None] for side in summary.size)
    grid = np.ix_(*((along + np.array([-1, 0, 1])).ravel() for along in points))
    crops, layouts = [], []
    for image in examples.distinct(domain, IMAGES, rng):
        y, x = rng.integers(np.subtract(summary.size, (height, width)) + 1)
        crops.append(image[y : y + height, x : x + width].copy())
        layouts.append(image[grid])

    def described(pieces: list[np.ndarray]) -> Tensor:
        pixels = np.stack(pieces)
        batches = torch.from_numpy(np.resize(pixels, (IMAGES, *pixels.shape[1:]))).permute(0, 3, 1, 2).split(16)
        return torch.cat([features(some) for some in batches])

    whole = described(crops)
    squares = whole.unfold(2, PATCH_SIDE, 1).unfold(3, PATCH_SIDE, 1).movedim(1, 3)
    patches = squares[tuple(torch.from_numpy(rng.integers(side, size=PATCHES)) for side in squares.shape[:3])]
    known = examples.known_members(domain)
    top, left = np.subtract(summary.size, (height, width)) // 2
    middles = None if known is None else features(known[..., top : top + height, left : left + width]).movedim(0, -1)
    return Sample(
        whole.movedim(0, -1), patches.movedim(0, -1), described(layouts)[:, :, 1::3, 1::3].movedim(0, -1), middles
    )


def _colourfulness(sample: Sample) -> float:
    """Hue counts for little in a distance, but a canvas without it could not be given it."""
    covariance = torch.atleast_2d(colours(sample.patches).flatten(1).cov())
    return float((torch.linalg.eigvalsh(covariance) + 1e-3).log().sum())

"""The simplest look that makes one domain's images like another's."""

from itertools import permutations, product
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from samewise.generator.looks import DETAILS, LINES, clipped
from samewise.layers.distances import sliced_distance, texture_distance

BATCH, DIRECTIONS, RATE = 256, 24, 0.1
SCREENING_PATCHES, JUDGING_DIRECTIONS = 1024, 64
SHUFFLES = 2  # of the channels, that are refined beside the order they have
PER_PIXEL = 3  # of the fitted looks, the first ones, which use no details
FLATNESS = 2  # how far directions lean towards a patch's mean colour, which is few of its dimensions
FAINT = 1e-4  # a variance that is too small to amplify
DAMPING = 0.03  # steps along features of less variance than this are shortened, since they are mostly noise
UNDOING_DAMPING = 1e-3  # real images stray from their look, and that must not be amplified
WORTHWHILE = 2  # a look must cut the distance by this factor
TIE = 1.3  # distances within this factor are too close to call


class Sample(NamedTuple):
    """Views of the features of a domain's images. All have features first and draws last."""

    crops: Tensor
    patches: Tensor  # small squares from anywhere
    layouts: Tensor  # a coarse grid over each image, which shows what is where
    known: Tensor | None  # the middles of this domain's members of known tuples


class Fit(NamedTuple):
    mix: Tensor
    is_lines: bool
    distance: float


def colours(view: Tensor) -> Tensor:
    return view[DETAILS : (DETAILS + len(view)) // 2]


def tied(distances: dict[int, float]) -> list[int]:
    return [key for key, distance in distances.items() if distance <= TIE * min(distances.values())]


def fit_look(source: Sample, target: Sample, steps: int, rng: Generator) -> Fit:
    channels, count = len(colours(source.patches)), len(source.patches) - 1
    linear, squares = slice(DETAILS, DETAILS + channels), slice(DETAILS + channels, count)
    unchanged = torch.zeros(1, channels, count + 1)

    def judged(mixes: Tensor, patches: int | None = None) -> Tensor:
        views = (source.patches[..., :patches], target.patches[..., :patches]), (source.layouts, target.layouts)
        distances = torch.stack([_distances(mixes, *view, JUDGING_DIRECTIONS, rng) for view in views]).sum(0)
        return distances + _excess_errors(mixes, source.known, target.known)

    def descended(starts: Tensor, free: list[slice], steps: int) -> Tensor:
        return _descend(starts, free, source.patches, target.patches, steps, rng)

    def likeliest(mixes: Tensor, number: int) -> Tensor:
        return mixes[judged(mixes, SCREENING_PATCHES).argsort()[:number]]

    matched, folds = (_moment_matches(source.patches, target.patches, own) for own in (linear, squares))
    matched = torch.cat([matched[:1], likeliest(matched[1:], SHUFFLES)])
    free = [linear] * len(matched) + [slice(n // 2, n // 2 + 1) for n in range(2 * LINES)]
    fitted = descended(torch.cat([matched, _line_starts(channels, count)]), free, steps)
    recolourings, lines = fitted.tensor_split([len(matched)])
    distances = judged(recolourings)
    recolouring = recolourings[0 if distances[0] <= TIE * distances.min() else distances.argmin()]
    # Freedom is added last, since with more of it wrong looks would fit too.
    free = [slice(DETAILS, count), slice(DETAILS, count), slice(count), slice(linear.stop)]
    starts = recolouring, likeliest(folds[: 2**channels], 1)[0], recolouring, unchanged[0]
    general = descended(torch.stack(starts), free, steps // 2)

    mixes = torch.cat([recolouring[None], general, lines, unchanged])
    distances = judged(mixes)
    if distances[-1] < WORTHWHILE * distances.min():  # the domains differ in what they show, if at all
        return Fit(mixes[-1], False, float(distances[-1]))

    def texture(number: int) -> float:
        crops = _shown(mixes[number], source.crops), colours(target.crops)
        return texture_distance(*(view.movedim(-1, 0) for view in crops))

    close = tied(dict(enumerate(distances.tolist())))
    best = close[0] if len(close) == 1 or close[0] < PER_PIXEL else min(close, key=texture)
    return Fit(mixes[best], best > len(general), float(distances[best]))


def undoing(mix: Tensor, source: Sample) -> Tensor:
    """The change of colour, with an offset last, that best leads from this look back to the source."""
    shown = _shown(mix, source.patches).flatten(1)
    inputs, changes = torch.cat([shown, torch.ones_like(shown[:1])]), colours(source.patches).flatten(1) - shown
    moments = inputs @ inputs.T / shown.shape[1] + UNDOING_DAMPING * torch.eye(len(inputs))
    return torch.linalg.solve(moments, changes @ inputs.T / shown.shape[1], left=False)


def _moment_matches(source: Tensor, target: Tensor, own: slice) -> Tensor:
    """For each order and sign of the `own` features, the nearest mix that has the target's mean and covariance."""
    channels, wanted = len(colours(source)), colours(target).flatten(1)
    identity = torch.eye(channels)
    shuffles = [
        identity[list(order)] * torch.tensor(signs)
        for order, signs in product(permutations(range(channels)), product((1, -1), repeat=channels))
    ]
    spread = _root(wanted)
    left, _, right = torch.linalg.svd(spread @ torch.stack(shuffles) @ _root(source[own].flatten(1)))
    mixes = spread @ left @ right @ _whitening(source, own, FAINT)[own]
    mixes[..., DETAILS : DETAILS + channels] -= identity
    mixes[..., -1] += wanted.mean(1)
    return mixes


def _line_starts(channels: int, count: int) -> Tensor:
    """Each kind of line, light on dark and dark on light."""
    starts = torch.zeros(2 * LINES, channels, count + 1)
    starts[..., DETAILS : DETAILS + channels] = -torch.eye(channels)
    for number, start in enumerate(starts):
        start[:, number // 2], start[:, -1] = 1.5 * (-1) ** number, -((-1) ** number)
    return starts


def _root(draws: Tensor) -> Tensor:
    """Of their covariance."""
    variances, axes = torch.linalg.eigh(torch.atleast_2d(draws.cov()))
    return axes * variances.clamp(min=0).sqrt() @ axes.T


def _whitening(view: Tensor, free: slice, floor: float) -> Tensor:
    """A matrix that centres and whitens the `free` features, keeps the one, and drops the rest."""
    draws, matrix = view.flatten(1), torch.zeros(len(view), len(view))
    root = _root(draws[free])
    matrix[free, free] = torch.linalg.solve(root @ root + floor * torch.eye(len(root)), root)
    matrix[:, -1] = -matrix @ draws.mean(1)
    matrix[-1, -1] = 1
    return matrix


def _descend(starts: Tensor, free: list[slice], source: Tensor, target: Tensor, steps: int, rng: Generator) -> Tensor:
    """Features and colours are strongly correlated, so steps are taken between whitened ones."""
    whitenings = torch.stack([_whitening(source, own, DAMPING) for own in free])
    spread = _root(colours(target).flatten(1))
    moves = torch.zeros_like(starts, requires_grad=True)
    optimiser = torch.optim.Adam([moves], betas=(0.8, 0.95))
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = RATE * (1 - step / steps)
        drawn = torch.from_numpy(rng.integers(source.shape[-1], size=BATCH))
        with torch.enable_grad():
            mixes = starts + spread @ moves @ whitenings
            distances = _distances(mixes, source[..., drawn], target[..., drawn], DIRECTIONS, rng)
            (moves.grad,) = torch.autograd.grad(distances.sum(), moves)
        optimiser.step()
    return starts + spread @ moves.detach() @ whitenings


def _shown(mixes: Tensor, view: Tensor) -> Tensor:
    return clipped(colours(view) + torch.tensordot(mixes, view, 1))


def _excess_errors(mixes: Tensor, source: Tensor | None, target: Tensor | None) -> Tensor | float:
    """On known pairs, beyond the best mix's. What is left of that is no look's fault."""
    if source is None or target is None:
        return 0
    errors = torch.stack([(_shown(mix, source) - colours(target)).abs().mean() for mix in mixes])
    return (errors - errors.min()) / (colours(target).std() + 0.1)


def _distances(mixes: Tensor, source: Tensor, target: Tensor, count: int, rng: Generator) -> Tensor:
    """Of one view of the target from that of the source under each mix, along `count` directions."""
    wanted = colours(target)
    directions = torch.from_numpy(rng.standard_normal((count, *wanted.shape[:-1]), np.float32))
    directions = (directions + FLATNESS * directions.mean((2, 3), keepdim=True)).flatten(1)
    return sliced_distance(_shown(mixes, source).flatten(1, 3), wanted.flatten(0, 2), directions)

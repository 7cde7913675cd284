"""Distances between sets of features, each a (count, dimension) tensor. Memory grows with the count, not its square."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from samewise.progress import track

NUMBERS_PER_PASS = 2**25
NEIGHBOURS = 3
KID_BLOCKS, KID_LARGEST_BLOCK = 10, 1000
SHUFFLES, ROWS_TO_TEST = 200, 300


class Moments(NamedTuple):
    mean: Tensor
    covariance: Tensor


def moments(features: Tensor) -> Moments:
    parts = features.split(4096)
    mean = sum((part.double().sum(0) for part in parts), torch.zeros(())) / len(features)
    covariance = mean.new_zeros(len(mean), len(mean))
    for part in parts:
        offsets = part - mean
        covariance.addmm_(offsets.T, offsets)
    return Moments(mean, covariance / (len(features) - 1))


class Pool:
    """The moments of a mixture of sets, without keeping the sets."""

    def __init__(self) -> None:
        self.weight, self.first, self.second = 0, torch.zeros(()), torch.zeros(())

    def add(self, part: Moments, weight: int) -> None:
        """A weight equal to each set's count gives the moments of their union."""
        self.weight += weight
        self.first = self.first + weight * part.mean
        self.second = self.second + (weight - 1) * part.covariance + weight * part.mean.outer(part.mean)

    def moments(self) -> Moments:
        mean = self.first / self.weight
        return Moments(mean, (self.second - self.weight * mean.outer(mean)) / (self.weight - 1))


def frechet(first: Moments, second: Moments) -> float:
    """The squared Wasserstein distance between two Gaussians (Heusel et al., 2017).

    The root of A B has the trace of the root of the symmetric sqrt(A) B sqrt(A), so nothing turns complex.
    """
    values, vectors = torch.linalg.eigh(first.covariance)
    root = vectors * values.clamp(min=0).sqrt()
    cross = torch.linalg.eigvalsh(root.T @ second.covariance @ root).clamp(min=0).sqrt().sum()
    distance = (first.mean - second.mean).square().sum() + first.covariance.trace() + second.covariance.trace()
    return max(float(distance - 2 * cross), 0.0)


def joint_frechet(generated: Sequence[Tensor], true: Sequence[Tensor]) -> float:
    """Between tuples, given as each domain's features, in the coordinates that vary most among the true ones."""
    variances = torch.stack([features.var(0) for features in true])
    kept = torch.zeros(variances.numel(), dtype=torch.bool)
    kept[variances.flatten().topk(variances.shape[1]).indices] = True
    first, second = (
        moments(torch.cat([part[:, own] for part, own in zip(side, kept.view_as(variances), strict=True)], 1))
        for side in (generated, true)
    )
    return frechet(first, second)


def squared_mmd(first: Tensor, second: Tensor) -> Tensor:
    """The unbiased estimate, with KID's cubic kernel."""

    def kernel(x: Tensor, y: Tensor) -> Tensor:
        return (x.double() @ y.double().T / x.shape[1] + 1) ** 3

    def within(x: Tensor) -> Tensor:
        return kernel(x, x).fill_diagonal_(0).sum() / (len(x) * (len(x) - 1))

    return within(first) + within(second) - 2 * kernel(first, second).mean()


def kid(generated: Tensor, real: Tensor) -> tuple[float, float]:
    """KID (Binkowski et al., 2018) and its standard error, from disjoint random blocks.

    Overlapping subsets, the usual way, are all alike when a set is small, and their spread then says nothing.
    """
    smaller, larger = sorted((len(generated), len(real)))
    count = min(max(KID_BLOCKS, -(-larger // KID_LARGEST_BLOCK)), smaller // 2)
    rng = torch.Generator().manual_seed(0)
    blocks = (torch.randperm(len(side), generator=rng).tensor_split(count) for side in (generated, real))
    estimates = torch.stack(
        [
            squared_mmd(generated[first[:KID_LARGEST_BLOCK]], real[second[:KID_LARGEST_BLOCK]])
            for first, second in zip(*blocks, strict=True)
        ]
    )
    return float(estimates.mean()), float(estimates.std() / count**0.5)


def coverage(points: Tensor, reference: Tensor) -> float:
    """The share of `points` that lie within some reference point's distance to its third neighbour.

    Generated points against real ones give precision, and the reverse gives recall (Kynkäänniemi et al., 2019).
    """
    rows, centre = max(NUMBERS_PER_PASS // len(reference), 1), reference.mean(0)
    reference = reference - centre  # so that float32 keeps the differences
    norms = torch.linalg.vector_norm(reference, dim=1).square()

    def squared_distances(part: Tensor) -> Tensor:
        return torch.addmm(norms, part, reference.T, alpha=-2).add_(part.square().sum(1, keepdim=True))

    # Results go into place, since small tensors kept between large ones stop the allocator from reusing those.
    radii, inside = torch.empty_like(norms), 0
    for part, radius in zip(_passes(reference, rows), radii.split(rows), strict=True):
        radius.copy_(squared_distances(part).topk(NEIGHBOURS + 1, largest=False).values[:, -1])
    for part in _passes(points, rows):
        inside += int((squared_distances(part - centre).sub_(radii).amin(1) <= 0).sum())
    return inside / len(points)


def mixing(first: Tensor, second: Tensor) -> float:
    """For two sets of one size, how often a near neighbour is from the other set. 1 is as in one distribution."""
    points = torch.cat([first, second])
    nearest = torch.cdist(points, points).fill_diagonal_(torch.inf).topk(NEIGHBOURS, largest=False).indices
    crossing = (nearest < len(first)) != (torch.arange(len(points)) < len(first))[:, None]
    return float(crossing.float().mean()) * (len(points) - 1) / len(first)


def kid_precision_and_recall(generated: Tensor, real: Tensor) -> dict[str, float]:
    scores = dict(zip(("kid", "kid_error"), kid(generated, real), strict=True))
    return scores | {"precision": coverage(generated, real), "recall": coverage(real, generated)}


def _passes(features: Tensor, rows: int) -> Iterator[Tensor]:
    return track(features.split(rows), len(features) / rows, "Finding neighbours")


def crps(members: Tensor, outcomes: Tensor) -> float:
    """The fair estimate (Ferro, 2014) for each value, whose expectation does not depend on the ensemble's size."""
    distances = torch.cdist(members.flatten(1), outcomes.flatten(1), p=1)
    return float(distances.mean()) / members[0].numel() - mean_distance_within(members) / 2


def mean_distance_within(members: Tensor) -> float:
    return float(torch.pdist(members.flatten(1), p=1).mean()) / members[0].numel()


def are_related(first: Tensor, second: Tensor) -> bool:
    """Whether rows that are alike in `first` are also alike in `second`, more than after any of many shuffles.

    Small shifts count as shuffles, since two sets that are merely sorted by kind survive those.
    """

    def similarities(features: Tensor) -> Tensor:
        directions = F.normalize(features[:ROWS_TO_TEST] - features[:ROWS_TO_TEST].mean(0))
        return (directions @ directions.T).fill_diagonal_(0)

    a, b, rng = similarities(first), similarities(second), torch.Generator().manual_seed(0)
    orders = [torch.randperm(len(a), generator=rng) for _ in range(SHUFFLES)]
    orders += [torch.arange(len(a)).roll(sign * shift) for shift in range(1, 8) for sign in (1, -1)]
    return all((a * b).sum() > (a * b[order][:, order]).sum() for order in orders)

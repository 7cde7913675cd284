"""Where each domain's picture lies in the frame that all share: turned, mirrored, scaled or shifted."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from samewise.layers.edges import unit_maps
from samewise.layers.warp import sampling_grid

TURNS = 8  # that the search starts from, each also mirrored
STAGES = (16, 60), (32, 40), (64, 30)  # the longest side and the steps; the last goes on from the best start alone
RATE = 0.03
WORTHWHILE, SLACK = 0.75, 0.02  # a less simple warp must cut the mismatch to this share, and by this much more


def _warped(images: Tensor, warps: Tensor) -> Tensor:
    """Exact for warps that land on whole pixels."""
    return F.grid_sample(images, sampling_grid(warps, images.shape), "bicubic", "reflection", align_corners=False)


class Poses(nn.Module):
    warps: Tensor

    def __init__(self, domains: int) -> None:
        super().__init__()
        self.register_buffer("warps", torch.eye(3).repeat(domains, 1, 1))

    def forward(self, images: Tensor, domains: Tensor) -> Tensor:
        """From the shared frame, which is the first domain's, to each image's own."""
        return _warped(images, self.warps[domains])

    def undo(self, images: Tensor, domains: Tensor) -> Tensor:
        return _warped(images, self.warps.to(images.device).inverse()[domains]).clamp(-1, 1)

    def fit(self, tuples: Tensor) -> None:
        """From true tuples of (tuple, domain, channel, height, width)."""
        first, *others = tuples.unbind(1)
        for domain, other in enumerate(others, 1):
            self.warps[domain] = find_warp(first, other)


def find_warp(sources: Tensor, targets: Tensor) -> Tensor:
    """The simplest affine warp that puts the edges of `sources` on those of `targets`."""
    longest = max(sources.shape[2:])
    starts = torch.stack([_turn(turn, mirror) for mirror in (1, -1) for turn in range(TURNS)])
    best, moves = starts, torch.zeros(len(starts), 2, 3)

    def moved(side: int) -> Tensor:
        return best + F.pad(moves * torch.tensor([1, 1, side / 2]), (0, 0, 0, 1))

    for number, (side, steps) in enumerate(STAGES, 1):
        side = min(side, longest)
        maps = _edges(sources, side), _edges(targets, side)
        optimiser = torch.optim.Adam([moves.requires_grad_()])
        for step in range(steps):
            optimiser.param_groups[0]["lr"] = RATE / number * (1 - step / steps)
            with torch.enable_grad():
                mismatches = _mismatches(*maps, moved(side))
                (moves.grad,) = torch.autograd.grad(mismatches.sum(), moves)
            optimiser.step()
        kept = mismatches.argsort()[: 1 if number == len(STAGES) - 1 else None]
        best, moves = best[kept], moves.detach()[kept]

    exact = starts[:: TURNS // 4].round()
    mismatches = _mismatches(*maps, exact)
    chosen, least = exact[0], mismatches[0]
    fitted = moved(longest)[0], _mismatches(*maps, moved(side))[0]
    for warp, mismatch in (exact[mismatches.argmin()], mismatches.min()), fitted:
        if mismatch < WORTHWHILE * least - SLACK:
            chosen, least = warp, mismatch
    return chosen


def _turn(turn: int, mirror: int) -> Tensor:
    cos, sin = math.cos(2 * math.pi * turn / TURNS), math.sin(2 * math.pi * turn / TURNS)
    return torch.tensor([[mirror * cos, -sin, 0], [mirror * sin, cos, 0], [0, 0, 1]])


def _edges(images: Tensor, side: int) -> Tensor:
    """By central differences, which lie in the same place however an image is turned."""
    size = [max(round(own * side / max(images.shape[2:])), 2) for own in images.shape[2:]]
    slopes = torch.stack(torch.gradient(images, dim=(2, 3))).square().sum((0, 2)).sqrt()[:, None]
    return F.avg_pool2d(F.interpolate(slopes, size, mode="area"), 3, 1, 1, count_include_pad=False)


def _mismatches(sources: Tensor, targets: Tensor, warps: Tensor) -> Tensor:
    """For each warp, one less the mean correlation of the two sets of edges."""
    stacked = sources.transpose(0, 1).expand(len(warps), -1, -1, -1)
    warped = unit_maps(_warped(stacked, warps).flatten(0, 1)).unflatten(0, stacked.shape[:2])
    return 1 - (warped * unit_maps(targets)).sum(2).mean(1)

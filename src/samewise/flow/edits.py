"""Changing one part of an image's latents. An entry is condition-specific where the mask is open."""

from collections.abc import Iterator
from typing import Literal

import torch
from torch import Tensor

from samewise.flow.ensembles import Request, images_per_pass, keys_of, noise_for
from samewise.flow.network import Funs
from samewise.flow.prior import drawn, standardised

Part = Literal["specific", "invariant"]


def redrawn(network: Funs, target: Tensor, prior: Tensor, part: Part, request: Request) -> Iterator[Tensor]:
    latents, per_pass = network.flow(target)[0], images_per_pass((target.shape[2], target.shape[3]))
    changes = (network.squeeze.mask > 0) == (part == "specific")
    for first in range(0, request.count, per_pass):
        noise = noise_for(keys_of(target), range(request.count)[first : first + per_pass], len(changes), request)
        yield network.flow.inverse(torch.where(changes, drawn(prior, noise.to(target.device)), latents))


def swapped(network: Funs, target: Tensor, old: Tensor, new: Tensor) -> Tensor:
    """Standardised under the `old` prior and restored under the `new`, which leaves the invariant part as it is."""
    return network.flow.inverse(drawn(new, standardised(network.flow(target)[0], old)))


def interpolated(network: Funs, ends: Tensor, steps: int) -> Iterator[Tensor]:
    """Rows of a grid between two images. The specific part moves down it, and the invariant part across."""
    start, end = network.flow(ends)[0]
    shares = torch.linspace(0, 1, steps, device=start.device)
    for down in shares:
        yield network.flow.inverse(start.lerp(end, torch.where(network.squeeze.mask > 0, down, shares[:, None])))

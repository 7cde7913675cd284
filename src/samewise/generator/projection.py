"""Finding the tuple that holds a given image, which shows that image in every domain."""

import numpy as np
import torch
from torch import Tensor

from samewise.generator.network import Network
from samewise.layers.pixel_error import pixel_error

STARTS = 256
STEPS = 60
RATE = 0.15
LEASH = 1e-4  # holds eps near its start, where the network has been trained


def project(network: Network, images: Tensor, domain: int, per_pass: int) -> Tensor:
    """The eps whose image in `domain` is nearest to each of `images`, by descent from the best of some draws."""
    device = images.device

    def render(eps: Tensor) -> Tensor:
        return show(network, eps, domain)

    normal = np.random.default_rng(0).standard_normal((STARTS, network.eps_randomness), np.float32)
    with torch.no_grad():
        draws = network.eps(torch.from_numpy(normal).to(device))
        distances = [
            torch.cdist(images.flatten(1), render(some).clamp(-1, 1).expand(-1, *images.shape[1:]).flatten(1))
            for some in draws.split(per_pass)
        ]
    found = []
    starts = draws[torch.cat(distances, 1).argmin(1)]
    for start, targets in zip(starts.split(per_pass), images.split(per_pass), strict=True):
        eps = start.clone().requires_grad_()
        optimiser = torch.optim.Adam([eps], RATE, betas=(0.8, 0.99))
        for step in range(STEPS):
            optimiser.param_groups[0]["lr"] = RATE * min(2 * (1 - step / STEPS), 1)
            with torch.enable_grad():
                error = pixel_error(render(eps), targets).square().mean((1, 2, 3)).sum()
                (eps.grad,) = torch.autograd.grad(error + LEASH * (eps - start).square().sum(), eps)
            optimiser.step()
        found.append(eps.detach())
    return torch.cat(found)


def show(network: Network, eps: Tensor, domain: int) -> Tensor:
    """Images of `eps`, unclipped and without noise."""
    styles = network.styles(eps, torch.full((len(eps),), domain, device=eps.device))
    return network.render(styles, eps.new_zeros(len(eps), network.noise_randomness))

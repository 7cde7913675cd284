"""Finding the tuple that holds a given image, which shows that image in every domain."""

from collections.abc import Sequence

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
    """The eps whose image in `domain` is nearest to each of `images`. It uses no encoder, so all recipes compare."""
    starts = _nearest_draws(network, images, domain, per_pass)
    passes = zip(starts.split(per_pass), images.split(per_pass), strict=True)
    return torch.cat([_refined(network, start, some, domain, STEPS) for start, some in passes])


@torch.no_grad()
def locate(network: Network, images: Tensor, domains: Sequence[int], steps: int | None) -> Tensor:
    """The eps of each image, which is taken to be in whichever of `domains` draws it best.

    An encoder's guess is refined for `steps`. Without an encoder, the guess is the nearest of some draws.
    """
    steps = (0 if network.encoder else STEPS) if steps is None else steps
    if network.encoder and not steps and len(domains) == 1:
        return network.encode(images, domains[0])
    guesses = [
        network.encode(images, domain) if network.encoder else _nearest_draws(network, images, domain, len(images))
        for domain in domains
    ]
    errors = [_errors(network, eps, images, domain) for eps, domain in zip(guesses, domains, strict=True)]
    best = torch.stack(errors).argmin(0)
    starts = torch.stack(guesses)[best, torch.arange(len(images))]
    return _refined(network, starts, images, best.new_tensor(domains)[best], steps)


def show(network: Network, eps: Tensor, domains: int | Tensor) -> Tensor:
    """Images of `eps`, unclipped and without noise."""
    styles = network.styles(eps, torch.as_tensor(domains, device=eps.device).expand(len(eps)))
    return network.render(styles, eps.new_zeros(len(eps), network.noise_randomness))


def _errors(network: Network, eps: Tensor, images: Tensor, domains: int | Tensor) -> Tensor:
    return pixel_error(show(network, eps, domains), images).square().mean((1, 2, 3))


@torch.no_grad()
def _nearest_draws(network: Network, images: Tensor, domain: int, per_pass: int) -> Tensor:
    normal = np.random.default_rng(0).standard_normal((STARTS, network.eps_randomness), np.float32)
    draws = network.eps(torch.from_numpy(normal).to(images.device))
    shown = (show(network, some, domain).clamp(-1, 1).expand(-1, *images.shape[1:]) for some in draws.split(per_pass))
    return draws[torch.cat([torch.cdist(images.flatten(1), some.flatten(1)) for some in shown], 1).argmin(1)]


def _refined(network: Network, start: Tensor, images: Tensor, domains: int | Tensor, steps: int) -> Tensor:
    eps = start.clone().requires_grad_()
    optimiser = torch.optim.Adam([eps], RATE, betas=(0.8, 0.99))
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = RATE * min(2 * (1 - step / steps), 1)
        with torch.enable_grad():
            loss = _errors(network, eps, images, domains).sum() + LEASH * (eps - start).square().sum()
            (eps.grad,) = torch.autograd.grad(loss, eps)
        optimiser.step()
    return eps.detach()

"""The randomness of each tuple: independent, partly held, or on a walk."""

from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field
from pydantic.dataclasses import dataclass
from torch import Tensor

from samewise.errors import SamewiseError
from samewise.generator.network import Network
from samewise.schema import STRICT
from samewise.training.options import Seed

Part = Literal["content", "style"]


@dataclass(frozen=True, config=STRICT)
class Request:
    count: Annotated[int, Field(ge=1)]
    seed: Seed
    truncation: Annotated[float, Field(ge=0)]
    hold: Part | None = None  # at the first tuple's
    interpolate: Annotated[int, Field(ge=1)] = 1  # steps from one draw to the next
    shift: tuple[float, ...] = ()  # of each style latent


def draw(network: Network, request: Request, numbers: np.ndarray) -> tuple[Tensor, Tensor]:
    """The eps and the noise of the tuples with these numbers."""
    keys, steps = np.divmod(numbers, request.interpolate)
    eps, noise = _independent(network, request.seed, keys)
    if request.interpolate > 1:
        share = eps.new_tensor(steps / request.interpolate)[:, None]
        next_eps, next_noise = _independent(network, request.seed, keys + 1)
        eps, noise = eps.lerp(next_eps, share), (1 - share).sqrt() * noise + share.sqrt() * next_noise
    if request.hold:
        if not network.latent:
            raise SamewiseError("A baseline has no mask to tell content from style; leave --hold out.")
        first_eps, first_noise = _independent(network, request.seed, np.zeros_like(keys))
        is_style = network.latent.is_style(eps.shape[1])
        eps = torch.where(is_style if request.hold == "style" else ~is_style, first_eps, eps)
        noise = noise if request.hold == "style" else first_noise
    if request.shift:
        is_style = network.latent.is_style(eps.shape[1]) if network.latent else torch.zeros(0)
        if len(request.shift) != is_style.sum():
            raise SamewiseError(f"The model has {int(is_style.sum())} style latent(s); give a shift for each.")
        eps = eps + torch.zeros_like(eps[0]).masked_scatter(is_style, eps.new_tensor(request.shift))
    return eps, noise


def _independent(network: Network, seed: int, numbers: np.ndarray) -> tuple[Tensor, Tensor]:
    """Each number has its own random stream."""
    lengths = [network.eps_randomness, network.noise_randomness]
    normal = np.stack([np.random.default_rng([seed, n]).standard_normal(sum(lengths), np.float32) for n in numbers])
    latents, noise = torch.from_numpy(normal).to(next(network.parameters()).device).split(lengths, 1)
    return network.eps(latents), noise

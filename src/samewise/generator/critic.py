"""Keeps the domain out of the encoder's codes, so that it has to come through the flow or the look."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from samewise.layers.equalised import Linear, perceptron, unit_moment
from samewise.training.optimiser import Adam, Losses

WIDTH, RATE = 128, 0.02


class Critic(nn.Module):
    def __init__(self, latent: int, domains: int, device: torch.device) -> None:
        super().__init__()
        self.guess = nn.Sequential(perceptron(latent, WIDTH, 2), Linear(WIDTH, domains)).to(device)
        self.optimiser = Adam(self.guess.parameters(), (0.5, 0.99))

    def learn(self, codes: Tensor, domains: Tensor) -> Losses:
        return self.optimiser.descend({"critic": F.nll_loss(self._guesses(codes.detach()), domains)}, RATE)

    def leak(self, codes: Tensor, domains: Tensor) -> Tensor:
        """Least where it gives every code the batch's own mix of `domains`."""
        return -self._guesses(codes).index_select(1, domains).mean()

    def _guesses(self, codes: Tensor) -> Tensor:
        # Rescaled, or the encoder would hide the domain by shrinking its codes.
        return self.guess(unit_moment(codes)).log_softmax(1)


def chance(domains: Tensor) -> Tensor:
    """The loss of a critic that knows only the batch's mix of domains."""
    return -(domains[:, None] == domains).float().mean(1).log().mean()

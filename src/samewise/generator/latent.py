"""The paper's equation 6, z = eps + m * f_u(eps), its inverse, and the two other masks that the paper tries."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

CLOSED_BELOW, REOPENED, SPARED_OPENING = 0.1, 0.2, 0.5
BISECTIONS = 48


class DomainLatent(nn.Module):
    """Moves the leading `candidates` components of eps by the domain's flow, where the mask is open."""

    def __init__(self, flow: nn.Module, candidates: int) -> None:
        super().__init__()
        self.flow = flow
        self.gates = nn.Parameter(torch.ones(candidates))

    @property
    def openings(self) -> Tensor:
        return self.gates

    @property
    def mask(self) -> Tensor:
        """m >= 0. Adam never lands on zero, so a small opening counts as exactly zero."""
        return F.threshold(self.openings, CLOSED_BELOW, 0.0)

    @property
    def kept(self) -> Tensor | float:
        """The share of eps that reaches z unchanged, which is the least slope of the map."""
        return 1.0

    def is_style(self, latents: int) -> Tensor:
        return F.pad(self.mask, (0, latents - len(self.gates))) > 0

    def penalty(self, spared: int = 0) -> Tensor:
        """The mean of |m|, in which the `spared` largest entries count as zero."""
        return self.openings.abs().sort(descending=True).values[spared:].sum() / len(self.gates)

    @torch.no_grad()
    def keep_open(self, spared: int) -> None:
        largest = self.gates.topk(spared)
        self.gates.scatter_(0, largest.indices, largest.values.clamp(min=SPARED_OPENING))

    @torch.no_grad()
    def reopen(self) -> None:
        """A closed entry gets no gradient, and a new domain may need it."""
        self.gates.clamp_(min=REOPENED)

    def forward(self, eps: Tensor, domains: Tensor) -> Tensor:
        candidates, rest = eps.tensor_split([len(self.gates)], 1)
        return torch.cat([self.kept * candidates + self.mask * self.flow(candidates, domains), rest], 1)

    @torch.no_grad()
    def inverse(self, z: Tensor, domains: Tensor) -> Tensor:
        """Return eps, by bisection. The map's least slope bounds how far eps can be from z."""
        reach = (self(z, domains) - z).abs()
        reach[:, : len(self.gates)] /= self.kept
        low, high = z - reach, z + reach
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            above = self(middle, domains) > z
            low, high = torch.where(above, low, middle), torch.where(above, middle, high)
        return (low + high) / 2


class FixedLatent(DomainLatent):
    """Appendix I: every candidate is style."""

    @property
    def openings(self) -> Tensor:
        return torch.ones_like(self.gates)


class SigmoidLatent(DomainLatent):
    """Appendix H: z = (1 - m) * eps + m * f_u(eps), with m a sigmoid."""

    @property
    def openings(self) -> Tensor:
        return self.gates.sigmoid()

    @torch.no_grad()
    def reopen(self) -> None:
        self.gates.clamp_(min=torch.tensor(REOPENED).logit().item())

    @property
    def kept(self) -> Tensor:
        return 1 - self.mask

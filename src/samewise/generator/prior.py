"""The distribution of content codes, shared by all domains: a mixture of Gaussians.

An autoencoder's codes gather in clusters, and a single Gaussian puts much of its mass between them, where images
are neither one thing nor another. The theorem only needs the density to be smooth, positive and shared.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

CODES_PER_DIMENSION = 8  # that a component needs, so that it cannot memorise single images
POSTERIOR_SHARE = 0.5  # of the encoder's own variance, added to each component's
ITERATIONS = 20


class MixturePrior(nn.Module):
    """Standard normal until it is fitted."""

    weights: Tensor
    means: Tensor
    factors: Tensor  # Cholesky factors of the covariances

    def __init__(self, components: int, dimensions: int) -> None:
        super().__init__()
        self.register_buffer("weights", torch.full((components,), 1 / components))
        self.register_buffer("means", torch.zeros(components, dimensions))
        self.register_buffer("factors", torch.eye(dimensions).repeat(components, 1, 1))

    def forward(self, normal: Tensor) -> Tensor:
        """Turn (batch, 1 + dimensions) standard normal numbers into codes. The first picks the component."""
        bounds = self.weights.cumsum(0)
        quantile = (1 + torch.erf(normal[:, 0] / 2**0.5)) / 2
        component = (bounds < quantile[:, None] * bounds[-1]).sum(1)
        return self.means[component] + (self.factors[component] * normal[:, None, 1:]).sum(2)

    @torch.no_grad()
    def fit(self, codes: Tensor, variances: Tensor, distinct: int) -> None:
        """Expectation maximisation on shuffled posterior means and variances, of `distinct` different images."""
        codes, variances = codes.cpu(), variances.cpu()
        count = min(max(distinct // (CODES_PER_DIMENSION * codes.shape[1]), 1), len(self.weights))
        membership = F.one_hot(torch.cdist(codes, codes[:count]).argmin(1), count).T.float()
        for _ in range(ITERATIONS):
            mass = membership.sum(1, keepdim=True) + 1e-6
            shares = membership / mass
            means = shares @ codes
            offsets = codes - means[:, None]
            spread = torch.diag_embed(POSTERIOR_SHARE * shares @ variances + 1e-4)
            factors = torch.linalg.cholesky_ex((shares[..., None] * offsets).mT @ offsets + spread).L
            distances = (offsets @ torch.linalg.inv_ex(factors).inverse.mT).square().sum(2)
            log_volumes = factors.diagonal(dim1=1, dim2=2).log().sum(1, keepdim=True)
            # Exact zeros, since products of the tiniest shares are subnormal, which is slow on a CPU.
            membership = F.threshold((mass.log() - log_volumes - distances / 2).softmax(0), 1e-6, 0.0)
        self.weights.zero_()[:count] = mass[:, 0] / mass.sum()
        self.means[:count], self.factors[:count] = means, factors

"""The first phase: the generator learns as the decoder of a variational autoencoder, which cannot collapse."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from lightning_fabric import Fabric
from torch import Tensor, nn

from samewise.data.images import ImageSet
from samewise.generator.config import WarmStartSettings
from samewise.generator.encoder import Encoder
from samewise.generator.network import Network
from samewise.layers.edges import edge_mismatch
from samewise.layers.modulated import ToImage
from samewise.layers.pixel_error import pixel_error
from samewise.training.optimiser import Adam, Losses, Scalar
from samewise.training.runner import Normal
from samewise.training.trainee import Step

Sparsity = Callable[[], Tensor]  # the mask's cost

NATS = 0.01  # the scale of the evidence bound beside the other terms
RAMP_STEPS = 30
DIVERGENCE_RAMP_STEPS = 200  # so that the code is of use before it has a price
FIRST_CONTRAST = 0.1
CODES_TO_FIT = 12_000
COARSE_SIDE = 16


@torch.no_grad()
def _start_at_mean_colour(network: Network, images: ImageSet) -> None:
    """Huge first errors would teach the network to ignore its code, which takes long to unlearn."""
    rng = np.random.default_rng(0)
    colour = np.mean([images.draw(images.draw_domains(8, 1, rng), rng).mean((0, 1, 2)) for _ in range(8)], 0)
    for layer in network.modules():
        if isinstance(layer, ToImage):
            layer.weight.mul_(FIRST_CONTRAST)
            layer.bias.copy_(torch.from_numpy(colour))


class WarmStart(nn.Module):
    domain_means: Tensor

    def __init__(self, settings: WarmStartSettings, network: Network, images: ImageSet, fabric: Fabric) -> None:
        super().__init__()
        self.settings, self.images, self.autocast = settings, images, fabric.autocast
        _start_at_mean_colour(network, images)
        self.encoder = Encoder(network.architecture, images.summary.format.channels).to(fabric.device)
        self.optimiser = Adam([*network.parameters(), *self.encoder.parameters()], betas=(0.9, 0.99))
        shape = len(images.summary.domains), network.architecture.latent
        self.register_buffer("domain_means", torch.zeros(shape, device=fabric.device))

    def step(self, network: Network, step: Step, progress: float, sparsity: Sparsity) -> Losses:
        settings, domain_count = self.settings, len(self.domain_means)
        real, domains = step.draw(self.images, settings.batch)
        # A quarter of the codes are also decoded in another domain, where their edges should stay in place.
        twins = settings.batch // 4
        others = (domains[:twins] + step.rng.integers(1, domain_count, twins)) % domain_count
        price = NATS * min((step.number + 1) / DIVERGENCE_RAMP_STEPS, 1)
        rate = settings.rate * min((step.number + 1) / RAMP_STEPS, 1) * min(2 * (1 - progress) + 0.1, 1)
        return step.run(self._learn, network, sparsity, step.normal, real, domains, others, price, rate)

    def _learn(
        self,
        network: Network,
        sparsity: Sparsity,
        normal: Normal,
        real: Tensor,
        domains: Tensor,
        others: Tensor,
        divergence_price: Scalar,
        rate: Scalar,
    ) -> Losses:
        settings, twins = self.settings, len(others)
        mean, log_deviation = self._posterior(real)
        eps = mean + log_deviation.exp() * normal(*mean.shape)
        styles = network.styles(torch.cat([eps, eps[:twins]]), torch.cat([domains, others]))
        noise = normal(settings.batch, network.noise_randomness)
        with self.autocast():
            images = network.render(styles, torch.cat([noise, noise[:twins]]))
        decoded, crossed = images.split([settings.batch, twins])
        divergence = (mean.square() + (2 * log_deviation).exp() - 1) / 2 - log_deviation
        losses = {
            "reconstruction": NATS * settings.reconstruction * pixel_error(decoded, real).square().mean(),
            "divergence": divergence_price * divergence.sum(1).mean(),
            "leak": NATS * settings.leak * self._leak(mean, domains),
            "warm_edges": settings.edges * edge_mismatch(crossed.clamp(-1, 1), decoded[:twins].clamp(-1, 1)).mean(),
            "sparsity": sparsity(),
        }
        return self.optimiser.descend(losses, rate)

    def _posterior(self, real: Tensor) -> tuple[Tensor, Tensor]:
        with self.autocast():
            return self.encoder(real)

    def _leak(self, codes: Tensor, domains: Tensor) -> Tensor:
        """Pulls the domains' mean codes together, so that the domain has to come through the flow.

        A batch is too small to estimate a mean, so one factor of the squared distance is a running one.
        """
        offsets = (self.domain_means - self.domain_means.mean(0))[domains]
        changes = (codes.detach() - self.domain_means[domains]).nan_to_num(0, 0, 0)
        images_per_domain = max(len(codes) / len(self.domain_means), 1)
        self.domain_means.index_add_(0, domains, changes, alpha=0.1 / images_per_domain)
        return (offsets * codes).sum(1).mean()

    @torch.no_grad()
    def fit_prior(self, network: Network, step: Step) -> None:
        """Fit the network's prior to the codes of real images, at a small share of what the phase has cost."""
        assert network.prior is not None
        batch = self.settings.batch
        batches = range(min(CODES_TO_FIT, step.images // 2) // batch + 1)
        drawn = (torch.from_numpy(step.draw(self.images, batch)[0]) for _ in batches)
        posteriors = [self._posterior(real.to(self.domain_means.device)) for real in drawn]
        mean, log_deviation = (
            torch.cat(parts)[:, network.architecture.candidates :] for parts in zip(*posteriors, strict=True)
        )
        distinct = min(len(mean), sum(domain.count for domain in self.images.summary.domains))
        network.prior.fit(mean, (2 * log_deviation).exp(), distinct)

    @torch.no_grad()
    def encode(self, real: Tensor, normal: Normal) -> Tensor:
        mean, log_deviation = self._posterior(real)
        return mean + log_deviation.exp() * normal(*mean.shape)

    def anchor(self, decoded: Tensor, real: Tensor) -> Tensor:
        """Keeps each code on its image's layout, so rare kinds are not dropped. Fine detail is left free."""
        coarse = F.avg_pool2d(pixel_error(decoded, real), max(min(real.shape[2:]) // COARSE_SIDE, 1))
        return self.settings.anchor * coarse.square().mean()

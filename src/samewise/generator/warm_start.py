"""The first phase: the generator learns as the decoder of a variational autoencoder, which cannot collapse."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from lightning_fabric import Fabric
from torch import Tensor, nn

from samewise import peers
from samewise.errors import SamewiseError
from samewise.generator.config import WarmStartSettings
from samewise.generator.critic import Critic, chance
from samewise.generator.examples import Examples, Lesson
from samewise.generator.look_search import search_looks
from samewise.generator.network import Network
from samewise.layers.modulated import ToImage
from samewise.layers.pixel_error import pixel_error
from samewise.training.optimiser import Adam, Losses, Scalar
from samewise.training.runner import Normal, as_input
from samewise.training.trainee import Step

Sparsity = Callable[[], Tensor]  # the mask's cost

NATS = 0.01  # the scale of the evidence bound beside the other terms
RAMP_STEPS = 30
DIVERGENCE_RAMP_STEPS = 200  # so that the code is of use before it has a price
FIRST_CONTRAST = 0.1
CODES_TO_FIT = 12_000
COARSE_SIDE = 16
YIELDING = 20  # for each nat that the critic gains on chance


@torch.no_grad()
def _start_at_mean_colour(network: Network, real: np.ndarray) -> None:
    """Huge first errors would teach the network to ignore its code, which takes long to unlearn."""
    for layer in network.modules():
        if isinstance(layer, ToImage):
            layer.weight.mul_(FIRST_CONTRAST)
            layer.bias.copy_(torch.from_numpy(real.mean((0, 1, 2))))


class WarmStart(nn.Module):
    def __init__(self, settings: WarmStartSettings, network: Network, examples: Examples, fabric: Fabric) -> None:
        super().__init__()
        if (settings.source or 0) >= len(examples.images.rows):
            raise SamewiseError(
                f"warm_start.source must be below the {len(examples.images.rows)} domains that there are."
            )
        self.settings, self.examples, self.autocast = settings, examples, fabric.autocast
        # The looks are held: squared error would fit them to a blurred canvas.
        self.optimiser = Adam(network.split_weights()[0], betas=(0.9, 0.99), muon=settings.muon)
        self.critic = Critic(network.architecture.latent, len(examples.images.rows), fabric.device)
        self.device = fabric.device

    def step(self, network: Network, step: Step, progress: float, sparsity: Sparsity) -> Losses:
        settings, domain_count = self.settings, len(self.examples.images.rows)
        lesson = self.examples.lesson(step, step.portion(settings.batch))
        # A quarter of the codes are also decoded in another domain, where their canvas should not change.
        twins = len(lesson.domains) // 4
        others = (lesson.domains[:twins] + step.rng.integers(1, domain_count, twins)) % domain_count
        price = NATS * (1.0 if settings.is_inherited else min((step.number + 1) / DIVERGENCE_RAMP_STEPS, 1))
        rate = settings.rate * min((step.number + 1) / RAMP_STEPS, 1) * min(2 * (1 - progress) + 0.1, 1)
        drawn = lesson, others, self.examples.to_draw_lines_of(step, twins)
        return step.run(self._learn, network, sparsity, step.normal, *drawn, price, rate)

    def begin(self, network: Network, rng: np.random.Generator) -> None:
        assert network.looks
        images = self.examples.images
        source = search_looks(network.looks, self.examples, self.settings.look_steps, rng, self.settings.source)
        self.examples.stand_ins[network.looks.lines.cpu()] = source
        if not self.settings.is_inherited:
            _start_at_mean_colour(network, images.draw(np.full(self.settings.batch, source), rng))
        peers.copy_leader(network, self.examples)

    def _learn(
        self,
        network: Network,
        sparsity: Sparsity,
        normal: Normal,
        lesson: Lesson[Tensor],
        others: Tensor,
        to_draw: tuple[Tensor, Tensor] | None,
        divergence_price: Scalar,
        rate: Scalar,
    ) -> Losses:
        settings, batch, twins = self.settings, len(lesson.domains), len(others)
        mean, log_deviation = self._posterior(network, lesson.inputs, lesson.input_domains)
        eps = mean + log_deviation.exp() * normal(*mean.shape)
        styles = network.styles(torch.cat([eps, eps[:twins]]), torch.cat([lesson.domains, others]))
        noise = normal(batch, network.noise_randomness)
        with self.autocast():
            images, canvases = network.paint(styles, torch.cat([noise, noise[:twins]]))
        error = pixel_error(images[:batch], lesson.targets)
        divergence = (mean.square() + (2 * log_deviation).exp() - 1) / 2 - log_deviation
        critic_losses = self.critic.learn(eps, lesson.domains)
        # While the code still shows the domain, the flow has work to do, and is not held back.
        hidden = (YIELDING * (critic_losses["critic"] - chance(lesson.domains))).exp().clamp(max=1)
        difference = (canvases[batch:] - canvases[:twins]).abs().mean()
        losses = {
            "reconstruction": NATS * settings.reconstruction * error.square().mean(),
            "divergence": divergence_price * divergence.sum(1).mean(),
            "leak": settings.leak * self.critic.leak(eps, lesson.domains),
            "warm_canvas": hidden * settings.canvas * difference,
            "sparsity": hidden * sparsity(),
        }
        if to_draw:
            losses["drawings"] = settings.drawings * self._drawing_error(network, *to_draw)
        return self.optimiser.descend(losses, rate) | critic_losses

    def _drawing_error(self, network: Network, real: Tensor, domains: Tensor) -> Tensor:
        """Teaches the encoder to give a line drawing the code of the image that it was drawn from."""
        assert network.looks
        with torch.no_grad():
            drawings, codes = network.looks(real, domains).clamp(-1, 1), self._posterior(network, real)[0]
        return F.mse_loss(self._posterior(network, drawings)[0], codes)

    def _posterior(self, network: Network, real: Tensor, domains: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Without `domains`, the images have no colours to undo."""
        assert network.encoder is not None and network.looks is not None
        real = real if domains is None else network.looks.undo(real, domains)
        with self.autocast():
            return network.encoder(real)

    @torch.no_grad()
    def fit_prior(self, network: Network, step: Step) -> None:
        """Fit the network's prior to the codes of real images, at a small share of what the phase has cost."""
        assert network.prior is not None
        batch = step.portion(self.settings.batch)
        least = CODES_TO_FIT // 2 if self.settings.is_inherited else 0  # its codes are good, however short the phase
        batches = range(min(CODES_TO_FIT, max(step.images // 2, least)) // batch + 1)
        drawn = ((as_input(part, self.device) for part in self.examples.lesson(step, batch)[2:]) for _ in batches)
        posteriors = [self._posterior(network, real, domains) for real, domains in drawn]
        mean, log_deviation = (
            torch.cat(parts)[:, network.architecture.candidates :] for parts in zip(*posteriors, strict=True)
        )
        distinct = min(len(mean), sum(domain.count for domain in self.examples.images.summary.domains))
        network.prior.fit(mean, (2 * log_deviation).exp(), distinct)
        peers.copy_leader(network.prior)

    @torch.no_grad()
    def encode(self, network: Network, lesson: Lesson[Tensor], normal: Normal) -> Tensor:
        mean, log_deviation = self._posterior(network, lesson.inputs, lesson.input_domains)
        return mean + log_deviation.exp() * normal(*mean.shape)

    def anchor(self, decoded: Tensor, real: Tensor) -> Tensor:
        """Keeps each code on its image's layout, so rare kinds are not dropped. Fine detail is left free."""
        coarse = F.avg_pool2d(pixel_error(decoded, real), max(min(real.shape[2:]) // COARSE_SIDE, 1))
        return self.settings.anchor * coarse.square().mean()

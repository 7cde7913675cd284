"""The adversarial phase: the paper's equation 9 with StyleGAN2-ADA's losses and lazy regularisers."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from lightning_fabric import Fabric
from torch import Tensor, nn

from samewise import peers
from samewise.generator.config import AdversarialSettings
from samewise.generator.discriminator import GROUP, Discriminator
from samewise.generator.examples import Examples, Lesson
from samewise.generator.network import Network
from samewise.generator.synthesis import Styles
from samewise.generator.warm_start import Sparsity, WarmStart
from samewise.layers.adaptive import AdaptiveAugment
from samewise.layers.augment import Transforms, augment
from samewise.training.optimiser import Adam, Losses, Scalar
from samewise.training.runner import Normal
from samewise.training.trainee import Step

R1_EVERY, PATH_LENGTH_EVERY = 16, 4
SURE_POWER = 6


def _paired(x: Tensor) -> Tensor:
    """Make every second group a copy of the one before it."""
    return x.unflatten(0, (-1, 2, GROUP))[:, 0].repeat(1, 2, 1).flatten(0, 1)


def _by_head(network: Network, values: Tensor) -> Tensor:
    """One value per image from one per head. TGAN's conditional head counts as much as its label does."""
    if values.shape[1] == 1:
        return values[:, 0]
    assert network.mapping.label
    return values[:, 0] + network.mapping.label.strength * values[:, 1]


class Adversarial(nn.Module):
    mean_path_length: Tensor

    def __init__(self, settings: AdversarialSettings, network: Network, examples: Examples, fabric: Fabric) -> None:
        super().__init__()
        self.settings, self.draw, self.autocast = settings, examples.draw, fabric.autocast
        domains, channels = len(examples.images.rows), examples.images.summary.format.channels
        self.discriminator = Discriminator(
            network.architecture, domains, channels, settings.label_depth, settings.detail_gain
        )
        self.augment = AdaptiveAugment(
            settings.augmentations, settings.augment_target, settings.augment_limit, settings.augment_ramp_images
        )
        self.register_buffer("mean_path_length", torch.zeros(()))
        self.to(fabric.device)
        # A lazy regulariser takes steps of its own, so the rate and the memory of each step shrink to match.
        self.discriminator_share = R1_EVERY / (R1_EVERY + 1)
        self.generator_share = PATH_LENGTH_EVERY / (PATH_LENGTH_EVERY + 1) if settings.path_length else 1
        self.discriminator_optimiser = Adam(
            self.discriminator.parameters(), (0.0, 0.99**self.discriminator_share), muon=settings.discriminator_muon
        )
        weights, looks = network.split_weights()
        slower = [(looks, settings.look_share)] if looks else []
        self.generator_optimiser = Adam(
            weights, (0.0, 0.99**self.generator_share), slower=slower, muon=settings.generator_muon
        )

    def step(self, network: Network, warm: WarmStart | None, step: Step, progress: float, sparsity: Sparsity) -> Losses:
        settings = self.settings
        decay = min((1 - progress) / settings.decay_share, 1) if settings.decay_share else 1
        ramp = min(progress / settings.ramp_share, 1) if settings.ramp_share else 1
        discriminator_rate = settings.discriminator_rate * self.discriminator_share * decay
        generator_rate = settings.generator_rate * self.generator_share * decay * ramp

        batch = step.portion(settings.batch)
        real, domains = self.draw(step, batch, GROUP if settings.same_domain_groups else 1)
        anchors = warm.examples.lesson(step, batch // 2) if warm else None
        layers = 2 * len(network.architecture.levels)
        crossovers = np.where(step.rng.random(3) < settings.style_mixing, step.rng.integers(1, layers, 3), layers)
        transforms = [self.augment.draw((count * len(real), *real.shape[1:]), step.rng) for count in (2, 1)]
        drawn = real, anchors, domains, crossovers[:2], transforms, (discriminator_rate, generator_rate)
        losses = step.run(self._play, network, warm, sparsity, step.normal, *drawn)
        if step.number % R1_EVERY == 0:
            drawn_anew = self.augment.draw(real.shape, step.rng)
            losses |= step.run(self._r1, network, real, domains, drawn_anew, discriminator_rate)
        if settings.path_length and step.number % PATH_LENGTH_EVERY == 0:
            half = domains[: batch // 2]
            losses |= step.run(self._path_length, network, step.normal, half, crossovers[2:], generator_rate)
        self.augment.adjust(step.seen(settings.batch))
        return losses

    def _play(
        self,
        network: Network,
        warm: WarmStart | None,
        sparsity: Sparsity,
        normal: Normal,
        real: Tensor,
        anchors: Lesson[Tensor] | None,
        domains: Tensor,
        crossovers: Tensor,
        transforms: list[Transforms],
        rates: tuple[Scalar, Scalar],
    ) -> Losses:
        """The discriminator's turn, then the generator's. The last three arguments have an entry for each."""
        with torch.set_grad_enabled(self.settings.reuse_fakes):
            fake, terms = self._generate(network, warm, anchors, domains, crossovers[0], normal)
        both = torch.cat([real, fake.detach()])
        scores, logits = self._score(both, domains.repeat(2), transforms[0])
        real_scores, fake_scores = scores.chunk(2)
        self.augment.observe(real_scores[:, 0])
        loss = _by_head(network, F.softplus(-real_scores)).mean() + _by_head(network, F.softplus(fake_scores)).mean()
        losses = self.discriminator_optimiser.descend(
            {"discriminator": loss, **self._recognition("real", logits[: len(real)], domains)}, rates[0]
        )

        if not self.settings.reuse_fakes:
            fake, terms = self._generate(network, warm, anchors, domains, crossovers[1], normal)
        scores, logits = self._score(fake, domains, transforms[1])
        loss = _by_head(network, F.softplus(-scores)).mean()
        terms |= self._recognition("fake", logits, domains)
        terms["sparsity"] = sparsity()
        if "canvas" in terms:  # these give way for as long as the fakes do not show their domains
            shown = (-SURE_POWER * F.cross_entropy(logits.detach(), domains)).exp()
            terms |= {name: shown * terms[name] for name in ("canvas", "sparsity")}
        return losses | self.generator_optimiser.descend({"generator": loss, **terms}, rates[1])

    def _recognition(self, side: str, logits: Tensor, domains: Tensor) -> Losses:
        """It is nil where a look shows the domain, and otherwise pushes the canvases apart until something does."""
        weight = self.settings.recognition
        return {f"{side}_domain": weight * F.cross_entropy(logits, domains)} if weight else {}

    def _score(self, images: Tensor, domains: Tensor, transforms: Transforms) -> tuple[Tensor, Tensor]:
        images = augment(images, transforms)
        with self.autocast():
            return self.discriminator(images, domains)

    def _styles(self, network: Network, eps: Tensor, domains: Tensor, crossover: Tensor, normal: Normal) -> Styles:
        if not self.settings.style_mixing:
            return network.styles(eps, domains)
        count = len(eps)
        both = network.styles(torch.cat([eps, network.eps(normal(count, network.eps_randomness))]), domains.repeat(2))
        return both.part(slice(count)).mixed(both.part(slice(count, None)), crossover)

    def _generate(
        self,
        network: Network,
        warm: WarmStart | None,
        anchors: Lesson[Tensor] | None,
        domains: Tensor,
        crossover: Tensor,
        normal: Normal,
    ) -> tuple[Tensor, Losses]:
        """Fakes of `domains`, and the generator's terms that need no discriminator."""
        settings, batch, terms = self.settings, len(domains), {}
        eps = network.eps(normal(batch, network.eps_randomness))
        noise = normal(batch, network.noise_randomness)
        if settings.canvas:  # neighbouring groups are in different domains, so sharing randomness makes them tuples
            eps, noise = _paired(eps), _paired(noise)
        if warm and anchors:  # they ride along in the same pass
            eps = torch.cat([eps, warm.encode(network, anchors, normal)])
            domains, noise = torch.cat([domains, anchors.domains]), torch.cat([noise, noise[::2]])
        styles = self._styles(network, eps, domains, crossover, normal)
        with self.autocast():
            images, canvases = network.paint(styles, noise)
        fake, decoded = images.tensor_split([batch])
        if settings.clip:
            fake = fake.clamp(-1, 1)
        if warm and anchors:
            terms["anchor"] = warm.anchor(decoded, anchors.targets)
        if settings.canvas:
            # The logarithm pulls hard on domains that nearly agree, and lets go of those that really differ.
            first, second = (half.flatten(0, 1) for half in canvases[:batch].unflatten(0, (-1, 2, GROUP)).unbind(1))
            differences = (first - second).abs().mean((1, 2, 3))
            terms["canvas"] = settings.canvas * (differences / 0.02).log1p().mean()
        return fake, terms

    def _r1(self, network: Network, real: Tensor, domains: Tensor, transforms: Transforms, rate: Scalar) -> Losses:
        """Penalises the discriminator's slope at real images. Like the path length, it runs in float32."""
        real = real.detach().requires_grad_()
        scores = _by_head(network, self.discriminator(augment(real, transforms), domains)[0])
        (slope,) = torch.autograd.grad(scores.sum(), real, create_graph=True)
        loss = R1_EVERY * self.settings.r1_gamma / 2 * slope.square().sum() / len(real)
        return self.discriminator_optimiser.descend({"r1": loss}, rate)

    def _path_length(
        self, network: Network, normal: Normal, domains: Tensor, crossover: Tensor, rate: Scalar
    ) -> Losses:
        """Asks that a step in style space changes the image by the same amount everywhere."""
        eps = network.eps(normal(len(domains), network.eps_randomness))
        styles = self._styles(network, eps, domains, crossover, normal)
        layers = torch.stack(styles.layers)
        images = network.paint(styles._replace(layers=list(layers)), normal(len(domains), network.noise_randomness))[0]
        direction = normal(*images.shape) / math.sqrt(images.shape[2] * images.shape[3])
        (slopes,) = torch.autograd.grad((images * direction).sum(), layers, create_graph=True)
        lengths = slopes.square().sum(2).mean(0).sqrt()
        mean = self.mean_path_length.lerp(peers.mean(lengths.detach().mean()), 0.01)
        self.mean_path_length.copy_(torch.where(mean.isfinite(), mean, self.mean_path_length))
        loss = PATH_LENGTH_EVERY * self.settings.path_length * (lengths - mean).square().mean()
        return self.generator_optimiser.descend({"path_length": loss}, rate)

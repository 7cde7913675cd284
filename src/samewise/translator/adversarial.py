"""StarGAN v2's objective (the paper's equation 35), with the tuple loss. Latent and reference steps take turns."""

import numpy as np
import torch
import torch.nn.functional as F
from lightning_fabric import Fabric
from numpy.typing import NDArray
from torch import Tensor, nn

from samewise.data.images import ImageSet
from samewise.layers.adaptive import AdaptiveAugment
from samewise.layers.edges import contrast_mismatch, edge_drift
from samewise.layers.pixel_error import pixel_error
from samewise.training.optimiser import Adam, Losses
from samewise.training.trainee import Step
from samewise.translator.config import AdversarialSettings
from samewise.translator.local_rule import LocalRule, imitation_errors
from samewise.translator.network import Network
from samewise.translator.reader import Reader
from samewise.translator.tuple_loss import TupleLoss


def _per_image(scores: list[Tensor]) -> Tensor:
    """Every level counts the same, however many patches it has."""
    return torch.stack([level.mean((1, 2)) for level in scores]).mean(0)


def _loss(scores: list[Tensor], *, real: bool) -> Tensor:
    return _per_image([F.softplus(-level if real else level) for level in scores]).mean()


class Adversarial(nn.Module):
    def __init__(
        self, settings: AdversarialSettings, network: Network, style: int, images: ImageSet, fabric: Fabric
    ) -> None:
        super().__init__()
        self.settings, self.images, self.autocast, summary = settings, images, fabric.autocast, images.summary
        self.discriminator = Reader(settings.discriminator, summary.size, summary.format.channels, len(images.rows), 1)
        self.augment = AdaptiveAugment(
            settings.augmentations, settings.augment_target, settings.augment_limit, settings.augment_ramp_images
        )
        self.to(fabric.device)
        decay = settings.weight_decay
        self.discriminator_optimiser = Adam(
            self.discriminator.parameters(),
            (settings.discriminator_momentum, 0.99),
            decay,
            muon=settings.discriminator_muon,
        )
        if settings.local:
            self.rule = LocalRule(summary.format.channels, len(images.rows), style).to(fabric.device)
            self.rule_optimiser = Adam(self.rule.parameters(), (0.9, 0.99))
        mapping = network.mapping.parameters(), settings.mapping_share
        others = *network.painter.parameters(), *network.encoder.parameters()
        self.optimiser = Adam(others, (0.0, 0.99), decay, slower=[mapping], muon=settings.muon)

    def step(self, network: Network, tuple_loss: TupleLoss | None, batch: int, step: Step, progress: float) -> Losses:
        settings, by_reference = self.settings, step.number % 2 == 1
        decay = min((1 - progress) / settings.decay_share, 1) if settings.decay_share else 1
        ramp = min(progress / settings.ramp_share, 1) if settings.ramp_share else 1
        fade = max(1 - progress / settings.tuples_share, 0) if settings.tuples_share else 1

        drawn = self.images.draw_domains(batch, 1, step.rng)
        real, wanted = step.draw_from(self.images, drawn), self._targets(drawn, step)
        sources, targets = step.upload(drawn), step.upload(wanted)
        with self.autocast():
            styles, other_styles = self._styles(network, wanted, by_reference, step)
            fake = self._paint(network, real, styles)
            with torch.no_grad():  # last in its block, or autocast may cache weights that have no gradient
                other = self._paint(network, real, other_styles)
        losses = self._discriminator_losses(real, sources, fake.detach(), targets, step)
        losses = self.discriminator_optimiser.descend(losses, settings.discriminator_rate * decay)

        terms = {"translator": _loss(self._score(fake, targets, step), real=True)}
        with self.autocast():
            found, own = network.style_of(torch.cat([fake, real]), torch.cat([targets, sources])).chunk(2)
            terms["style"] = settings.style * (found - styles).abs().mean()
            terms["diversity"] = -settings.diversity * (1 - progress) * (fake - other).abs().mean()
            if typical := round(settings.cycle_typical_share * batch):
                own = torch.cat([network.mapping.typical(sources[:typical]), own[typical:]])
            back = network.painter(fake if settings.cycle_outward else fake.detach(), own)
            terms["cycle"] = settings.cycle * (pixel_error(back, real) if settings.clip else back - real).abs().mean()
            if tuple_loss and fade:
                terms |= tuple_loss(network, step, fade * settings.tuples)
        if settings.contrast:
            terms["contrast"] = settings.contrast * contrast_mismatch(fake, real).mean()
        if settings.drift:
            terms["drift"] = settings.drift * edge_drift(fake, real).mean()
        if local := settings.local:
            with self.autocast():
                imitated = self.rule(real, sources, targets, styles.detach(), int(step.rng.integers(8)))
            error, distance = imitation_errors(imitated, fake)
            terms["local"] = float(np.interp(progress, local.ramp, (0, local.weight))) * distance
            losses |= self.rule_optimiser.descend({"rule": error}, local.rate * decay)
        # An encoder that learnt from its own codes could satisfy the style loss by making them constant.
        only = network.painter if by_reference else None
        return losses | self.optimiser.descend(terms, settings.rate * decay * ramp, only)

    def _targets(self, sources: NDArray[np.int64], step: Step) -> NDArray[np.int64]:
        odds = np.r_[self.settings.own_domain, np.ones(len(self.images.rows) - 1)]
        return (sources + step.rng.choice(len(odds), len(sources), p=odds / odds.sum())) % len(odds)

    def _styles(self, network: Network, domains: NDArray[np.int64], by_reference: bool, step: Step) -> list[Tensor]:
        """Two styles for each of `domains`."""
        twice = domains.repeat(2)
        if by_reference:
            with torch.no_grad():
                styles = network.style_of(step.draw_from(self.images, twice), step.upload(twice))
        else:
            latents = step.normal(len(twice), network.mapping.probes.shape[1])
            styles = network.mapping(latents, step.upload(twice))
        return [styles[::2], styles[1::2]]

    def _paint(self, network: Network, images: Tensor, styles: Tensor) -> Tensor:
        painted = network.painter(images, styles)
        return painted.clamp(-1, 1) if self.settings.clip else painted

    def _score(self, images: Tensor, domains: Tensor, step: Step) -> list[Tensor]:
        images = self.augment(images, step.rng)
        with self.autocast():
            return self.discriminator(images, domains)

    def _discriminator_losses(self, real: Tensor, sources: Tensor, fake: Tensor, targets: Tensor, step: Step) -> Losses:
        every = self.settings.r1_every
        real = real.detach().requires_grad_(step.number % every == 0)
        scores = self._score(real, sources, step)
        self.augment.observe(_per_image(scores))
        losses = {"discriminator": _loss(scores, real=True) + _loss(self._score(fake, targets, step), real=False)}
        if real.requires_grad:
            (slope,) = torch.autograd.grad(_per_image(scores).sum(), real, create_graph=True)
            losses["r1"] = every * self.settings.r1_gamma / 2 * slope.square().sum() / len(real)
        return losses

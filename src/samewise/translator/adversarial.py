"""StarGAN v2's objective (the paper's equation 35), with the tuple loss. Latent and reference steps take turns."""

from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from lightning_fabric import Fabric
from numpy.typing import NDArray
from torch import Tensor, nn

from samewise.data.images import ImageSet
from samewise.layers.adaptive import AdaptiveAugment
from samewise.layers.augment import Transforms, augment
from samewise.layers.edges import contrast_mismatch, edge_drift
from samewise.layers.pixel_error import pixel_error
from samewise.training.optimiser import Adam, Losses, Scalar
from samewise.training.runner import Normal
from samewise.training.trainee import Step
from samewise.translator.config import AdversarialSettings
from samewise.translator.local_rule import SYMMETRIES, LocalRule, imitation_errors
from samewise.translator.network import Network, Sketch
from samewise.translator.reader import Reader
from samewise.translator.tuple_loss import TupleLoss


class Drawn[Array](NamedTuple):
    """Of NumPy's arrays on the host, and of tensors on the device."""

    real: Array
    sources: Array
    targets: Array
    references: Array | None  # two for each target, in a reference step
    transforms: list[dict[str, Array]]  # of real and fake images for the discriminator, and fakes for the translator
    pairs: Array | None  # of domains, while the tuple loss lasts
    symmetry: Array


class Schedule(NamedTuple):
    """The rates and weights that change from step to step."""

    rate: Scalar
    discriminator_rate: Scalar
    rule_rate: Scalar
    diversity: Scalar
    tuples: Scalar
    local: Scalar
    has_r1: bool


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
        settings, local = self.settings, self.settings.local
        decay = min((1 - progress) / settings.decay_share, 1) if settings.decay_share else 1
        ramp = min(progress / settings.ramp_share, 1) if settings.ramp_share else 1
        fade = max(1 - progress / settings.tuples_share, 0) if settings.tuples_share else 1

        real, sources = step.draw(self.images, step.portion(batch))
        targets = self._targets(sources, step)
        drawn = Drawn(
            real,
            sources,
            targets,
            references=step.draw_from(self.images, targets.repeat(2)) if step.number % 2 else None,
            transforms=[self.augment.draw(real.shape, step.rng) for _ in range(3)],
            pairs=tuple_loss.draw_pairs(step) if tuple_loss and fade else None,
            symmetry=step.rng.choice(SYMMETRIES),
        )
        schedule = Schedule(
            rate=settings.rate * decay * ramp,
            discriminator_rate=settings.discriminator_rate * decay,
            rule_rate=local.rate * decay if local else 0,
            diversity=settings.diversity * (1 - progress),
            tuples=fade * settings.tuples,
            local=float(np.interp(progress, local.ramp, (0, local.weight))) if local else 0,
            has_r1=step.number % settings.r1_every == 0,
        )
        losses = step.run(self._play, network, tuple_loss, step.normal, drawn, schedule)
        self.augment.adjust(step.seen(batch))
        return losses

    def _targets(self, sources: NDArray[np.int64], step: Step) -> NDArray[np.int64]:
        odds = np.r_[self.settings.own_domain, np.ones(len(self.images.rows) - 1)]
        return (sources + step.rng.choice(len(odds), len(sources), p=odds / odds.sum())) % len(odds)

    def _play(
        self, network: Network, tuple_loss: TupleLoss | None, normal: Normal, drawn: Drawn[Tensor], now: Schedule
    ) -> Losses:
        settings, real, sources, targets = self.settings, drawn.real, drawn.sources, drawn.targets
        with self.autocast():
            styles, other_styles = self._styles(network, drawn, normal)
            sketch = network.painter.sketch(real)
            fake = self._paint(network, sketch, styles)
            with torch.no_grad():  # last in its block, or autocast may cache weights that have no gradient
                other = self._paint(network, sketch, other_styles)
        losses = self._discriminator_losses(drawn, fake.detach(), now.has_r1)
        losses = self.discriminator_optimiser.descend(losses, now.discriminator_rate)

        terms = {"translator": _loss(self._score(fake, targets, drawn.transforms[2]), real=True)}
        with self.autocast():
            found, own = network.style_of(torch.cat([fake, real]), torch.cat([targets, sources])).chunk(2)
            terms["style"] = settings.style * (found - styles).abs().mean()
            terms["diversity"] = -now.diversity * (fake - other).abs().mean()
            if typical := round(settings.cycle_typical_share * len(real)):
                own = torch.cat([network.mapping.typical(sources[:typical]), own[typical:]])
            back = network.painter(fake if settings.cycle_outward else fake.detach(), own)
            terms["cycle"] = settings.cycle * (pixel_error(back, real) if settings.clip else back - real).abs().mean()
            if tuple_loss and drawn.pairs is not None:
                terms |= tuple_loss(network, normal, drawn.pairs, now.tuples)
        if settings.contrast:
            terms["contrast"] = settings.contrast * contrast_mismatch(fake, real).mean()
        if settings.drift:
            terms["drift"] = settings.drift * edge_drift(fake, real).mean()
        if settings.local:
            with self.autocast():
                imitated = self.rule(real, sources, targets, styles.detach(), drawn.symmetry)
            error, distance = imitation_errors(imitated, fake)
            terms["local"] = now.local * distance
            losses |= self.rule_optimiser.descend({"rule": error}, now.rule_rate)
        # An encoder that learnt from its own codes could satisfy the style loss by making them constant.
        only = None if drawn.references is None else network.painter
        return losses | self.optimiser.descend(terms, now.rate, only)

    def _styles(self, network: Network, drawn: Drawn[Tensor], normal: Normal) -> list[Tensor]:
        """Two styles for each target."""
        twice = drawn.targets[:, None].expand(-1, 2).flatten()
        if drawn.references is None:
            styles = network.mapping(normal(len(twice), network.mapping.probes.shape[1]), twice)
        else:
            with torch.no_grad():
                styles = network.style_of(drawn.references, twice)
        return [styles[::2], styles[1::2]]

    def _paint(self, network: Network, sketch: Sketch, styles: Tensor) -> Tensor:
        painted = network.painter.paint(sketch, styles)
        return painted.clamp(-1, 1) if self.settings.clip else painted

    def _score(self, images: Tensor, domains: Tensor, transforms: Transforms, *, exact: bool = False) -> list[Tensor]:
        images = augment(images, transforms)
        with nullcontext() if exact else self.autocast():
            return self.discriminator(images, domains)

    def _discriminator_losses(self, drawn: Drawn[Tensor], fake: Tensor, has_r1: bool) -> Losses:
        real = drawn.real.detach().requires_grad_(has_r1)
        scores = self._score(real, drawn.sources, drawn.transforms[0], exact=has_r1)  # penalties are in float32
        self.augment.observe(_per_image(scores))
        fake_scores = self._score(fake, drawn.targets, drawn.transforms[1])
        losses = {"discriminator": _loss(scores, real=True) + _loss(fake_scores, real=False)}
        if has_r1:
            (slope,) = torch.autograd.grad(_per_image(scores).sum(), real, create_graph=True)
            losses["r1"] = self.settings.r1_every * self.settings.r1_gamma / 2 * slope.square().sum() / len(real)
        return losses

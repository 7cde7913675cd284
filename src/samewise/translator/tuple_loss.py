"""The paper's equation 10: one member of a generated tuple, translated, should give another."""

from collections.abc import Callable

import torch
from torch import Tensor

from samewise.layers.pixel_error import pixel_error
from samewise.training.optimiser import Losses
from samewise.training.trainee import Step
from samewise.translator.config import TupleSettings
from samewise.translator.network import Network

# From source and target domains to a pair of images for each, with one content.
Teacher = Callable[[Tensor, Tensor, Step], tuple[Tensor, Tensor]]


class TupleLoss:
    """Call it under autocast."""

    def __init__(self, settings: TupleSettings, teacher: Teacher, domains: int) -> None:
        self.settings, self.teacher, self.domains = settings, teacher, domains

    def __call__(self, network: Network, step: Step, weight: float = 1) -> Losses:
        settings = self.settings
        sources, targets = step.upload(step.rng.integers(self.domains, size=(2, settings.batch)))
        first, second = self.teacher(sources, targets, step)
        # A typical style says nothing of the target, so the content has to come from the source.
        shown = settings.batch - round(settings.typical_share * settings.batch)
        styles, losses = network.style_of(second[:shown], targets[:shown]), {}
        if settings.typical_share:
            typical = network.mapping.typical(targets)
            losses["tuple_pull"] = settings.pull * (styles - typical[:shown].detach()).square().mean()
            styles = torch.cat([styles, typical[shown:]])
        translated = network.painter(first, styles)
        losses["tuple"] = settings.pixels * pixel_error(translated, second).abs().mean()
        if settings.style:
            losses["tuple_style"] = settings.style * (network.style_of(translated, targets) - styles).abs().mean()
        return {name: weight * loss for name, loss in losses.items()}

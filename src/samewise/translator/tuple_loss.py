"""The paper's equation 10: one member of a generated tuple, translated, should give another."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from samewise.layers.pixel_error import pixel_error
from samewise.training.optimiser import Losses, Scalar
from samewise.training.runner import Normal
from samewise.training.trainee import Step
from samewise.translator.config import TupleSettings
from samewise.translator.network import Network

# From source and target domains to a pair of images for each, with one content.
Teacher = Callable[[Tensor, Tensor, Normal], tuple[Tensor, Tensor]]


class TupleLoss:
    """Call it under autocast."""

    def __init__(self, settings: TupleSettings, teacher: Teacher, domains: int) -> None:
        self.settings, self.teacher, self.domains = settings, teacher, domains

    def draw_pairs(self, step: Step) -> np.ndarray:
        """Source domains, and target domains."""
        return step.rng.integers(self.domains, size=(2, step.portion(self.settings.batch)))

    def __call__(self, network: Network, normal: Normal, pairs: Tensor, weight: Scalar = 1) -> Losses:
        settings, (sources, targets) = self.settings, pairs
        first, second = self.teacher(sources, targets, normal)
        # A typical style says nothing of the target, so the content has to come from the source.
        shown = len(targets) - round(settings.typical_share * len(targets))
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

"""The controller that sets how often augmentations apply (Karras et al., 2020, section 3)."""

from collections.abc import Collection, Sequence

import torch
from numpy.random import Generator
from torch import Tensor, nn

from samewise import peers
from samewise.layers.augment import Family, Floats, draw_transforms

STEPS_PER_ADJUSTMENT = 16  # each adjustment waits for the device


class AdaptiveAugment(nn.Module):
    """Raises the probability while the mean sign of the scores of real images is over `target`, else lowers it.

    It can cross from 0 to 1 in `ramp_images`, and stops at `limit`, past which augmentations leak into samples.
    """

    signs: Tensor

    def __init__(self, families: Collection[Family], target: float, limit: float, ramp_images: int) -> None:
        super().__init__()
        self.families, self.target, self.limit, self.ramp_images = families, target, limit, ramp_images
        self.probability, self.steps = 0.0, 0
        self.register_buffer("signs", torch.zeros(()))

    def draw(self, shape: Sequence[int], rng: Generator) -> dict[str, Floats]:
        return draw_transforms(shape, self.families, self.probability, rng)

    def observe(self, real_scores: Tensor) -> None:
        self.signs += real_scores.detach().float().nan_to_num().sign().mean()

    def adjust(self, batch: int) -> None:
        """Call it on the host, once for each `observe`. `batch` is what all processes saw."""
        self.steps += 1
        if self.steps == STEPS_PER_ADJUSTMENT:
            change = self.steps * batch / self.ramp_images
            overfitting = peers.mean(self.signs).item() / self.steps > self.target
            self.probability = min(max(self.probability + (change if overfitting else -change), 0.0), self.limit)
            self.signs.zero_()
            self.steps = 0

    def get_extra_state(self) -> Tensor:
        return torch.tensor([self.probability, self.steps], dtype=torch.float64)

    def set_extra_state(self, state: Tensor) -> None:
        self.probability, self.steps = float(state[0]), int(state[1])

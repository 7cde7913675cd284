"""d(c|z): reading the condition from maps at a flow's levels. Evaluation's probes are the same network."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from samewise.flow.config import Architecture
from samewise.flow.unet import Ascent, Descent, zeroed

POOLED_SIDE, LOGIT_GAIN = 4, 0.03


def pooled(x: Tensor) -> Tensor:
    return F.adaptive_avg_pool2d(x, POOLED_SIDE)


class Decoder(nn.Module):
    """`channels` are those of the inputs at each level. It gives a standardised image, or the labels' logits."""

    def __init__(self, config: Architecture, labels: int, channels: Sequence[int], widths: Sequence[int]) -> None:
        super().__init__()
        self.descent = Descent(channels, widths, config.periodic)
        self.by_domain = ("head",) if labels else ()
        self.ascent = None if labels else Ascent(widths, config.periodic)
        self.head = zeroed(
            nn.Conv2d(widths[-1], labels, POOLED_SIDE)
            if labels
            else nn.Conv2d(widths[0], 4 * config.condition_channels, 1)
        )

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        features = self.descent(inputs)
        if self.ascent is None:
            # Normalised, since logits that grow with the features give gradients that stall Adam for long after.
            x = pooled(features[-1]).float()
            return LOGIT_GAIN * self.head(F.layer_norm(x, x.shape[1:])).flatten(1).float()
        return F.pixel_shuffle(self.head(self.ascent(features)[0]), 2).float()


def surprise(reading: Tensor, conditions: Tensor) -> Tensor:
    """-log d(c|z) of each image, up to a constant. An image's density is a Gaussian of deviation 1."""
    if conditions.ndim == 1:
        return F.cross_entropy(reading, conditions, reduction="none")
    return (reading - conditions).square().sum((1, 2, 3)) / 2

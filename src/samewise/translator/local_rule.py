"""A preference for simple translations. Many maps fool a discriminator, and they differ in what it cannot see."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from samewise.layers.pixel_error import pixel_error
from samewise.translator.blocks import Stem, conv, initialise

WIDTH, DETAIL_GAIN = 32, 4
PLACES = np.arange(9).reshape(3, 3)
SYMMETRIES = np.stack([np.rot90(places, turns).ravel() for places in (PLACES, PLACES.T) for turns in range(4)])


class LocalRule(nn.Module):
    """Imitates the translator from each pixel's nearest neighbours, without knowing which way is up.

    What it can imitate is the part of a translation that is the same everywhere; drawing the translator towards it
    removes chance quirks, and leaves whatever the discriminator insists on.
    """

    def __init__(self, channels: int, domains: int, style: int) -> None:
        super().__init__()
        self.from_image = Stem(channels, WIDTH, DETAIL_GAIN)
        self.hidden, self.to_image = conv(WIDTH, WIDTH, 1), conv(WIDTH, channels, 1)
        self.domains, self.of_style = domains, nn.Linear(style, 2 * WIDTH)
        self.of_pair = nn.Parameter(torch.zeros(domains**2, 2 * WIDTH))
        initialise(self)
        with torch.no_grad():
            self.of_style.weight.mul_(0.1)
            self.to_image.weight.mul_(0.1)

    def forward(self, images: Tensor, sources: Tensor, targets: Tensor, styles: Tensor, symmetry: Tensor) -> Tensor:
        """The rule's translations, worked out under one of `SYMMETRIES`."""
        x = self.from_image(images.contiguous(memory_format=torch.channels_last), symmetry)
        codes = self.of_style(styles) + F.embedding(sources * self.domains + targets, self.of_pair)
        scale, shift = codes.to(x.dtype)[:, :, None, None].chunk(2, 1)
        return self.to_image(F.relu(self.hidden(torch.addcmul(shift, F.relu(x), 1 + scale)))).float()


def imitation_errors(imitated: Tensor, translated: Tensor) -> tuple[Tensor, Tensor]:
    """The distance between the two: as the rule's loss, and as the translator's."""
    rule = pixel_error(imitated, translated.detach()).abs().mean()
    return rule, (translated - imitated.detach().clamp(-1, 1)).abs().mean()

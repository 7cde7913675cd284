"""All that a trained translator needs: the image network F(x, s), and the two sources of styles."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from samewise.translator.blocks import Block, Stem, StyledBlock, activate, conv, initialise, instance_norm
from samewise.translator.config import Architecture
from samewise.translator.mapping import Mapping
from samewise.translator.reader import Reader


class Sketch(NamedTuple):
    """What all styles of an image share."""

    features: Tensor
    levels: list[tuple[torch.Size, Tensor | None]]  # from coarse to fine: the size, and features for a skip


class Painter(nn.Module):
    """Repaints an image of any domain and size in a style. Its output is not clipped."""

    def __init__(self, a: Architecture, channels: int) -> None:
        super().__init__()
        widths = [min(a.width * 2**level, a.max_width) for level in range(a.levels + 1)]
        steps = list(pairwise(widths + widths[-1:] * a.bottleneck))
        self.from_image = Stem(channels, widths[0], a.detail_gain)
        self.inward = nn.ModuleList(
            Block(*step, down=level < a.levels, normalised=a.normalised) for level, step in enumerate(steps)
        )
        self.outward = nn.ModuleList(
            StyledBlock(coarse, fine, a.style, normalised=a.normalised) for fine, coarse in reversed(steps)
        )
        self.last_norm, self.to_image = instance_norm(widths[0], wanted=a.normalised), conv(widths[0], channels, 1)
        self.skips = a.skips
        initialise(self)

    def forward(self, images: Tensor, styles: Tensor) -> Tensor:
        return self.paint(self.sketch(images), styles)

    def sketch(self, images: Tensor) -> Sketch:
        x, levels = self.from_image(images.contiguous(memory_format=torch.channels_last)), []
        for block in self.inward:
            size, (x, fine) = x.shape[2:], block(x, with_fine=self.skips)
            levels.append((size, fine))
        return Sketch(x, levels[::-1])

    def paint(self, sketch: Sketch, styles: Tensor) -> Tensor:
        x = sketch.features
        for block, level in zip(self.outward, sketch.levels, strict=True):
            x = block(x, styles, *level)
        return self.to_image(activate(self.last_norm(x))).float()


class Network(nn.Module):
    def __init__(self, architecture: Architecture, domains: int, channels: int) -> None:
        super().__init__()
        self.painter, self.mapping = Painter(architecture, channels), Mapping(architecture, domains)
        self.encoder = Reader(architecture.encoder, architecture.size, channels, domains, architecture.style)

    def style_of(self, images: Tensor, domains: Tensor) -> Tensor:
        """The style encoder E(x, u)."""
        return self.encoder(images, domains)[-1].mean(2)

    @torch.no_grad()
    def start_quietly(self) -> None:
        """Without normalisation, random scales multiply up through the blocks, so styles start with no effect."""
        for name, weight in self.painter.named_parameters():
            if "affine" in name or "to_image" in name:
                weight.mul_(0.1)

"""The network behind both the style encoder and the discriminator: shared blocks, then a head per domain."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from samewise.layers.resample import Size
from samewise.translator.blocks import Block, Stem, conv, initialise
from samewise.translator.config import ReaderShape


def _heads(width: int, field: Size, outputs: int) -> nn.Module:
    return nn.Sequential(nn.LeakyReLU(0.2), nn.Conv2d(width, width, field), nn.LeakyReLU(0.2), conv(width, outputs, 1))


class Reader(nn.Module):
    def __init__(self, shape: ReaderShape, size: Size, channels: int, domains: int, outputs: int) -> None:
        super().__init__()
        widths = [min(shape.width * 2**level, shape.max_width) for level in range(shape.levels + 1)]
        self.from_image, self.outputs = Stem(channels, widths[0], shape.detail_gain), outputs
        self.blocks = nn.ModuleList(Block(*step, down=True, late=shape.halves_late) for step in pairwise(widths))
        field = (1, 1) if shape.patches else (-(-size[0] // 2**shape.levels), -(-size[1] // 2**shape.levels))
        read = range(shape.first_read, shape.levels + 1)
        self.heads = nn.ModuleDict({str(level): _heads(widths[level], field, domains * outputs) for level in read})
        self.by_domain = [f"heads.{level}.3." for level in read]
        initialise(self)

    def forward(self, images: Tensor, domains: Tensor) -> list[Tensor]:
        """For each level that is read, (image, output, patch) from the head of each image's domain."""
        x, readings = self.from_image(images.contiguous(memory_format=torch.channels_last)), []
        for level, block in enumerate(self.blocks, 1):
            x = block(x)[0]
            if str(level) in self.heads:
                every = self.heads[str(level)](x).flatten(2).unflatten(1, (-1, self.outputs))
                readings.append(every.take_along_dim(domains.view(-1, 1, 1, 1), 1)[:, 0].float())
        return readings

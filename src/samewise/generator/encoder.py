"""The encoder, which the warm start trains and which finds real images in the model."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from samewise.generator.config import Architecture
from samewise.layers.edges import edge_image
from samewise.layers.equalised import Conv, Linear

EDGE_GAIN, OUTPUT_GAIN = 0.5, 0.3
FIRST_LOG_DEVIATION = -2  # a posterior that starts as wide as the prior tells the decoder nothing


class Encoder(nn.Module):
    """From images and their edges to the mean and log deviation of eps."""

    def __init__(self, architecture: Architecture, channels: int) -> None:
        super().__init__()
        widths = [channels + 1, *(width for _, width in reversed(architecture.levels[:-1]))]
        (height, width), features = architecture.levels[0]
        self.layers = nn.Sequential(
            *(Conv(inputs, outputs, 3, down=True) for inputs, outputs in pairwise(widths)),
            nn.Flatten(),
            Linear(features * height * width, 4 * features, activated=True),
            Linear(4 * features, 2 * architecture.latent),
        )
        self.layers[-1].get_parameter("bias").data[architecture.latent :] = FIRST_LOG_DEVIATION / OUTPUT_GAIN

    def forward(self, images: Tensor, sight: float | Tensor = 1) -> tuple[Tensor, Tensor]:
        """With a `sight` of 0 it sees the edges alone, in which a shape and its negative are one."""
        both = torch.cat([sight * images, EDGE_GAIN * edge_image(images)], 1).contiguous(
            memory_format=torch.channels_last
        )
        mean, log_deviation = (OUTPUT_GAIN * self.layers(both).float()).chunk(2, 1)
        return mean, log_deviation.clamp(max=4)

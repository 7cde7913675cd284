"""The encoder, which the warm start trains and which finds real images in the model."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from samewise.generator.config import Architecture
from samewise.layers.equalised import Conv, Linear

OUTPUT_GAIN = 0.3
FIRST_LOG_DEVIATION = -2  # a posterior that starts as wide as the prior tells the decoder nothing


class Encoder(nn.Module):
    """From images to the mean and log deviation of eps."""

    def __init__(self, architecture: Architecture, channels: int) -> None:
        super().__init__()
        widths = [channels, *(width for _, width in reversed(architecture.levels[:-1]))]
        (height, width), features = architecture.levels[0]
        self.layers = nn.Sequential(
            *(Conv(inputs, outputs, 3, down=True) for inputs, outputs in pairwise(widths)),
            nn.Flatten(),
            Linear(features * height * width, 4 * features, activated=True),
            Linear(4 * features, 2 * architecture.latent),
        )
        self.layers[-1].get_parameter("bias").data[architecture.latent :] = FIRST_LOG_DEVIATION / OUTPUT_GAIN

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.layers(images.contiguous(memory_format=torch.channels_last))
        mean, log_deviation = (OUTPUT_GAIN * outputs.float()).chunk(2, 1)
        return mean, log_deviation.clamp(max=4)

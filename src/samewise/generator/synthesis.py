"""StyleGAN2's synthesis network: styles and noise in, an image out."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from samewise.generator.config import Architecture
from samewise.layers.modulated import ModulatedConv, ToImage
from samewise.layers.resample import Size, crop, double


class Styles(NamedTuple):
    start: Tensor  # the coarsest feature map
    layers: list[Tensor]  # one per convolution and a last one; an image layer takes the one after its input's

    def mean(self) -> "Styles":
        return Styles(self.start.mean(0), [style.mean(0) for style in self.layers])

    def truncated(self, centre: "Styles", psi: float) -> "Styles":
        layers = [middle.lerp(style, psi) for middle, style in zip(centre.layers, self.layers, strict=True)]
        return Styles(centre.start.lerp(self.start, psi), layers)

    def mixed(self, other: "Styles", crossover: int) -> "Styles":
        return Styles(self.start, self.layers[:crossover] + other.layers[crossover:])


class Synthesis(nn.Module):
    """One convolution at the coarsest level and two at each finer one."""

    def __init__(self, architecture: Architecture, channels: int) -> None:
        super().__init__()
        style_width, noisy = architecture.style_width, architecture.noise
        self.convs, self.to_images = nn.ModuleList(), nn.ModuleDict()
        self.sizes: list[Size] = []  # of each convolution's output
        inputs = 0
        for size, width in architecture.levels:
            if inputs:
                self.convs.append(ModulatedConv(inputs, width, style_width, noisy=noisy, up_to=size))
                self.sizes.append(size)
            self.convs.append(ModulatedConv(width, width, style_width, noisy=noisy))
            self.sizes.append(size)
            if architecture.image_skips or size == architecture.size:
                self.to_images[str(len(self.convs) - 1)] = ToImage(width, channels, style_width)
            inputs = width

    def forward(self, styles: Styles, noise: list[Tensor]) -> Tensor:
        x, image = styles.start.contiguous(memory_format=torch.channels_last), None
        for number, conv in enumerate(self.convs):
            x = conv(x, styles.layers[number], noise[number] if noise else None)
            if str(number) in self.to_images:
                detail = self.to_images[str(number)](x, styles.layers[number + 1])
                image = detail if image is None else crop(double(image), self.sizes[number]) + detail
        assert image is not None
        return image

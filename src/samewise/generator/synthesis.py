"""StyleGAN2's synthesis network: styles and noise in, an image out."""

import copy
import math
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor, nn

from samewise.generator.config import Architecture
from samewise.layers.modulated import ModulatedConv, ToImage
from samewise.layers.resample import Size, crop, double


class Styles(NamedTuple):
    start: Tensor  # the coarsest feature map
    layers: list[Tensor]  # one per convolution and a last one; an image layer takes the one after its input's
    domains: Tensor

    def mean(self) -> Styles:
        return self._replace(start=self.start.mean(0), layers=[style.mean(0) for style in self.layers])

    def truncated(self, centre: Styles, psi: float) -> Styles:
        layers = [middle.lerp(style, psi) for middle, style in zip(centre.layers, self.layers, strict=True)]
        return self._replace(start=centre.start.lerp(self.start, psi), layers=layers)

    def part(self, rows: slice) -> Styles:
        return Styles(self.start[rows], [style[rows] for style in self.layers], self.domains[rows])

    def mixed(self, other: Styles, crossover: Tensor) -> Styles:
        """The layers from `crossover` on come from `other`."""
        both = enumerate(zip(self.layers, other.layers, strict=True))
        return self._replace(layers=[torch.where(number < crossover, *styles) for number, styles in both])


class PerDomain(nn.ModuleList):
    """CoGAN's unshared layer: a copy for each domain, all starting alike. Routing waits for the device."""

    def __init__(self, layer: nn.Module, domains: int) -> None:
        super().__init__(copy.deepcopy(layer) for _ in range(domains))

    def forward(self, domains: Tensor, *inputs: Tensor) -> Tensor:
        # Even a copy with no images runs, so that every process has a gradient for it.
        rows = [(domains == domain).nonzero()[:, 0] for domain in range(len(self))]
        outputs = [layer(*(part[own] for part in inputs)) for layer, own in zip(self, rows, strict=True)]
        return torch.cat(outputs)[torch.cat(rows).argsort()]


def _apply(layer: nn.Module, domains: Tensor, *inputs: Tensor) -> Tensor:
    return layer(domains, *inputs) if isinstance(layer, PerDomain) else layer(*inputs)


class Synthesis(nn.Module):
    """One convolution at the coarsest level and two at each finer one."""

    def __init__(self, architecture: Architecture, domains: int, channels: int) -> None:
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
        self.noise_ends = list(accumulate(map(math.prod, self.sizes), initial=0)) if noisy else []  # of its maps
        # How many of the first convolutions are the same in every domain: content styles them, and they draw nothing.
        self.shared = 0
        if architecture.content and not architecture.image_skips:
            self.shared = min(architecture.content.layers, len(self.convs) - 2)
        if architecture.method == "cogan":
            last = len(self.convs) - 1
            for number in last - 1, last:
                self.convs[number] = PerDomain(self.convs[number], domains)
            self.to_images[str(last)] = PerDomain(self.to_images[str(last)], domains)

    def sketch(self, styles: Styles, noise: Tensor) -> Tensor:
        """The features that all members of a tuple share."""
        x = styles.start.contiguous(memory_format=torch.channels_last)
        for number in range(self.shared):
            x = self._convolve(number, x, styles, noise)
        return x

    def forward(self, styles: Styles, noise: Tensor, sketch: Tensor | None = None) -> Tensor:
        x, image = self.sketch(styles, noise) if sketch is None else sketch, None
        for number in range(self.shared, len(self.convs)):
            x = self._convolve(number, x, styles, noise)
            if str(number) in self.to_images:
                detail = _apply(self.to_images[str(number)], styles.domains, x, styles.layers[number + 1])
                image = detail if image is None else crop(double(image), self.sizes[number]) + detail
        assert image is not None
        return image

    def _convolve(self, number: int, x: Tensor, styles: Styles, noise: Tensor) -> Tensor:
        inputs = [x, styles.layers[number]]
        if self.noise_ends:
            start, end = self.noise_ends[number : number + 2]
            inputs.append(noise[:, start:end].view(-1, 1, *self.sizes[number]))
        return _apply(self.convs[number], styles.domains, *inputs)

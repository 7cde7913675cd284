"""StyleGAN2's modulated convolutions (Karras et al., 2020, section 2.2).

Activations are scaled before and after one shared convolution. That equals a weight per sample, and avoids the
grouped convolution that is slow on a CPU.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from samewise.layers.equalised import ACTIVATION_GAIN, Linear, activate, conv_weight
from samewise.layers.resample import Size, conv_up, crop


class ModulatedConv(nn.Module):
    """Modulate, convolve 3x3, demodulate, add noise and bias, activate. With `up_to`, the size doubles."""

    def __init__(self, inputs: int, outputs: int, style_width: int, *, noisy: bool, up_to: Size | None = None) -> None:
        super().__init__()
        self.affine = Linear(style_width, inputs, bias=1)
        self.weight = conv_weight(inputs, outputs, 3)
        self.bias = nn.Parameter(torch.zeros(outputs, 1, 1))
        self.noise_strength = nn.Parameter(torch.zeros(())) if noisy else None
        self.up_to = up_to

    def forward(self, x: Tensor, style: Tensor, noise: Tensor | None = None) -> Tensor:
        scales = self.affine(style)
        variance = F.linear(scales.square(), self.weight.square().sum((2, 3)))
        demodulation = ACTIVATION_GAIN * (variance + 1e-8).rsqrt()
        x = x * scales[:, :, None, None]
        x = crop(conv_up(x, self.weight), self.up_to) if self.up_to else F.conv2d(x, self.weight, padding=1)
        x = torch.addcmul((ACTIVATION_GAIN * self.bias).to(x.dtype), x, demodulation.to(x.dtype)[:, :, None, None])
        if self.noise_strength is not None and noise is not None:
            x += (noise * (ACTIVATION_GAIN * self.noise_strength)).to(x.dtype)
        return activate(x)


class ToImage(nn.Module):
    """A modulated 1x1 convolution without demodulation, from features to float32 image channels."""

    def __init__(self, inputs: int, channels: int, style_width: int) -> None:
        super().__init__()
        self.affine = Linear(style_width, inputs, bias=1)
        self.weight = conv_weight(inputs, channels, 1)
        self.bias = nn.Parameter(torch.zeros(channels))

    def forward(self, x: Tensor, style: Tensor) -> Tensor:
        # With so few outputs, a matrix for each image is cheaper than scaling the features.
        matrices = self.affine(style)[:, :, None] * (self.weight.flatten(1).T / math.sqrt(x.shape[1]))
        pixels = torch.baddbmm(self.bias, x.flatten(2).mT, matrices)
        return pixels.unflatten(1, x.shape[2:]).permute(0, 3, 1, 2).float()

"""Layers with an equalised learning rate (Karras et al., 2018): unit-variance weights, scaled when used."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from samewise.layers.resample import conv_down

# A leaky ReLU commutes with scaling, so its gain goes into the weights instead of a pass over the activations.
ACTIVATION_GAIN = math.sqrt(2)


def activate(x: Tensor) -> Tensor:
    return F.leaky_relu_(x, 0.2)


def unit_moment(x: Tensor) -> Tensor:
    """Scale each vector to a mean square of one."""
    return x * (x.square().mean(-1, keepdim=True) + 1e-8).rsqrt()


def with_detail(kernels: Tensor, gain: float) -> Tensor:
    """Differences between neighbouring pixels are faint beside brightness, so first convolutions amplify them."""
    return kernels + (gain - 1) * (kernels - kernels.mean((2, 3), keepdim=True))


def conv_weight(inputs: int, outputs: int, kernel: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(outputs, inputs, kernel, kernel).contiguous(memory_format=torch.channels_last))


class Linear(nn.Module):
    """`rate` scales this layer's learning rate."""

    def __init__(self, inputs: int, outputs: int, *, activated: bool = False, bias: float = 0, rate: float = 1) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs) / rate)
        self.bias = nn.Parameter(torch.full((outputs,), bias / rate))
        self.activated = activated
        self.gain = rate * (ACTIVATION_GAIN if activated else 1)

    def forward(self, x: Tensor) -> Tensor:
        bias = self.bias if self.gain == 1 else self.bias * self.gain
        x = F.linear(x * (self.gain / math.sqrt(x.shape[1])), self.weight, bias)  # inputs are fewer than weights
        return activate(x) if self.activated else x


def perceptron(inputs: int, width: int, depth: int, rate: float = 1) -> nn.Sequential:
    return nn.Sequential(*(Linear(width if i else inputs, width, activated=True, rate=rate) for i in range(depth)))


class Conv(nn.Module):
    """A convolution that keeps the size or, with `down`, halves it. Only an activated one has a bias."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int, *, down: bool = False, activated: bool = True, gain: float = 1
    ) -> None:
        super().__init__()
        self.weight = conv_weight(inputs, outputs, kernel)
        self.bias = nn.Parameter(torch.zeros(outputs)) if activated else None
        self.down = down
        self.gain = gain * (ACTIVATION_GAIN if activated else 1)
        self.scale = self.gain / math.sqrt(inputs * kernel**2)

    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self.weight * self.scale, None if self.bias is None else self.bias * self.gain
        x = conv_down(x, weight, bias) if self.down else F.conv2d(x, weight, bias, padding=weight.shape[-1] // 2)
        return x if bias is None else activate(x)

"""StarGAN v2's pre-activation residual blocks (Choi et al., 2020, appendix E), for images of any size."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from samewise.layers.equalised import with_detail
from samewise.layers.resample import Size, crop

HALF_VARIANCE = math.sqrt(0.5)


def activate(x: Tensor) -> Tensor:
    return F.leaky_relu(x, 0.2)


def conv(inputs: int, outputs: int, kernel: int, *, bias: bool = True) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=bias)


def instance_norm(channels: int, *, wanted: bool, affine: bool = True) -> nn.Module:
    """As groups of one channel, which unlike `InstanceNorm2d` keeps channels last in memory."""
    return nn.GroupNorm(channels, channels, affine=affine) if wanted else nn.Identity()


def initialise(network: nn.Module) -> None:
    """He's initialisation, with weights laid out as the images are."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    network.to(memory_format=torch.channels_last)


def _shortcut(inputs: int, outputs: int) -> nn.Module:
    return nn.Identity() if inputs == outputs else conv(inputs, outputs, 1, bias=False)


class Stem(nn.Conv2d):
    """The first convolution."""

    def __init__(self, channels: int, outputs: int, detail_gain: float) -> None:
        super().__init__(channels, outputs, 3, padding=1)
        self.detail_gain = detail_gain

    def forward(self, images: Tensor, order: Tensor | None = None) -> Tensor:
        """`order` rearranges the kernel's nine places."""
        weight = with_detail(self.weight, self.detail_gain)
        if order is not None:
            weight = weight.flatten(2).index_select(2, order).view(weight.shape)
        return F.conv2d(images, weight, self.bias, padding=1)


class Block(nn.Module):
    """Keeps the size or, with `down`, halves it, rounding up: after the second activation if `late`, or before it."""

    def __init__(self, inputs: int, outputs: int, *, down: bool, normalised: bool = False, late: bool = False) -> None:
        super().__init__()
        self.late = late
        self.first_norm, self.second_norm = (instance_norm(inputs, wanted=normalised) for _ in range(2))
        self.first, self.second = conv(inputs, inputs, 3), conv(inputs, outputs, 3)
        self.shortcut = _shortcut(inputs, outputs)
        self.resize = nn.AvgPool2d(2, ceil_mode=True) if down else nn.Identity()

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The output, and the features from before any halving."""
        fine = self.first(activate(self.first_norm(x)))
        if self.late:
            inner = self.resize(activate(self.second_norm(fine)))
        else:
            inner = activate(self.second_norm(self.resize(fine)))
        return (self.second(inner) + self.shortcut(self.resize(x))) * HALF_VARIANCE, fine


class Restyle(nn.Module):
    """A style scales and shifts each channel. After normalisation, that is AdaIN (Huang and Belongie, 2017)."""

    def __init__(self, channels: int, style: int, *, normalised: bool) -> None:
        super().__init__()
        self.norm = instance_norm(channels, wanted=normalised, affine=False)
        self.affine = nn.Linear(style, 2 * channels)

    def forward(self, x: Tensor, style: Tensor) -> Tensor:
        scale, shift = self.affine(style)[:, :, None, None].chunk(2, 1)
        return torch.addcmul(shift, self.norm(x), 1 + scale)


class StyledBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, style: int, *, normalised: bool) -> None:
        super().__init__()
        self.first_style = Restyle(inputs, style, normalised=normalised)
        self.second_style = Restyle(outputs, style, normalised=normalised)
        self.first, self.second = conv(inputs, outputs, 3), conv(outputs, outputs, 3)
        self.shortcut = _shortcut(inputs, outputs)

    def forward(self, x: Tensor, style: Tensor, size: Size, skip: Tensor | None) -> Tensor:
        """`size` is the input's or its double. `skip` holds features of that size from the way in."""

        def resize(y: Tensor) -> Tensor:
            return y if y.shape[2:] == size else crop(F.interpolate(y, scale_factor=2), size)

        residual = activate(self.first_style(x, style))
        # With a skip to bring the detail, the first convolution can run at a quarter of the pixels.
        residual = self.first(resize(residual)) if skip is None else resize(self.first(residual)) + skip
        residual = self.second(activate(self.second_style(residual, style)))
        return (residual + resize(self.shortcut(x))) * HALF_VARIANCE

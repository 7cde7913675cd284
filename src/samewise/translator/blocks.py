"""StarGAN v2's pre-activation residual blocks (Choi et al., 2020, appendix E), for images of any size."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from samewise.layers.equalised import with_detail
from samewise.layers.resample import BOX, Size, blur, crop

HALF_VARIANCE = math.sqrt(0.5)


def activate(x: Tensor) -> Tensor:
    return F.leaky_relu(x, 0.2)


def conv(inputs: int, outputs: int, kernel: int, *, bias: bool = True) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=bias)


def rescaled(x: Tensor, scale: Tensor, shift: Tensor, *, normalised: bool) -> Tensor:
    """Torch's own instance and group norms are several times as slow with channels last in memory."""
    if normalised:
        share = 1 / (x.shape[2] * x.shape[3])  # the derivative of `mean` would come back with channels first
        x = x + -share * x.sum((2, 3), keepdim=True).to(x.dtype)
        scale = scale * (share * (x * x).sum((2, 3), keepdim=True) + 1e-5).rsqrt()
    return torch.addcmul(shift.to(x.dtype), x, scale.to(x.dtype))


class InstanceNorm(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(channels)), nn.Parameter(torch.zeros(channels))

    def forward(self, x: Tensor) -> Tensor:
        return rescaled(x, self.weight[:, None, None], self.bias[:, None, None], normalised=True)


def instance_norm(channels: int, *, wanted: bool) -> nn.Module:
    return InstanceNorm(channels) if wanted else nn.Identity()


def then_halved(layer: nn.Conv2d, x: Tensor) -> Tensor:
    """A 3x3 convolution, then means of 2x2 pixels. On even sides, the other order does it in a quarter of the work."""
    if x.shape[2] % 2 or x.shape[3] % 2:
        return F.avg_pool2d(layer(x), 2, ceil_mode=True)
    return F.conv2d(blur(x, padding=1, taps=BOX), layer.weight, layer.bias, stride=2)


def after_doubling(layer: nn.Conv2d, x: Tensor, size: Size) -> Tensor:
    """Likewise for `resized`, then a 3x3 convolution."""
    if size != (2 * x.shape[2], 2 * x.shape[3]):
        return layer(resized(x, size))
    spread = F.conv_transpose2d(x, 4 * layer.weight.flip(2, 3).transpose(0, 1), layer.bias, stride=2)
    return blur(spread, padding=0, taps=BOX)


def resized(x: Tensor, size: Size) -> Tensor:
    return x if x.shape[2:] == size else crop(F.interpolate(x, scale_factor=2), size)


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


def _joined(residual: Tensor, shortcut: Tensor) -> Tensor:
    return residual.add_(shortcut).mul_(HALF_VARIANCE)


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
        self.down, self.late = down, late
        self.first_norm, self.second_norm = (instance_norm(inputs, wanted=normalised) for _ in range(2))
        self.first, self.second = conv(inputs, inputs, 3), conv(inputs, outputs, 3)
        self.shortcut = _shortcut(inputs, outputs)
        self.resize = nn.AvgPool2d(2, ceil_mode=True) if down else nn.Identity()

    def forward(self, x: Tensor, *, with_fine: bool = False) -> tuple[Tensor, Tensor | None]:
        """The output and, if they are wanted, the features from before any halving."""
        inner, fine = activate(self.first_norm(x)), None
        if self.late:
            inner = self.resize(activate(self.second_norm(self.first(inner))))
        elif self.down and not with_fine:
            inner = activate(self.second_norm(then_halved(self.first, inner)))
        else:
            fine = self.first(inner)
            inner = activate(self.second_norm(self.resize(fine)))
        return _joined(self.second(inner), self.shortcut(self.resize(x))), fine if with_fine else None


class Restyle(nn.Module):
    """A style scales and shifts each channel. After normalisation, that is AdaIN (Huang and Belongie, 2017)."""

    def __init__(self, channels: int, style: int, *, normalised: bool) -> None:
        super().__init__()
        self.normalised = normalised
        self.affine = nn.Linear(style, 2 * channels)

    def forward(self, x: Tensor, style: Tensor) -> Tensor:
        scale, shift = self.affine(style)[:, :, None, None].chunk(2, 1)
        return rescaled(x, 1 + scale, shift, normalised=self.normalised)


class StyledBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, style: int, *, normalised: bool) -> None:
        super().__init__()
        self.first_style = Restyle(inputs, style, normalised=normalised)
        self.second_style = Restyle(outputs, style, normalised=normalised)
        self.first, self.second = conv(inputs, outputs, 3), conv(outputs, outputs, 3)
        self.shortcut = _shortcut(inputs, outputs)

    def forward(self, x: Tensor, style: Tensor, size: Size, skip: Tensor | None) -> Tensor:
        """`size` is the input's or its double. `skip` holds features of that size from the way in."""
        residual = activate(self.first_style(x, style))
        # With a skip to bring the detail, the first convolution can run at a quarter of the pixels.
        if skip is None:
            residual = after_doubling(self.first, residual, size)
        else:
            residual = resized(self.first(residual), size) + skip
        residual = self.second(activate(self.second_style(residual, style)))
        return _joined(residual, resized(self.shortcut(x), size))

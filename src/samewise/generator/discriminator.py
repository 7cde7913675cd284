"""StyleGAN2's residual discriminator, conditioned on the domain by projection (Miyato and Koyama, 2018)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from samewise.generator.config import Architecture
from samewise.layers.equalised import Conv, Linear, activate, perceptron, unit_moment, with_detail

GROUP = 4  # neighbours in the batch that minibatch deviation compares


class ResidualDown(nn.Module):
    def __init__(self, inputs: int, outputs: int, *, short: bool = False) -> None:
        super().__init__()
        self.same = nn.Identity() if short else Conv(inputs, inputs, 3)
        self.down = Conv(inputs, outputs, 3, down=True, gain=math.sqrt(0.5))
        self.skip = Conv(inputs, outputs, 1, down=True, activated=False, gain=math.sqrt(0.5))

    def forward(self, x: Tensor) -> Tensor:
        return self.skip(x).add_(self.down(self.same(x)))


class DetailStem(Conv):
    """From the image to features, in place of both a 1x1 convolution and the first block's 3x3."""

    def __init__(self, channels: int, outputs: int, detail_gain: float) -> None:
        super().__init__(channels, outputs, 3)
        self.detail_gain = detail_gain

    def forward(self, x: Tensor) -> Tensor:
        assert self.bias is not None
        return activate(
            F.conv2d(x, self.scale * with_detail(self.weight, self.detail_gain), self.gain * self.bias, padding=1)
        )


def with_group_deviation(x: Tensor) -> Tensor:
    """Append a channel that holds the variety of each image's group, which exposes a collapsed generator."""
    groups = x.float().unflatten(0, (-1, GROUP))
    variance = (groups - groups.mean(1, keepdim=True)).square().mean(1)
    deviation = (variance + 1e-8).sqrt().mean((1, 2, 3)).to(x.dtype)
    channel = deviation.view(-1, 1, 1, 1, 1).expand(-1, GROUP, 1, *x.shape[2:]).flatten(0, 1)
    return torch.cat([x, channel], 1).contiguous(memory_format=torch.channels_last)


class Discriminator(nn.Module):
    by_domain = "labels", "classifier"

    def __init__(
        self, architecture: Architecture, domains: int, channels: int, label_depth: int, detail_gain: float = 0
    ) -> None:
        super().__init__()
        widths = [width for _, width in reversed(architecture.levels)]
        (height, width), features = architecture.levels[0]
        self.trunk = nn.Sequential(
            DetailStem(channels, widths[0], detail_gain) if detail_gain else Conv(channels, widths[0], 1),
            ResidualDown(widths[0], widths[1], short=bool(detail_gain)),
            *map(ResidualDown, widths[1:], widths[2:], strict=False),
        )
        self.last_conv = Conv(features + 1, features, 3)
        self.head = nn.Sequential(
            Linear(features * height * width, features, activated=True), Linear(features, features)
        )
        self.labels = nn.Parameter(torch.randn(domains, features))
        self.label_mapping = perceptron(features, features, label_depth, rate=0.01)
        self.classifier = Linear(features, domains)
        self.unconditional = Linear(features, 1) if architecture.method == "tgan" else None

    def forward(self, images: Tensor, domains: Tensor) -> tuple[Tensor, Tensor]:
        """Scores of (image, head), and logits of each image's domain.

        TGAN has a head that ignores the domain, before the usual one.
        """
        x = self.trunk(images.contiguous(memory_format=torch.channels_last))
        x = self.head(self.last_conv(with_group_deviation(x)).flatten(1))
        labels = self.label_mapping(unit_moment(self.labels)).index_select(0, domains)
        scores = (x.float() * labels).sum(1, keepdim=True) / math.sqrt(x.shape[1])
        scores = torch.cat([self.unconditional(x).float(), scores], 1) if self.unconditional else scores
        return scores, self.classifier(x).float()

"""The two distances between single images, LPIPS and DIPD, from one pass through VGG-16."""

from collections.abc import Iterable
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from samewise.data.decode import Size
from samewise.evaluation.features import within
from samewise.layers.vgg import TAPS, Vgg16, imagenet_input
from samewise.layers.weights import Weights

LONGEST_INPUT = 256


class Perceived(NamedTuple):
    lpips: Tensor  # between images 0 and 1, 2 and 3, and so on
    layouts: Tensor  # each image's conv5 features, instance-normalised and flat


class Vgg:
    def __init__(self, weights: Weights, size: Size, device: str) -> None:
        self.input, self.device, self.network = within(size, LONGEST_INPUT), device, Vgg16(weights, device)
        # LPIPS's weight for each channel (Zhang et al., 2018), from its authors' package.
        heads = Weights(Path(str(distribution("lpips").locate_file("lpips/weights/v0.1/vgg.pth"))), "lpips").read()
        self.heads = [heads[f"lin{number}.model.1.weight"].to(device) for number in range(len(TAPS))]
        self.protocol: dict[str, Any] = {
            "network": "VGG-16",
            **weights.describe(),
            "input": list(self.input),
            "resizing": "bicubic",
        }

    def perceive(self, batches: Iterable[Tensor]) -> Perceived:
        """`batches` of even length, of (batch, 3, height, width) images between -1 and 1."""
        return Perceived(*map(torch.cat, zip(*map(self._perceive, batches), strict=True)))

    def _perceive(self, images: Tensor) -> Perceived:
        features, distances = self.network.features(imagenet_input(images.to(self.device), self.input, "bicubic")), []
        for x, head in zip(features, self.heads, strict=True):
            first, second = F.normalize(x[::2], eps=1e-10), F.normalize(x[1::2], eps=1e-10)
            distances.append(F.conv2d((first - second).square(), head).mean((1, 2, 3)))
        return Perceived(torch.stack(distances).sum(0).cpu(), F.instance_norm(features[-1]).flatten(1).half().cpu())


def dipd(layouts: list[Tensor], shift: int = 0) -> list[float]:
    """For each domain, the mean squared difference from the other members of a tuple (Liu et al., 2019).

    With a `shift`, the others come from another tuple.
    """
    total, others = torch.zeros(layouts[0].shape), len(layouts) - 1
    for own in layouts:
        total += own
    squares = [float(own.float().square().mean()) for own in layouts]
    products = [float((own * (total - own).roll(shift, 0)).mean()) for own in layouts]
    pairs = zip(squares, products, strict=True)
    return [max(square + (sum(squares) - square - 2 * product) / others, 0.0) for square, product in pairs]

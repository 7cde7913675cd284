"""VGG-16's features, and the input that networks trained on ImageNet expect."""

from functools import cache
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from samewise.layers.weights import Weights

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
TAPS = 3, 8, 15, 22, 29  # the last activation of each block


def imagenet_input(images: Tensor, size: tuple[int, ...], resizing: str) -> Tensor:
    """From -1 to 1, resized as Pillow would."""
    images = F.interpolate((images + 1) / 2, size, mode=resizing, antialias=True).clamp(0, 1)
    mean, deviation = _imagenet_moments(images.device)
    return ((images - mean) / deviation).contiguous(memory_format=torch.channels_last)


@cache
def _imagenet_moments(device: torch.device) -> Tensor:
    return torch.tensor([IMAGENET_MEAN, IMAGENET_DEVIATION], device=device).view(2, 3, 1, 1)


def find_vgg(local: Path | None) -> Weights:
    return Weights.find("timm/vgg16.tv_in1k", local, "--vgg-weights")


class Vgg16:
    def __init__(self, weights: Weights, device: str | torch.device, blocks: int = len(TAPS)) -> None:
        from torchvision.models.vgg import cfgs, make_layers  # which imports torch's compiler

        network = nn.ModuleDict({"features": make_layers(cfgs["D"])})
        weights.load_into(network, "VGG-16")
        network.requires_grad_(False).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.layers = list(network["features"].children())[: TAPS[blocks - 1] + 1]

    def features(self, x: Tensor) -> list[Tensor]:
        """The output of each block."""
        outputs = []
        for number, layer in enumerate(self.layers):
            x = layer(x)
            if number in TAPS:
                outputs.append(x)
        return outputs

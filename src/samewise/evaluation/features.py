"""The networks whose features the distances are measured in."""

import io
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from samewise.choices import FeatureName
from samewise.data.decode import Size
from samewise.layers.vgg import imagenet_input
from samewise.layers.weights import Weights

FID_URL = "https://github.com/toshas/torch-fidelity/releases/download/v0.2.0/weights-inception-2015-12-05-6726825d.pth"
FID_SHA256 = "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"
SMALLEST_INPUT = 64  # which leaves the last layer more than one position


@dataclass(frozen=True)
class Design:
    title: str
    origin: str
    side: int  # of its square input
    resizing: str
    keeps_size: bool = False  # then `side` is only a limit

    @property
    def architecture(self) -> str:
        return self.origin.removeprefix("timm/")


DESIGNS: dict[FeatureName, Design] = {
    "fast": Design("ResNet-18", "timm/resnet18.a1_in1k", 224, "bicubic", keeps_size=True),
    "fid": Design("Inception 2015-12-05", FID_URL, 299, "bilinear as in TensorFlow 1"),
    "inception": Design("torchvision's Inception v3", "timm/inception_v3.tv_in1k", 299, "bilinear"),
    "dinov2": Design("DINOv2 ViT-S/14", "timm/vit_small_patch14_dinov2.lvd142m", 224, "bicubic"),
}


def within(size: Size, longest: int) -> Size:
    """The images' own size and shape, as far as a convolutional network can take them."""
    scale = min(max(SMALLEST_INPUT / min(size), 1), longest / max(size))
    height, width = (max(round(side * scale), SMALLEST_INPUT) for side in size)
    return height, width


class FeatureNetwork:
    """From (batch, 3, height, width) images between -1 and 1 to (batch, dimension) features."""

    def __init__(self, name: FeatureName, weights: Weights, size: Size, device: str) -> None:
        self.name, self.device, design = name, device, DESIGNS[name]
        self.input = within(size, design.side) if design.keeps_size else (design.side, design.side)
        self.is_standard = name == "fid" and weights.sha256 == FID_SHA256
        self.network = _fid_inception(weights) if name == "fid" else _from_timm(design, weights)
        self.network.eval().requires_grad_(False).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.protocol: dict[str, Any] = {
            "name": name,
            "network": design.title,
            **weights.describe(),
            "input": list(self.input),
            "resizing": design.resizing,
            "standard_fid": self.is_standard,
        }

    def __call__(self, images: Tensor) -> Tensor:
        images = images.to(self.device)
        if self.name == "fid":  # it resizes for itself
            return self.network(((images + 1) * 127.5).round().to(torch.uint8))[0].cpu()
        return self.network(imagenet_input(images, self.input, DESIGNS[self.name].resizing)).cpu()


def _from_timm(design: Design, weights: Weights) -> nn.Module:
    import timm  # slow to import, like torch-fidelity, and only one is needed

    # DINOv2's positions are stored for 518 pixels, and interpolated to the input.
    extra: dict[str, Any] = {"dynamic_img_size": True} if design.architecture.startswith("vit") else {}
    network = timm.create_model(design.architecture, num_classes=0, **extra)
    weights.load_into(network, design.title)
    return network


def _fid_inception(weights: Weights) -> nn.Module:
    from torch_fidelity import FeatureExtractorInceptionV3

    # torch-fidelity would unpickle the file, which can run code. It gets the tensors alone.
    torch.save(weights.read(), tensors := io.BytesIO())
    tensors.seek(0)
    try:
        return FeatureExtractorInceptionV3("fid", ["2048"], feature_extractor_weights_path=tensors)
    except RuntimeError:
        raise weights.misfit(DESIGNS["fid"].title) from None

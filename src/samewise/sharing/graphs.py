"""Each kind of model as one function of tensors, with images in the data's own units."""

import copy
from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

from samewise.data.pixel_format import PixelFormat
from samewise.errors import SamewiseError
from samewise.flow.invertible import Inversion
from samewise.flow.model import Flow
from samewise.generator.model import Generator
from samewise.translator.model import Translator


def _normalised(images: Tensor, own: PixelFormat) -> Tensor:
    return (images - own.low) / own.half_range - 1


def _restored(images: Tensor, own: PixelFormat) -> Tensor:
    return (images.clamp(-1, 1) + 1) * ((own.high - own.low) / 2) + own.low


class Graph[Model: (Generator, Translator, Flow)](nn.Module, ABC):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model: Model = model
        self.network: Any = copy.deepcopy(model.network).cpu()
        self.pixels: PixelFormat = model.description.pixels

    @abstractmethod
    def example(self, batch: int, rng: torch.Generator) -> dict[str, Tensor]:
        """Random inputs, under the names and in the order that `forward` has."""

    def domains(self, batch: int) -> Tensor:
        return torch.arange(batch) % len(self.model.domains)

    def images(self, batch: int, own: PixelFormat, rng: torch.Generator) -> Tensor:
        return _restored(torch.randn(batch, own.channels, *self.model.size, generator=rng) / 4, own)


class GeneratorGraph(Graph[Generator]):
    def __init__(self, model: Generator) -> None:
        if model.description.config.method == "cogan":
            raise SamewiseError("CoGAN routes each image through its own layers, and cannot be exported to ONNX.")
        super().__init__(model)

    def example(self, batch: int, rng: torch.Generator) -> dict[str, Tensor]:
        length = self.network.eps_randomness + self.network.noise_randomness
        return {"noise": torch.randn(batch, length, generator=rng), "domain": self.domains(batch)}

    def forward(self, noise: Tensor, domain: Tensor) -> Tensor:
        network, latents = self.network, self.network.eps_randomness
        styles = network.styles(network.eps(noise[:, :latents]), domain)
        return _restored(network.render(styles, noise[:, latents:]), self.pixels)


class TranslatorGraph(Graph[Translator]):
    def __init__(self, model: Translator) -> None:
        model.styles(model.domains[0])  # which refuses a translator that has learnt nothing
        super().__init__(model)

    def example(self, batch: int, rng: torch.Generator) -> dict[str, Tensor]:
        return {
            "image": self.images(batch, self.pixels, rng),
            "domain": self.domains(batch),
            "noise": torch.randn(batch, self.model.description.config.latent, generator=rng),
            "variety": torch.rand(batch, generator=rng),
        }

    def forward(self, image: Tensor, domain: Tensor, noise: Tensor, variety: Tensor) -> Tensor:
        mapping = self.network.mapping
        styles = mapping.typical(domain).lerp(mapping(noise, domain), variety[:, None])
        return _restored(self.network.painter(_normalised(image, self.pixels), styles), self.pixels)


class FlowGraph(Graph[Flow]):
    def __init__(self, model: Flow) -> None:
        super().__init__(model)
        self.condition = model.description.condition
        inversions = [module for module in self.network.modules() if isinstance(module, Inversion)]
        hooks = [own.register_forward_hook(lambda module, _, x: setattr(module, "fixed", x)) for own in inversions]
        self(**self.example(1, torch.Generator()))
        for hook in hooks:
            hook.remove()

    def example(self, batch: int, rng: torch.Generator) -> dict[str, Tensor]:
        return {
            "condition": self.images(batch, self.condition, rng) if self.condition else self.domains(batch),
            "noise": torch.randn(batch, self.model.network.noise_size, generator=rng),
        }

    def forward(self, condition: Tensor, noise: Tensor) -> Tensor:
        prior = self.network.prepare(_normalised(condition, self.condition) if self.condition else condition)
        return _restored(self.network.draw(prior, noise), self.pixels)


def graph_of(model: Generator | Translator | Flow) -> GeneratorGraph | TranslatorGraph | FlowGraph:
    if isinstance(model, Generator):
        return GeneratorGraph(model)
    return TranslatorGraph(model) if isinstance(model, Translator) else FlowGraph(model)

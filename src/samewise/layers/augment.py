"""Adaptive discriminator augmentation (Karras et al., 2020, appendix B): pixel blits, geometry and colour."""

import math
from collections.abc import Collection, Sequence
from typing import Literal

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from samewise.layers.warp import move_pixels, warp_smoothly

Family = Literal["blit", "geometry", "colour"]
Floats = NDArray[np.float64]
Transforms = dict[str, Tensor]

LUMA = np.array([1, 1, 1, 0]) / math.sqrt(3)
ONTO_LUMA = np.outer(LUMA, LUMA)
AROUND_LUMA = np.pad(np.cross(np.eye(3), LUMA[:3]), (0, 1))


def draw_transforms(shape: Sequence[int], families: Collection[Family], p: float, rng: Generator) -> dict[str, Floats]:
    """A matrix for each family and each of a batch of `shape`. Each transform takes part with probability `p`."""
    count, _, height, width = shape
    draws = {"blit": _blits, "geometry": _geometry, "colour": _colours}
    return {family: draw(count, height, width, p, rng) for family, draw in draws.items() if p and family in families}


def augment(images: Tensor, transforms: Transforms) -> Tensor:
    """Of float32 images. One that drew no transform stays exactly as it is."""
    for family, matrices in transforms.items():
        transform = {"blit": move_pixels, "geometry": warp_smoothly, "colour": _recolour}[family]
        changed = (matrices != torch.eye(matrices.shape[1], device=matrices.device)).flatten(1).any(1)
        if not images.is_cpu:  # finding those that change would wait for the device
            images = torch.where(changed.view(-1, 1, 1, 1), transform(images, matrices), images)
        elif len(index := changed.nonzero()[:, 0]):
            images = images.index_copy(0, index, transform(images.index_select(0, index), matrices[index]))
    return images


def _compose(rng: Generator, *steps: tuple[float, Floats]) -> Floats:
    """Multiply batches of matrices, each of which takes part with its probability."""
    product = identity = np.eye(steps[0][1].shape[1])
    for probability, matrices in steps:
        product = np.where(rng.random((len(matrices), 1, 1)) < probability, matrices, identity) @ product
    return product


def _scaling(*factors: Floats) -> Floats:
    return np.stack([*factors, np.ones_like(factors[0])], 1)[:, None] * np.eye(len(factors) + 1)


def _shift(offsets: Floats) -> Floats:
    matrices = np.tile(np.eye(offsets.shape[1] + 1), (len(offsets), 1, 1))
    matrices[:, :-1, -1] = offsets
    return matrices


def _rotation(angles: Floats) -> Floats:
    matrices = _scaling(np.cos(angles), np.cos(angles))
    matrices[:, 0, 1], matrices[:, 1, 0] = -np.sin(angles), np.sin(angles)
    return matrices


def _blits(count: int, height: int, width: int, p: float, rng: Generator) -> Floats:
    turns = 4 if height == width else 2  # a quarter turn does not fit a rectangle
    return _compose(
        rng,
        (p, _scaling(rng.choice([-1.0, 1.0], count), np.ones(count))),
        (p, _rotation(rng.integers(turns, size=count) * 2 * math.pi / turns).round()),
        (p, _shift((rng.uniform(-0.125, 0.125, (count, 2)) * (width, height)).round())),
    )


def _geometry(count: int, height: int, width: int, p: float, rng: Generator) -> Floats:
    zoom, stretch = 2 ** rng.normal(0, 0.2, (2, count))
    either_rotation = 1 - math.sqrt(1 - p)
    return _compose(
        rng,
        (p, _scaling(zoom, zoom)),
        (either_rotation, _rotation(rng.uniform(-math.pi, math.pi, count))),
        (p, _scaling(stretch, 1 / stretch)),
        (either_rotation, _rotation(rng.uniform(-math.pi, math.pi, count))),
        (p, _shift(rng.normal(0, 0.125, (count, 2)) * (width, height))),
    )


def _colours(count: int, _height: int, _width: int, p: float, rng: Generator) -> Floats:
    contrast = 2 ** rng.normal(0, 0.5, count)
    hue = rng.uniform(-math.pi, math.pi, (count, 1, 1))
    saturation = 2 ** rng.normal(0, 1, (count, 1, 1))
    chroma = np.diag([1.0, 1, 1, 0]) - ONTO_LUMA
    return _compose(
        rng,
        (p, _shift(rng.normal(0, 0.2, (count, 1)).repeat(3, 1))),
        (p, _scaling(contrast, contrast, contrast)),
        (p, np.eye(4) - 2 * ONTO_LUMA * rng.integers(2, size=(count, 1, 1))),
        (p, np.eye(4) + (np.cos(hue) - 1) * chroma + np.sin(hue) * AROUND_LUMA),
        (p, np.eye(4) + (saturation - 1) * chroma),
    )


def _recolour(images: Tensor, matrices: Tensor) -> Tensor:
    mixing, offset = matrices[:, :3, :3], matrices[:, :3, 3:]
    if images.shape[1] == 1:
        mixing, offset = mixing.sum(2, keepdim=True).mean(1, keepdim=True), offset.mean(1, keepdim=True)
    return torch.baddbmm(offset, mixing, images.flatten(2)).view(images.shape)

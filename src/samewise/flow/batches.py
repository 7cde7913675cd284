"""Pairs as the networks take them: between -1 and 1, dequantised, and moved by the data's symmetries."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from samewise.data.pairs import Pairs, Rows
from samewise.data.pixel_format import WHITE, PixelFormat
from samewise.errors import SamewiseError
from samewise.training.options import Symmetry

FLOAT_LEVELS = 2**16  # floats get the noise of 16 bits, since a flat region would otherwise have no finite density


def with_both_signs(pixels: PixelFormat, side: str) -> PixelFormat:
    """A range whose middle is the value that a change of sign leaves alone."""
    middle = 0 if pixels.dtype == "float32" else WHITE[pixels.dtype] / 2
    if not pixels.low < middle < pixels.high:
        raise SamewiseError(
            f"The sign symmetry mirrors values about {middle:g}, but the {side}s are {pixels}; "
            "centre them there, or leave that symmetry out."
        )
    reach = max(pixels.high - middle, middle - pixels.low)
    return replace(pixels, low=middle - reach, high=middle + reach)


def transformed(image: NDArray[np.float32], symmetry: Symmetry, rng: np.random.Generator) -> NDArray[np.float32]:
    """A random one of the symmetries of a (height, width, channel) array."""
    (height, width), (down, across, turn, sign) = image.shape[:2], rng.random(4) < 0.5
    if "periodic" in symmetry:
        image = np.roll(image, tuple(rng.integers((height, width))), (0, 1))
    if "square" in symmetry:
        image = image[:: -1 if down else 1, :: -1 if across else 1]
        image = image.swapaxes(0, 1) if turn and height == width else image
    return -image if sign and "sign" in symmetry else image


class Batches:
    def __init__(self, pairs: Pairs, target: PixelFormat, condition: PixelFormat | None, device: torch.device) -> None:
        self.pairs, self.target, self.condition, self.device = pairs, target, condition, device

    def read(self, rows: Rows, rng: np.random.Generator, symmetry: Symmetry = ()) -> tuple[Tensor, Tensor]:
        conditions, targets = (torch.from_numpy(side).to(self.device) for side in self.arrays(rows, rng, symmetry))
        return conditions, targets

    def arrays(self, rows: Rows, rng: np.random.Generator, symmetry: Symmetry) -> tuple[np.ndarray, np.ndarray]:
        """Conditions and targets."""
        images, channels = self.target.normalise(self.pairs.targets.pixels[rows[:, 1]]), self.target.channels
        level = 2 / FLOAT_LEVELS if self.target.dtype == "float32" else 1 / self.target.half_range
        images += (rng.random(images.shape, np.float32) - 0.5) * level
        if self.condition and self.pairs.conditions:
            images = np.concatenate([images, self.condition.normalise(self.pairs.conditions.pixels[rows[:, 0]])], 3)
        if symmetry:
            images = np.stack([transformed(image, symmetry, rng) for image in images])
        both = np.ascontiguousarray(images.transpose(0, 3, 1, 2))
        return both[:, channels:] if self.condition else rows[:, 0].copy(), both[:, :channels]

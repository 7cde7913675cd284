"""Pairs as the networks take them: between -1 and 1, dequantised, and moved by the data's symmetries."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from samewise.data.pairs import Pairs, Rows
from samewise.data.pixel_format import PixelFormat
from samewise.flow.scaling import FieldFormat
from samewise.training.options import Symmetry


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
    def __init__(self, pairs: Pairs, target: FieldFormat, condition: PixelFormat | None, device: torch.device) -> None:
        self.pairs, self.target, self.condition, self.device = pairs, target, condition, device
        self.steps = target.steps(pairs.targets)

    def read(self, rows: Rows, rng: np.random.Generator, symmetry: Symmetry = ()) -> tuple[Tensor, Tensor]:
        conditions, targets = (torch.from_numpy(side).to(self.device) for side in self.arrays(rows, rng, symmetry))
        return conditions, targets

    def arrays(self, rows: Rows, rng: np.random.Generator, symmetry: Symmetry) -> tuple[np.ndarray, np.ndarray]:
        """Conditions and targets."""
        images, channels = self.target.normalise(self.pairs.targets.take(rows[:, 1])), self.target.channels
        images += (rng.random(images.shape, np.float32) - 0.5) * self.steps
        if self.condition and self.pairs.conditions:
            images = np.concatenate([images, self.condition.normalise(self.pairs.conditions.take(rows[:, 0]))], 3)
        if symmetry:
            images = np.stack([transformed(image, symmetry, rng) for image in images])
        both = np.ascontiguousarray(images.transpose(0, 3, 1, 2))
        return both[:, channels:] if self.condition else rows[:, 0].copy(), both[:, :channels]

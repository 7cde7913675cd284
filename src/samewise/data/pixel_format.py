"""How a set's pixels are stored, and their map to the networks' range of -1 to 1."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import FiniteFloat
from pydantic.dataclasses import dataclass

WHITE = {"uint8": 255, "uint16": 65535, "float32": 1}


@dataclass(frozen=True)
class PixelFormat:
    channels: Literal[1, 3]
    dtype: Literal["uint8", "uint16", "float32"]
    low: FiniteFloat
    high: FiniteFloat

    def __str__(self) -> str:
        colour = "grey" if self.channels == 1 else "RGB"
        depth = {"uint8": "8-bit", "uint16": "16-bit", "float32": "float"}[self.dtype]
        return f"{depth} {colour}" + ("" if self.dtype == "uint8" else f" from {self.low:g} to {self.high:g}")

    @property
    def half_range(self) -> float:
        """What 1 is in the set's own units."""
        return (self.high - self.low or 1) / 2

    def is_like(self, other: PixelFormat) -> bool:
        return (self.channels, self.dtype) == (other.channels, other.dtype)

    def normalise(self, pixels: NDArray[np.generic]) -> NDArray[np.float32]:
        return (pixels.astype(np.float32) - self.low) * (1 / self.half_range) - 1

    def restore(self, values: NDArray[np.float32]) -> NDArray[np.generic]:
        pixels = ((values + 1) * ((self.high - self.low) / 2) + self.low).clip(self.low, self.high)
        return (pixels if self.dtype == "float32" else pixels.round()).astype(self.dtype)


def has_clear_scale(dtype: str, low: float, high: float) -> bool:
    """Whether values look like shades from black to white, not like measurements or 12-bit data."""
    return low >= 0 and WHITE[dtype] / 4 <= high <= WHITE[dtype]


def eight_bit(channels: Literal[1, 3]) -> PixelFormat:
    return PixelFormat(channels, "uint8", 0, 255)

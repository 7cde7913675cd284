"""How a flow scales each side of its pairs."""

from dataclasses import asdict, replace

import numpy as np
from numpy.typing import NDArray
from pydantic.dataclasses import dataclass

from samewise.data.images import ImageSet
from samewise.data.pixel_format import WHITE, PixelFormat
from samewise.errors import SamewiseError
from samewise.training.options import Symmetry

FLOAT_LEVELS = 2**16  # floats get the noise of 16 bits, since a flat region would otherwise have no finite density
NARROWEST_CHANNEL = 1e-5  # as a share of the range of all channels, which float32 has to hold it in
PIXELS_TO_MEASURE = 2**22


@dataclass(frozen=True)
class FieldFormat(PixelFormat):
    whole: bool = False  # for floats that hold only whole numbers, such as counts

    def restore(self, values: NDArray[np.float32]) -> NDArray[np.generic]:
        return super().restore(values).round() if self.whole else super().restore(values)

    def steps(self, images: ImageSet) -> NDArray[np.float32]:
        """The distance between each channel's neighbouring values once normalised, which dequantisation fills."""
        if self.dtype != "float32":
            return np.array(1 / self.half_range, np.float32)
        low, high = _extremes(images)
        spans = np.where(high > low, high - low, 2 * self.half_range)
        return (np.maximum(spans / FLOAT_LEVELS, self.whole) / self.half_range).astype(np.float32)


def format_of(images: ImageSet, side: str, symmetry: Symmetry) -> FieldFormat:
    pixels, (low, high) = FieldFormat(**asdict(images.summary.format)), _extremes(images)
    if pixels.dtype == "float32":
        spans = (high - low)[high > low]
        if (spans < NARROWEST_CHANNEL * (pixels.high - pixels.low)).any():
            raise SamewiseError(
                f"The {side}s are {pixels}, but one channel varies by only {spans.min():g}, which float32 would lose; "
                "save the channels in units that make them of like size."
            )
        pixels = replace(pixels, whole=not any((image % 1).any() for image in images.read(range(len(images.names)))))
    if "sign" not in symmetry:
        return pixels
    # The middle of the range has to be the value that a change of sign leaves alone.
    middle = 0 if pixels.dtype == "float32" else WHITE[pixels.dtype] / 2
    if not low.min() < middle < high.max():
        raise SamewiseError(
            f"The sign symmetry mirrors values about {middle:g}, but the {side}s run from {low.min():g} to "
            f"{high.max():g}; centre them there, or leave that symmetry out."
        )
    reach = max(pixels.high - middle, middle - pixels.low)
    return replace(pixels, low=middle - reach, high=middle + reach)


def _extremes(images: ImageSet) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each channel's lowest and highest value, in images spread through the set."""
    some = images.pixels[:: min(images.pixels[..., 0].size // PIXELS_TO_MEASURE, len(images.pixels) // 16) + 1]
    return some.min((0, 1, 2)).astype(float), some.max((0, 1, 2)).astype(float)

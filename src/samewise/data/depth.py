"""An image keeps its own depth, whatever the model's."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from samewise.data.decode import Pixels
from samewise.data.pixel_format import WHITE, PixelFormat, has_clear_scale
from samewise.errors import SamewiseError

LUMA = 0.299, 0.587, 0.114


def format_for(pixels: Pixels, model: PixelFormat) -> PixelFormat:
    """The model's range and channels, in the depth of `pixels`."""
    dtype = pixels.dtype.name
    if dtype not in WHITE:
        raise SamewiseError(f"Pixels of type {dtype} are not supported; give uint8, uint16 or float32.")
    if dtype == "float32" and not np.isfinite(pixels).all():
        raise SamewiseError("The image holds NaN or infinite values; replace them.")
    if dtype == model.dtype == "uint8":
        return model
    if dtype == model.dtype:
        # By the mean, since small spots are brighter in a file than in the reduced images that set the range.
        means, margin = pixels.mean((-3, -2, -1)), (model.high - model.low) / 2
        if means.min() < model.low - margin or means.max() > model.high + margin:
            raise SamewiseError(
                f"The image lies far outside the model's {model}; save it on the training data's scale."
            )
        return model
    low, high = float(pixels.min()), float(pixels.max())
    is_clear = dtype == "uint8" or low == high == 0 or has_clear_scale(dtype, low, high)
    if not (is_clear and has_clear_scale(model.dtype, model.low, model.high)):
        raise SamewiseError(
            f"The image is {dtype} from {low:g} to {high:g} and the model learnt from {model}, "
            "with no clear scale between them; save it at the model's depth."
        )
    ratio = WHITE[dtype] / WHITE[model.dtype]
    return PixelFormat(model.channels, dtype, model.low * ratio, model.high * ratio)  # type: ignore[arg-type]


def to_tensor(pixels: Pixels, own: PixelFormat) -> Tensor:
    """From (image, height, width, channel) to what the network takes."""
    values = torch.from_numpy(own.normalise(pixels))
    if values.shape[3] > own.channels:
        values = values @ torch.tensor(LUMA)[:, None]
    return values.permute(0, 3, 1, 2).expand(-1, own.channels, -1, -1)


def to_pixels(images: Tensor, own: PixelFormat) -> Pixels:
    return own.restore(images.permute(0, 2, 3, 1).numpy())


def to_full_pixels(image: Tensor, own: PixelFormat, original: Pixels) -> Pixels:
    """Detail from `original` may reach as far as it did there, past the range of the reduced training images."""
    wide = replace(own, low=min(own.low, float(original.min())), high=max(own.high, float(original.max())))
    return to_pixels(rescaled(image, own, wide), wide)


def rescaled(images: Tensor, old: PixelFormat, new: PixelFormat) -> Tensor:
    """The same pixel values, normalised by the range of `new` instead of `old`."""
    if old == new:
        return images
    return ((images + 1) * (old.high - old.low) + 2 * (old.low - new.low)) / (new.high - new.low or 1) - 1

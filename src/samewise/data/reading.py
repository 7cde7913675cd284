"""One image that a user gives a model: a file, a Pillow image or an array."""

import io
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image

from samewise.data.decode import Pixels, Size, decode, fit
from samewise.data.shards import skipping
from samewise.data.source import Entry
from samewise.errors import SamewiseError

Opener = Callable[[Entry], IO[bytes]]


def read_image(image: str | os.PathLike[str] | Image.Image | Pixels, size: Size | None = None) -> Pixels:
    """One image, whole or cropped to `size`, as (height, width, channel). An array may also be a batch."""
    if isinstance(image, str | os.PathLike):
        if not (path := Path(image)).is_file():
            raise SamewiseError(f"{path} is not a file; give an image file.")
        return decode_entry(entry_for(path, str(path)), lambda _: path.open("rb"), size)[0]
    if isinstance(image, Image.Image):  # through a file, so that palettes, profiles and turns count as they do there
        turn = {ExifTags.Base.Orientation: image.getexif().get(ExifTags.Base.Orientation, 1)}
        image = image.convert("RGBA") if image.has_transparency_data else image
        image.save(file := io.BytesIO(), "TIFF", tiffinfo=turn, compression="raw")
        return decode_entry(Entry("The image", file.tell(), 0), lambda _: io.BytesIO(file.getvalue()), size)[0]
    pixels = np.atleast_3d(image) if np.ndim(image) == 2 else np.asarray(image)
    if pixels.ndim not in (3, 4) or pixels.shape[-1] not in (1, 3) or not pixels.size:
        raise SamewiseError(f"An array of shape {np.shape(image)} is no image; give (height, width, 1 or 3 channels).")
    pixels = pixels.astype(np.float32) if pixels.dtype.kind == "f" else pixels
    if not np.isfinite(pixels).all():
        raise SamewiseError("The image holds NaN or infinite values; replace them.")
    return fit(pixels, size) if size and pixels.ndim == 3 else pixels


def entry_for(path: Path, name: str) -> Entry:
    return Entry(name, path.stat().st_size, 0)


def decode_entry(entry: Entry, opener: Opener, size: Size | None = None) -> tuple[Pixels, Size]:
    reasons: dict[str, str] = {}
    with warnings.catch_warnings(action="ignore"), skipping(entry, reasons), opener(entry) as file:
        return decode(file, size)
    raise SamewiseError(f"{entry.name}: {reasons[entry.name]}.")

"""One file to the pixels that a viewer shows: upright, on white, in sRGB, at its own depth."""

import io
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, Any

import imagecodecs
import numpy as np
import pillow_heif
import tifffile
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms

Pixels = NDArray[Any]  # (height, width, 1 or 3) of uint8, uint16 or float32
Size = tuple[int, int]  # height, width

MAX_PIXELS = 120_000_000
MAX_BYTES = 2**30

pillow_heif.register_heif_opener()
# Left out: formats that Pillow only identifies, and EPS, which it hands to another program to run.
_NOT_PICTURES = {"BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF"}
SUFFIXES = {
    suffix: name
    for suffix, name in Image.registered_extensions().items()
    if name in Image.OPEN and name not in _NOT_PICTURES
}
_FORMATS = list(dict.fromkeys(["JPEG", "PNG", *SUFFIXES.values()]))
_GREY_MODES = {"1", "L", "LA"}
_DEEP_MODES = {"I", "F", "I;16", "I;16B", "I;16L"}
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class TooLarge(Exception):
    """Past the limits above. Raised before any pixel is decoded."""


@dataclass(frozen=True)
class _Opened:
    """A file whose header has been read."""

    height: int
    width: int
    orientation: int
    # An 8-bit image for Pillow to decode, or deeper pixels, most of which Pillow would cut to 8 bits.
    read: Callable[[], Image.Image | Pixels]

    def __post_init__(self) -> None:
        if self.height * self.width > MAX_PIXELS:
            raise TooLarge(f"has more than {MAX_PIXELS:,} pixels")

    @property
    def size(self) -> Size:
        return (self.width, self.height) if self.orientation in (5, 6, 7, 8) else (self.height, self.width)


def measure(file: IO[bytes]) -> Size:
    """The upright size, from the header alone."""
    return _open(file).size


def decode(file: IO[bytes], size: Size | None = None) -> tuple[Pixels, Size]:
    """Return the image, whole or centre-cropped and resized to `size`, and its own upright size."""
    opened = _open(file)
    size = size or opened.size
    if isinstance(content := opened.read(), np.ndarray):
        pixels = _fit_deep(content, opened.orientation, size)
    else:
        pixels = _fit_8_bit(content, opened.orientation, size)
    is_grey = (pixels[..., 1:] == pixels[..., :1]).all()
    return pixels[..., :1] if is_grey else pixels, opened.size


def fit(pixels: Pixels, size: Size) -> Pixels:
    """An array, cropped and resized as a file of it would be."""
    if pixels.dtype != np.uint8:
        return _fit_deep(pixels, 1, size)
    return _fit_8_bit(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels), 1, size)


def _open(file: IO[bytes]) -> _Opened:
    header = file.read(26)
    file.seek(0)
    if header.startswith(np.lib.format.MAGIC_PREFIX):
        return _open_array(file)
    tiff = None
    if header[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"):
        tiff = tifffile.TiffFile(file, name="image.tif")
        if (page := tiff.pages.first).bitspersample > 8 or page.sampleformat == tifffile.SAMPLEFORMAT.INT:
            orientation = page.tags.valueof(ExifTags.Base.Orientation, 1)
            return _Opened(page.imagelength, page.imagewidth, orientation, lambda: _tiff_pixels(tiff))
        file.seek(0)
    try:
        image = Image.open(file, formats=_FORMATS)
    except Image.DecompressionBombError:
        raise TooLarge(f"has more than {MAX_PIXELS:,} pixels") from None

    def read() -> Image.Image | Pixels:
        if tiff:
            _require_one_picture(tiff)
        if image.format == "PNG" and header[24] == 16:
            file.seek(0)
            return np.atleast_3d(imagecodecs.png_decode(file.read()))
        if image.mode in _DEEP_MODES:
            return np.atleast_3d(np.asarray(image, np.float32 if image.mode == "F" else np.uint16))
        return image

    return _Opened(image.height, image.width, _orientation(image), read)


def _open_array(file: IO[bytes]) -> _Opened:
    npy = np.lib.format
    shape, _, dtype = (npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0)(file)
    channels_first = len(shape) == 3 and shape[2] not in (1, 3)
    height, width, *channels = (*shape[1:], shape[0]) if channels_first else shape if shape[1:] else (0, 0)
    if dtype.kind not in "buif" or channels not in ([], [1], [3]) or min(height, width) < 2:
        raise ValueError(f"an array of {dtype} and shape {shape}, not one real field of 1 or 3 channels")

    def read() -> Image.Image | Pixels:
        file.seek(0)
        pixels = np.moveaxis(npy.read_array(file), 0, -1) if channels_first else np.atleast_3d(npy.read_array(file))
        if dtype.name in ("bool", "uint8"):
            return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        return pixels.astype(np.uint16 if dtype.name == "uint16" else np.float32)

    return _Opened(height, width, 1, read)


def _orientation(image: Image.Image) -> int:
    if image.format == "TIFF":
        return 1  # Pillow turns these itself
    try:
        # PNG's own method would decode every pixel, in search of tags that follow them.
        return Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    except SyntaxError, ValueError, struct.error:
        return 1  # viewers show a photo whose tags are damaged


def _require_one_picture(tiff: tifffile.TiffFile) -> None:
    """Thumbnails and pyramid levels do not count."""
    if tiff.pages.first.imagedepth > 1 or tiff.series[0].size > tiff.pages.first.size:
        raise ValueError("a stack of several images")


def _tiff_pixels(tiff: tifffile.TiffFile) -> Pixels:
    page = tiff.pages.first
    has_other_bands = page.samplesperpixel - (page.extrasamples in ((1,), (2,))) != (3 if page.photometric == 2 else 1)
    if has_other_bands or page.photometric not in (0, 1, 2):
        raise ValueError("deeper than 8 bits, with bands other than grey or RGB and transparency")
    _require_one_picture(tiff)
    pixels = page.asarray()
    pixels = np.moveaxis(pixels, 0, -1) if page.axes.startswith("S") else np.atleast_3d(pixels)
    if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and pixels.dtype == np.uint16:
        pixels = 2**page.bitspersample - 1 - pixels
    return pixels if pixels.dtype == np.uint16 else pixels.astype(np.float32)


def _fit(image: Image.Image, orientation: int, size: Size, method: Image.Resampling) -> Image.Image:
    """Turn, crop, then resize, so that the filter does not reach into what is cut off."""
    if orientation in _TURNS:
        image = image.transpose(_TURNS[orientation])
    scale = min(image.height / size[0], image.width / size[1])
    height, width = (max(round(side * scale), 1) for side in size)
    top, left = (image.height - height) // 2, (image.width - width) // 2
    return image.crop((left, top, left + width, top + height)).resize(size[::-1], method)


def _fit_8_bit(image: Image.Image, orientation: int, size: Size) -> Pixels:
    profile = image.info.get("icc_profile")
    image.draft(None, (4 * max(size),) * 2)  # a large JPEG decodes several times faster at a fraction of its size
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode not in ("L", "RGB", "CMYK"):
        image = image.convert("L" if image.mode in _GREY_MODES else "RGB")
    image = _fit(image, orientation, size, Image.Resampling.LANCZOS)
    if profile and (transform := _to_srgb(profile, image.mode)):
        image = transform.apply(image)
    return np.atleast_3d(np.asarray(image.convert("RGB") if image.mode == "CMYK" else image))


@lru_cache(maxsize=32)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None  # viewers also ignore a profile that is damaged or is for another mode


def _fit_deep(pixels: Pixels, orientation: int, size: Size) -> Pixels:
    if not np.isfinite(pixels).all():
        raise ValueError("holds NaN or infinite values")
    integer = pixels.dtype == np.uint16
    planes = list(np.moveaxis(pixels, -1, 0))
    if len(planes) in (2, 4):
        white = np.float32(65535 if integer else 1)
        alpha = planes.pop() / white
        planes = [plane * alpha + white * (1 - alpha) for plane in planes]
    # Bilinear weights are never negative, so measurements stay within their range.
    images = (Image.fromarray(plane.astype(np.float32)) for plane in planes)
    fitted = np.stack([np.asarray(_fit(image, orientation, size, Image.Resampling.BILINEAR)) for image in images], -1)
    return fitted.round().astype(np.uint16) if integer else fitted

"""Images out: single files at their own depth, and overview grids."""

from collections.abc import Iterable, Sequence
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from samewise import files
from samewise.data.decode import Pixels
from samewise.data.pixel_format import PixelFormat, eight_bit
from samewise.progress import track

GRID_TUPLES = 24
CELL_SIDES = 64, 256  # a grid enlarges smaller images and shrinks larger ones
GAP, HEADING = 2, 16
FONT = "matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf"
SUFFIXES = ".png", ".tif"  # those that `write_image` can choose


def write_image(stem: Path, pixels: Pixels) -> Path:
    """Write a PNG or, for floats, which PNG cannot hold, a TIFF."""
    pixels = np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    if pixels.dtype == np.float32:
        suffix, content = ".tif", imagecodecs.tiff_encode(pixels, photometric="rgb" if pixels.ndim == 3 else None)
    else:
        suffix, content = ".png", imagecodecs.png_encode(pixels)
    path = stem.with_name(stem.name + suffix)
    files.write(path, bytes(content), durable=False)
    return path


def write_new(folder: Path, stems: Iterable[str], images: Pixels) -> None:
    files.require_vacant(folder)
    for stem, pixels in zip(stems, images, strict=True):
        write_image(folder / stem, pixels)


def write_tuples(folder: Path, tuples: Iterable[Pixels], count: int, own: PixelFormat, domains: Sequence[str]) -> Path:
    """Write `<domain>/000000.png`, one name per tuple, and `grid.png`, whose path is returned."""
    files.require_vacant(folder / "grid.png", *(folder / domain for domain in domains))
    shown = []
    for number, members in enumerate(track(tuples, count, "Sampling")):
        for domain, pixels in zip(domains, members, strict=True):
            write_image(folder / domain / f"{number:06d}", pixels)
        if number < GRID_TUPLES:
            shown.append(members)
    return write_grid(folder / "grid", np.stack(shown), own, domains)


def write_grid(stem: Path, tuples: Pixels, pixel_format: PixelFormat, headings: Sequence[str]) -> Path:
    return write_image(stem, draw_grid(tuples, pixel_format, headings))


def draw_samples(samples: dict[str, Pixels], own: PixelFormat) -> Pixels:
    """The grid of what a model's `sample` gives."""
    return draw_grid(np.stack(list(samples.values()), 1), own, list(samples))


def as_shown(images: Pixels, own: PixelFormat) -> Pixels:
    """In 8-bit RGB, for a screen."""
    return eight_bit(3).restore(own.normalise(images)).repeat(3 // images.shape[-1], -1)


@cache
def _font() -> ImageFont.FreeTypeFont:
    """Matplotlib's, since Pillow's own has no accents."""
    return ImageFont.truetype(str(distribution("matplotlib").locate_file(FONT)), 11)


def draw_grid(tuples: Pixels, pixel_format: PixelFormat, headings: Sequence[str]) -> Pixels:
    """An 8-bit overview of (tuple, domain, height, width, channel): a tuple per row, a domain per column."""
    rows, columns, height, width, _ = tuples.shape
    scale = min(max(CELL_SIDES[0] // max(height, width), 1), CELL_SIDES[1] / max(height, width))
    cell = round(width * scale), round(height * scale)
    method = Image.Resampling.NEAREST if scale >= 1 else Image.Resampling.LANCZOS
    blocks = 2 if rows > 8 and columns <= 8 else 1  # side by side, which suits a screen
    block_rows, block_width = -(-rows // blocks), columns * (cell[0] + GAP) + HEADING

    grid = Image.new("RGB", (blocks * block_width - HEADING + GAP, HEADING + block_rows * (cell[1] + GAP)), "white")
    for number, column in np.ndindex(rows, columns):
        block, row = divmod(number, block_rows)
        left = block * block_width + GAP + column * (cell[0] + GAP)
        image = Image.fromarray(as_shown(tuples[number, column], pixel_format)).resize(cell, method)
        grid.paste(image, (left, HEADING + row * (cell[1] + GAP)))
        if row == 0:
            label = Image.new("RGB", (cell[0], HEADING), "white")
            ImageDraw.Draw(label).text((1, 1), headings[column], "black", _font())
            grid.paste(label, (left, 0))
    return np.asarray(grid)

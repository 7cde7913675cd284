"""Users' files into and out of a translation. Nothing is overwritten, and a bad file does not stop the others."""

import math
import os
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import groupby, islice
from pathlib import Path, PurePosixPath

import numpy as np

from samewise.data.decode import Pixels, Size
from samewise.data.depth import format_for
from samewise.data.images import distinct
from samewise.data.layout import has_image_suffix, has_pictures
from samewise.data.pixel_format import PixelFormat
from samewise.data.reading import Opener, decode_entry, entry_for
from samewise.data.source import Entry, Source
from samewise.data.write import SUFFIXES, write_image
from samewise.errors import SamewiseError
from samewise.files import require_outside
from samewise.progress import say, track

PIXELS_PER_BATCH = 2**16
MOST_OUTPUTS = 1_000_000  # of one input


def numbered(count: int) -> list[str]:
    return [f"{number:0{max(len(str(count - 1)), 2)}d}" for number in range(count)]


def require_free(*stems: Path) -> None:
    for path in (Path(f"{stem}{suffix}") for stem in stems for suffix in SUFFIXES):
        if os.path.lexists(path):
            raise SamewiseError(f"{path} already exists and has an output's stem; choose another folder.")


class Job:
    """Each input gets `count` numbered outputs, then its `extras`. `pixels` is what the model takes.

    With a `size`, inputs are cropped and resized to it.
    """

    def __init__(
        self,
        source: Path,
        out: Path,
        count: int | None,
        pixels: PixelFormat,
        size: Size | None = None,
        extras: Sequence[str] = (),
    ) -> None:
        if not source.exists():
            raise SamewiseError(f"{source} does not exist; give an image, or a folder or zip of images.")
        if source.is_dir():
            require_outside(source, out)
        if (count or 0) > MOST_OUTPUTS:
            raise SamewiseError(f"An input can have {MOST_OUTPUTS:,} outputs; give a smaller --count.")
        self.source, self.out, self.pixels, self.size = source, out, pixels, size
        self.outputs = [f"/{name}" for name in (*numbered(count or 0), *extras)] or [""]
        self.skipped, self.sizes = 0, Counter[Size]()  # of the files

    def run(self, translate: Callable[[Pixels], Iterator[Pixels]]) -> list[Path]:
        """`translate` turns a batch into a batch for each output."""
        written: list[Path] = []
        opener: Opener
        with ExitStack() as stack:
            if self.source.is_dir() or (not has_image_suffix(self.source.name) and zipfile.is_zipfile(self.source)):
                source = stack.enter_context(Source(self.source))
                entries, opener = source.entries(), source.open
            else:
                entries, opener = [entry_for(self.source, self.source.name)], lambda _: self.source.open("rb")
            for stems, batch in _batches(self._read(self._plan(entries), opener)):
                for output, results in zip(self.outputs, translate(batch), strict=True):
                    written += map(write_image, (self.out / (stem + output) for stem in stems), results, strict=True)
        if not written:
            raise SamewiseError(f"No image in {self.source} could be translated; give files that open in a viewer.")
        if self.skipped:
            say(f"Skipped {self.skipped:,} of {len(entries):,} files.")
        return written

    def _plan(self, entries: list[Entry]) -> dict[Entry, str]:
        """The stem of each image's output, once it is known that none would replace a file."""
        arrays = bool(self.size) or not has_pictures(entries)
        images = [entry for entry in entries if len(entries) == 1 or has_image_suffix(entry.name, arrays=arrays)]
        for entry in sorted(set(entries) - set(images)):
            self._skip(f"{entry.name}: not an image file.")
        wanted = [str(PurePosixPath(entry.name).with_suffix("")) for entry in images]
        stems = dict(zip(images, distinct(wanted), strict=True))
        for stem in stems.values():
            if not (self.out / stem).resolve().is_relative_to(self.out.resolve()):
                raise SamewiseError(f"{stem} would be written outside {self.out}; choose a new output folder.")
            require_free(*(self.out / (stem + output) for output in self.outputs))
        for (entry, stem), own in zip(stems.items(), wanted, strict=True):
            if stem != own:
                say(f"{entry.name} shares its stem with another file, so its output is called {stem}.")
        return stems

    def _read(self, stems: dict[Entry, str], opener: Opener) -> Iterator[tuple[str, Pixels]]:
        for entry, stem in track(stems.items(), len(stems), "Translating"):
            try:
                pixels, original = decode_entry(entry, opener, self.size)
                format_for(pixels, self.pixels)
            except SamewiseError as error:
                self._skip(str(error) if str(error).startswith(entry.name) else f"{entry.name}: {error}")
            else:
                self.sizes[original] += 1
                yield stem, pixels

    def _skip(self, reason: str) -> None:
        self.skipped += 1
        say(f"Skipped {reason}")


def _batches(images: Iterator[tuple[str, Pixels]]) -> Iterator[tuple[tuple[str, ...], Pixels]]:
    """Neighbours of one shape and depth go through the network together."""
    for (shape, _), alike in groupby(images, lambda image: (image[1].shape, image[1].dtype)):
        while some := list(islice(alike, max(PIXELS_PER_BATCH // math.prod(shape[:2]), 1))):
            stems, arrays = zip(*some, strict=True)
            yield stems, np.stack(arrays)

"""A decoded set of images in domains."""

import weakref
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, SupportsInt

import numpy as np
from numpy.typing import NDArray

from samewise.data.decode import Pixels, Size
from samewise.data.pixel_format import PixelFormat


def distinct(stems: list[str]) -> list[str]:
    """A repeat gets a number that no other stem has, so that they stay apart on disks that ignore case too."""
    wanted, numbers, result = {stem.casefold() for stem in stems}, Counter[str](), []
    for stem in stems:
        key = stem.casefold()
        numbers[key] += 1
        while numbers[key] > 1 and f"{key}-{numbers[key]}" in wanted:
            numbers[key] += 1
        result.append(stem if numbers[key] == 1 else f"{stem}-{numbers[key]}")
    return result


@dataclass(frozen=True)
class Domain:
    name: str
    count: int
    smallest: Size  # of the files, before cropping and resizing
    largest: Size


@dataclass(frozen=True)
class Summary:
    domains: list[Domain]
    size: Size
    format: PixelFormat
    held_out: int
    skipped: dict[str, str]  # file name to reason
    digest: str  # of the decoded pixels and their domains

    @property
    def formats(self) -> str:
        return str(self.format)


@dataclass(frozen=True)
class ImageSet:
    summary: Summary
    names: list[str]
    pixels: np.memmap[Any, Any]  # (image, height, width, channel), one domain after another

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        return np.cumsum([0] + [domain.count for domain in self.summary.domains])

    @cached_property
    def rows(self) -> dict[str, range]:
        bounds = zip(self.summary.domains, self.starts, self.starts[1:], strict=False)
        return {domain.name: range(start, end) for domain, start, end in bounds}

    def read(self, rows: Iterable[SupportsInt]) -> Iterator[Pixels]:
        """One image after another. Unlike the memory map, this leaves none of them in the process's memory."""
        first = self.pixels[0]
        for row in rows:
            self._file.seek(int(row) * first.nbytes)
            yield np.frombuffer(self._file.read(first.nbytes), first.dtype).reshape(first.shape)

    def take(self, rows: Iterable[SupportsInt]) -> Pixels:
        return np.stack(list(self.read(rows)))

    @cached_property
    def _file(self) -> BinaryIO:
        """Kept open, so that a run outlives a rebuild of the cache."""
        file = Path(str(self.pixels.filename)).open("rb")  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def draw_domains(self, count: int, group: int, rng: np.random.Generator) -> NDArray[np.int64]:
        """Domains take turns in a random order, `group` images at a time, however many images each has."""
        order = rng.permutation(len(self.summary.domains))
        return order[np.arange(count) // group % len(order)]

    def draw(self, domains: NDArray[np.int64], rng: np.random.Generator) -> NDArray[np.float32]:
        """A random image of each of `domains`, from -1 to 1."""
        picks = rng.integers(self.starts[domains], self.starts[domains + 1])
        return self.summary.format.normalise(self.take(picks))

    def stems(self) -> list[Path]:
        """A distinct `<domain>/<stem>` for each image. A stem that is taken gets a number."""
        domains = (domain.name for domain in self.summary.domains for _ in range(domain.count))
        stems = [f"{domain}/{Path(name).stem}" for domain, name in zip(domains, self.names, strict=True)]
        return list(map(Path, distinct(stems)))

    def named(self) -> Iterator[tuple[Path, Pixels]]:
        return zip(self.stems(), self.pixels, strict=True)

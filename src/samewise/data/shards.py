"""Decoding a source in parallel into shards on disk, so that an interrupted first pass keeps its work."""

import errno
import hashlib
import json
import os
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import UnidentifiedImageError

from samewise import files
from samewise.data.decode import MAX_BYTES, Pixels, Size, TooLarge, decode, measure
from samewise.data.source import Entry, Source
from samewise.errors import SamewiseError
from samewise.progress import track

SHARD_BYTES = 2**24
SHARD_FILES = 512
FILES_TO_MEASURE = 128
# Faults of the machine. Skipping for one would leave a sound file out of the cache for good.
PASSING_FAULTS = {errno.EIO, errno.ESTALE, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ETIMEDOUT, errno.ENOTCONN}


@dataclass(frozen=True)
class Decoded:
    """What a shard knows of one image."""

    name: str
    original: Size
    channels: int
    dtype: str
    low: float
    high: float


@dataclass(frozen=True)
class Shard:
    path: Path
    images: list[Decoded]
    skipped: dict[str, str]

    def pixels(self, size: Size) -> Iterator[Pixels]:
        with self.path.open("rb") as file:
            for image in self.images:
                length = size[0] * size[1] * image.channels * np.dtype(image.dtype).itemsize
                yield np.frombuffer(file.read(length), image.dtype).reshape(*size, image.channels)


def fingerprint(entries: list[Entry]) -> str:
    return hashlib.sha256(json.dumps([(e.name, e.bytes, e.stamp) for e in entries]).encode()).hexdigest()[:32]


def typical_size(source: Source, entries: list[Entry]) -> Size | None:
    """The median short side and the median shape of files spread through `entries`, if any can be read."""
    sizes = []
    with warnings.catch_warnings(action="ignore"):
        for entry in entries[:: len(entries) // FILES_TO_MEASURE + 1]:
            with skipping(entry, {}), source.open(entry) as file:
                sizes.append(measure(file))
    if not sizes:
        return None
    short, shape = np.median([min(size) for size in sizes]), np.median([height / width for height, width in sizes])
    return round(short * max(shape, 1)), round(short / min(shape, 1))


def decode_all(source: Source, entries: list[Entry], size: Size, folder: Path) -> list[Shard]:
    ends = [0]
    weight = 0
    for number, entry in enumerate(entries, 1):
        weight += entry.bytes + 3 * size[0] * size[1]
        if weight >= SHARD_BYTES or number - ends[-1] == SHARD_FILES or number == len(entries):
            ends.append(number)
            weight = 0

    def work(start: int, end: int) -> Shard:
        return _decode_shard(source, entries[start:end], size, folder)

    # Decoders warn of damage that they read past, and of sizes below this product's own limit.
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
        return list(track(pool.map(work, ends, ends[1:]), len(ends) - 1, "Reading images"))


def _decode_shard(source: Source, entries: list[Entry], size: Size, folder: Path) -> Shard:
    path = folder / fingerprint(entries)
    index = path.with_suffix(".json")
    if index.exists():
        rows, skipped = json.loads(index.read_bytes())
        return Shard(path, [Decoded(**row) for row in rows], skipped)
    images, content, skipped = [], [], {}
    for entry in entries:
        if entry.bytes == 0:
            skipped[entry.name] = "empty file"
            continue
        with skipping(entry, skipped), source.open(entry) as file:
            pixels, original = decode(file, size)
            low, high = float(pixels.min()), float(pixels.max())
            images.append(Decoded(entry.name, original, pixels.shape[2], pixels.dtype.name, low, high))
            content.append(pixels.tobytes())
    files.write(path, b"".join(content))
    files.write(index, json.dumps([[vars(image) for image in images], skipped]).encode())
    return Shard(path, images, skipped)


@contextmanager
def skipping(entry: Entry, skipped: dict[str, str]) -> Iterator[None]:
    """Note why a file cannot be read, and go on. One past the limits stops the job."""
    try:
        if entry.bytes > MAX_BYTES:
            raise TooLarge(f"has more than {MAX_BYTES:,} bytes")
        yield
    except TooLarge as error:
        raise SamewiseError(f"{entry.name} {error}, the limit for one image; shrink it or remove it.") from None
    except UnidentifiedImageError:
        skipped[entry.name] = "not in a known image format"
    except Exception as error:  # decoders raise many types on a damaged file
        if isinstance(error, MemoryError) or getattr(error, "errno", None) in PASSING_FAULTS:
            raise
        skipped[entry.name] = f"cannot be read: {error}"

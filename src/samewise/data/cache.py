"""Loading a data set: decoded once into a memory-mapped array, and again only when its files change."""

import hashlib
import json
import os
import shutil
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import platformdirs
from filelock import FileLock
from pydantic import TypeAdapter

from samewise import files
from samewise.data.decode import Pixels, Size
from samewise.data.images import Domain, ImageSet, Summary
from samewise.data.layout import Layout, find_layout
from samewise.data.pixel_format import PixelFormat, eight_bit
from samewise.data.shards import Decoded, Shard, decode_all, fingerprint, typical_size
from samewise.data.source import Entry, Source
from samewise.errors import SamewiseError

DECODER_VERSION = 1  # raise it when a file would decode to other pixels
WHITE = {"uint8": 255, "uint16": 65535, "float32": 1}


def cache_root() -> Path:
    root = Path(os.environ.get("SAMEWISE_CACHE") or platformdirs.user_cache_path("samewise"))
    root.mkdir(parents=True, exist_ok=True)
    return root


def load_images(path: Path, size: Size | Callable[[Size], Size]) -> ImageSet:
    """`size` is the size to train at, or chooses it from the typical size of the files."""
    with Source(path) as source:
        layout = find_layout(source.entries(), path)
        training = [entry for domain in layout.domains.values() for entry in domain]
        if callable(size):
            if (typical := typical_size(source, training)) is None:
                raise SamewiseError(f"The images in {path} cannot be read; check that they open in a viewer.")
            size = size(typical)

        key = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:16]
        home = cache_root() / f"images-{DECODER_VERSION}-{key}-{size[0]}x{size[1]}"
        home.mkdir(mode=0o700, exist_ok=True)  # it holds the user's pictures
        index = home / f"{fingerprint(training)}.json"
        with FileLock(home / "lock"):
            if not (index.exists() and index.with_suffix(".pixels").exists()):
                _build(source, layout, training, size, index)
            stored = json.loads(index.read_bytes())
            summary = TypeAdapter(Summary).validate_python(stored["summary"])
            shape = len(stored["names"]), *size, summary.format.channels
            pixels = np.memmap(index.with_suffix(".pixels"), summary.format.dtype, "r", shape=shape)
    # Files that are not for training can come and go without a rebuild.
    skipped = dict(sorted((summary.skipped | layout.skipped).items()))
    return ImageSet(replace(summary, held_out=layout.held_out, skipped=skipped), stored["names"], pixels)


def _build(source: Source, layout: Layout, training: list[Entry], size: Size, index: Path) -> None:
    home = index.parent
    for outdated in [*home.glob("*.json"), *home.glob("*.pixels")]:
        outdated.unlink()
    shards = decode_all(source, training, size, home / "shards")
    images = [image for shard in shards for image in shard.images]
    skipped = {name: reason for shard in shards for name, reason in shard.skipped.items()}
    domains = _describe_domains(layout, images, skipped)
    pixel_format = _common_format(images)

    digest = hashlib.sha256(json.dumps([(domain.name, domain.count) for domain in domains]).encode())
    with files.replacing(index.with_suffix(".pixels")) as temporary, temporary.open("wb") as file:
        for shard in shards:
            content = _convert(shard, size, pixel_format)
            digest.update(content)
            file.write(content)
    summary = Summary(domains, size, pixel_format, 0, skipped, digest.hexdigest())
    files.write(index, json.dumps({"summary": asdict(summary), "names": [image.name for image in images]}).encode())
    shutil.rmtree(home / "shards")


def _describe_domains(layout: Layout, images: list[Decoded], skipped: dict[str, str]) -> list[Domain]:
    originals = {image.name: image.original for image in images}
    domains = []
    for name, entries in layout.domains.items():
        sizes = sorted((originals[e.name] for e in entries if e.name in originals), key=lambda size: size[0] * size[1])
        if not sizes:
            example = f"{entries[0].name}: {skipped[entries[0].name]}"
            raise SamewiseError(f"Domain {name} has no readable image ({example}); repair or remove its folder.")
        domains.append(Domain(name, len(sizes), sizes[0], sizes[-1]))
    return domains


def _common_format(images: list[Decoded]) -> PixelFormat:
    """A set of one depth keeps it. A mixed set becomes 8-bit, unless that would flatten its deep images."""
    by_depth = defaultdict(list)
    for image in images:
        by_depth[image.dtype].append(image)
    plain = eight_bit(3 if any(image.channels == 3 for image in images) else 1)
    for dtype, group in by_depth.items():
        if dtype == "uint8":
            continue
        low, high = min(image.low for image in group), max(image.high for image in group)
        if len(by_depth) == 1:
            return PixelFormat(plain.channels, dtype, low, high)  # type: ignore[arg-type]
        if low < 0 or not WHITE[dtype] / 4 <= high <= WHITE[dtype]:
            other = next(image for image in images if image.dtype != dtype)
            raise SamewiseError(
                f"{group[0].name} is {dtype} and {other.name} is {other.dtype}, and values from {low:g} to {high:g} "
                "have no clear scale beside the other depth; save all the images at one depth."
            )
    return plain


def _convert(shard: Shard, size: Size, target: PixelFormat) -> bytes:
    def convert(pixels: Pixels) -> Pixels:
        if pixels.dtype != target.dtype:
            pixels = (pixels * (255 / WHITE[pixels.dtype.name])).round().astype(np.uint8)
        return pixels.repeat(target.channels // pixels.shape[2], 2)

    return b"".join(convert(pixels).tobytes() for pixels in shard.pixels(size))

"""Loading a data set: decoded once into a memory-mapped array, and again only when its files change."""

import hashlib
import json
import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import platformdirs
from filelock import FileLock
from pydantic import TypeAdapter

from samewise import files
from samewise.data.decode import Pixels, Size
from samewise.data.images import Domain, ImageSet, Summary
from samewise.data.layout import Layout, find_layout, match_names, test_split
from samewise.data.pixel_format import WHITE, PixelFormat, eight_bit, has_clear_scale
from samewise.data.shards import Decoded, Shard, decode_all, fingerprint, typical_size
from samewise.data.source import Entry, Source
from samewise.errors import SamewiseError

DECODER_VERSION = 3  # raise it when a file would decode to other pixels


def cache_root() -> Path:
    root = Path(os.environ.get("SAMEWISE_CACHE") or platformdirs.user_cache_path("samewise"))
    with suppress(OSError):
        root.mkdir(parents=True, exist_ok=True)
    if not os.access(root, os.W_OK):
        raise SamewiseError(f"The cache {root} is not writable; set SAMEWISE_CACHE to a folder that is.")
    return root


def load_images(path: Path, size: Size | Callable[[Size], Size]) -> ImageSet:
    """The training images. `size` is the size to train at, or chooses it from the typical size of the files."""
    with Source(path) as source:
        layout = find_layout(source.entries(), path)
        size = size(typical_size_of(source, _all(layout))) if callable(size) else size
        return _with_the_rest(_load(source, layout.domains, size, _home("images", path, size)), layout)


def load_held_out(path: Path, size: Size, domains: list[str]) -> ImageSet | None:
    """The test images, or else the validation images, if each of `domains` has some."""
    with Source(path) as source:
        held_out = test_split(find_layout(source.entries(), path))
        if not all(domain in held_out for domain in domains):
            return None
        wanted = {domain: held_out[domain] for domain in domains}
        return _load(source, wanted, size, _home("held-out", path, size, *domains))


def load_test_pairs(path: Path, size: Size, domains: list[str]) -> ImageSet:
    """The test images, or else the validation images, that have a namesake in each of `domains`."""
    with Source(path) as source:
        held_out = test_split(find_layout(source.entries(), path))
        matches = match_names({domain: [entry.name for entry in held_out.get(domain, [])] for domain in domains})
        paired = {domain: [held_out[domain][n] for n in positions] for domain, positions in matches.items()}
        if not all(paired.values()):
            raise SamewiseError("No test image has a namesake in every domain.")
        return _load(source, paired, size, _home("test", path, size, *domains))


@contextmanager
def load_once(path: Path, size: Callable[[Size], Size]) -> Iterator[ImageSet]:
    """Images that will not be asked for again, in one domain or more. They leave nothing in the cache."""
    with Source(path) as source, TemporaryDirectory(dir=cache_root(), ignore_cleanup_errors=True) as home:
        layout = find_layout(source.entries(), path, single=True)
        chosen = size(typical_size_of(source, _all(layout)))
        yield _with_the_rest(_load(source, layout.domains, chosen, Path(home)), layout)


def load_entries(source: Source, domains: dict[str, list[Entry]], size: Size, part: str) -> ImageSet:
    """Any files of `source`. `part` names their place in the cache."""
    return _load(source, domains, size, _home(part, source.path, size))


def typical_size_of(source: Source, entries: list[Entry]) -> Size:
    if (typical := typical_size(source, entries)) is None:
        raise SamewiseError(f"The images in {source.path} cannot be read; check that they open in a viewer.")
    return typical


def completed(summary: Summary, layout: Layout) -> Summary:
    """With the files that are not for training, which can come and go without a rebuild."""
    skipped = dict(sorted((summary.skipped | layout.skipped).items()))
    return replace(summary, held_out=sum(map(len, layout.held_out.values())), skipped=skipped)


def _all(layout: Layout) -> list[Entry]:
    return list(chain(*layout.domains.values()))


def _home(part: str, path: Path, size: Size, *domains: str) -> Path:
    key = hashlib.sha256(os.fsencode(path.resolve().joinpath(*domains))).hexdigest()[:16]
    home = cache_root() / f"{part}-{DECODER_VERSION}-{key}-{size[0]}x{size[1]}"
    home.mkdir(mode=0o700, exist_ok=True)  # it holds the user's pictures
    return home


def _load(source: Source, domains: dict[str, list[Entry]], size: Size, home: Path) -> ImageSet:
    index = home / f"{fingerprint(list(chain(*domains.values())))}.json"
    with FileLock(home / "lock"):
        if not (index.exists() and index.with_suffix(".pixels").exists()):
            _build(source, domains, size, index)
        stored = json.loads(index.read_bytes())
        summary = TypeAdapter(Summary).validate_python(stored["summary"])
        shape = len(stored["names"]), *size, summary.format.channels
        pixels = np.memmap(index.with_suffix(".pixels"), summary.format.dtype, "r", shape=shape)
    return ImageSet(summary, stored["names"], pixels)


def _with_the_rest(images: ImageSet, layout: Layout) -> ImageSet:
    return replace(images, summary=completed(images.summary, layout))


def _build(source: Source, entries: dict[str, list[Entry]], size: Size, index: Path) -> None:
    home = index.parent
    for outdated in [*home.glob("*.json"), *home.glob("*.pixels")]:
        outdated.unlink()
    shards = decode_all(source, list(chain(*entries.values())), size, home / "shards")
    images = [image for shard in shards for image in shard.images]
    skipped = {name: reason for shard in shards for name, reason in shard.skipped.items()}
    domains = _describe_domains(entries, images, skipped)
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


def _describe_domains(
    by_domain: dict[str, list[Entry]], images: list[Decoded], skipped: dict[str, str]
) -> list[Domain]:
    originals = {image.name: image.original for image in images}
    domains = []
    for name, entries in by_domain.items():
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
        if not has_clear_scale(dtype, low, high):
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

"""Conditions with their targets. A condition is an image, matched by name, or the label of a folder."""

import hashlib
import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from samewise.data.cache import completed, load_entries, load_held_out, load_images, typical_size_of
from samewise.data.decode import Pixels, Size
from samewise.data.images import ImageSet, Summary
from samewise.data.layout import Layout, find_layout, has_image_suffix, test_split
from samewise.data.pixel_format import PixelFormat
from samewise.data.source import Entry, Source
from samewise.errors import SamewiseError

Rows = NDArray[np.int64]  # (pair, 2): a condition's row or label, then a target's row
SIDES = "condition", "target"
HELD_OUT_SHARE, MOST_HELD_OUT = 20, 128  # one in twenty, up to this many


@dataclass(frozen=True)
class PairSummary(Summary):
    """`format` is the targets'."""

    condition_format: PixelFormat

    @property
    def formats(self) -> str:
        return f"{self.format}, from conditions in {self.condition_format}"


@dataclass(frozen=True)
class Pairs:
    summary: Summary
    conditions: ImageSet | None  # None for labels
    targets: ImageSet
    rows: Rows  # sorted

    @property
    def labels(self) -> tuple[str, ...]:
        return () if self.conditions else tuple(self.targets.rows)

    @cached_property
    def groups(self) -> list[Rows]:
        """The pairs of each condition."""
        return np.split(self.rows, np.flatnonzero(np.diff(self.rows[:, 0])) + 1)

    def conditions_at(self, numbers: NDArray[np.int64]) -> Pixels:
        """Images, or else the labels' numbers themselves."""
        return self.conditions.pixels[numbers] if self.conditions else numbers

    def draw(self, count: int, rng: np.random.Generator) -> Rows:
        """Every condition is drawn equally often, however many targets it has."""
        groups = [self.groups[number] for number in rng.integers(len(self.groups), size=count)]
        return np.stack([group[rng.integers(len(group))] for group in groups])

    def named(self) -> Iterator[tuple[Path, Pixels]]:
        """Each image that is in a pair, with a distinct stem in the layout of pairs."""
        assert self.conditions
        stems = self.conditions.stems()
        for group in self.groups:
            yield stems[group[0, 0]], self.conditions.pixels[group[0, 0]]
            for number, (owner, row) in enumerate(group):
                yield Path("target", stems[owner].name, f"{number:02d}"), self.targets.pixels[row]

    def with_copies_merged(self) -> Pairs:
        """Conditions with the same pixels become one, which has all their targets."""
        if not self.conditions:
            return self
        images = self.conditions.read(range(len(self.conditions.names)))
        digests = [hashlib.sha256(image.data).digest() for image in images]
        _, firsts, kinds = np.unique(digests, return_index=True, return_inverse=True)
        return replace(self, rows=np.unique(np.stack([firsts[kinds[self.rows[:, 0]]], self.rows[:, 1]], 1), axis=0))

    def split(self) -> tuple[Pairs, Pairs]:
        """For training and for validation. Copies of one image stay together, whatever their names."""
        images, column = (self.conditions, 0) if self.conditions else (self.targets, 1)
        codes = np.array([zlib.crc32(image.tobytes()) for image in images.read(range(len(images.names)))])
        codes, held_out = codes[self.rows[:, column]], np.zeros(len(self.rows), bool)
        parts = [~held_out] if self.conditions else [self.rows[:, 0] == label for label in range(len(self.labels))]
        for part in parts:
            distinct = np.unique(codes[part])
            count = min(len(distinct) // HELD_OUT_SHARE, -(-MOST_HELD_OUT // len(parts)))
            held_out |= part & np.isin(codes, distinct[:count])
        return replace(self, rows=self.rows[~held_out]), replace(self, rows=self.rows[held_out])


def is_paired(path: Path) -> bool:
    with Source(path) as source:
        return _paired_layout(source) is not None


def load_pairs(path: Path, size: Size | Callable[[Size], Size]) -> Pairs:
    """The training pairs. `size` is the size to train at, or chooses it from the typical size of the targets."""
    with Source(path) as source:
        if not (layout := _paired_layout(source)):
            images = load_images(path, size)
            if alone := [name for name in images.rows if _side(name)]:
                raise SamewiseError(
                    f"{path} has a folder called {alone[0]}, but pairs need condition and target; rename the other."
                )
            return _labelled(images)
        sides, orphans = _without_orphans(layout.domains)
        if not sides["target"]:
            raise SamewiseError(
                f"No target in {path} is named after a condition, as {next(iter(orphans))} shows; "
                "call them condition/NAME.png and target/NAME.png, or target/NAME/*.png."
            )
        pairs = _load(source, sides, size(typical_size_of(source, sides["target"])) if callable(size) else size, "")
    others = (entry for name, entries in layout.domains.items() if not _side(name) for entry in entries)
    skipped = layout.skipped | orphans | {entry.name: "outside the condition and target folders" for entry in others}
    return replace(pairs, summary=completed(pairs.summary, replace(layout, skipped=skipped)))


def load_held_out_pairs(path: Path, training: Pairs) -> Pairs | None:
    """The test pairs, or else the validation pairs, if there are any."""
    if not training.conditions:
        images = load_held_out(path, training.summary.size, list(training.labels))
        return _labelled(images) if images else None
    with Source(path) as source:
        layout = find_layout(source.entries(), path, arrays=True)
        sides = test_split(replace(layout, held_out=_without_orphans(layout.held_out)[0]))
        return _load(source, sides, training.summary.size, "held-out-") if all(sides.values()) else None


def _side(folder: str) -> str | None:
    name = folder.lower().removesuffix("s")
    return name if name in SIDES else None


def _sides(domains: dict[str, list[Entry]]) -> dict[str, list[Entry]]:
    return {side: [entry for name, own in domains.items() if _side(name) == side for entry in own] for side in SIDES}


def _paired_layout(source: Source) -> Layout | None:
    entries = source.entries()
    named = {_side(part) for e in entries if has_image_suffix(e.name, arrays=True) for part in e.name.split("/")[:-1]}
    if not named.issuperset(SIDES):
        return None
    layout = find_layout(entries, source.path, arrays=True)
    return layout if all(_sides(layout.domains).values()) else None


def _labelled(images: ImageSet) -> Pairs:
    labels = np.repeat(np.arange(len(images.rows)), np.diff(images.starts))
    return Pairs(images.summary, None, images, np.stack([labels, np.arange(len(labels))], 1))


def _key(name: str, side: str) -> tuple[str, ...]:
    """A file's path without its side's folder and its suffix."""
    *folders, stem = PurePosixPath(unicodedata.normalize("NFC", name)).with_suffix("").parts
    del folders[next(number for number, folder in enumerate(folders) if _side(folder) == side)]
    return *folders, stem


def _match(conditions: list[str], targets: list[str]) -> tuple[list[tuple[int, int]], dict[str, str]]:
    """The positions of each pair among these names, and why each of the others is left out."""
    keys, skipped = [_key(name, "condition") for name in conditions], {}
    counts = Counter(keys)
    owners, matches = {key: row for row, key in enumerate(keys) if counts[key] == 1}, []
    for row, name in enumerate(targets):
        key = _key(name, "target")
        if (owner := owners.get(key, owners.get(key[:-1]))) is None:
            skipped[name] = "no single condition has its name, or its folder's"
        else:
            matches.append((owner, row))
    used = {owner for owner, _ in matches}
    for row, (name, key) in enumerate(zip(conditions, keys, strict=True)):
        if row not in used:
            skipped[name] = "another condition has its name" if counts[key] > 1 else "no target has its name"
    return sorted(matches), skipped


def _without_orphans(domains: dict[str, list[Entry]]) -> tuple[dict[str, list[Entry]], dict[str, str]]:
    """They are left unread, so that they have no say in the size, the depth or the range."""
    sides = _sides(domains)
    orphans = _match(*([entry.name for entry in sides[side]] for side in SIDES))[1]
    return {side: [entry for entry in own if entry.name not in orphans] for side, own in sides.items()}, orphans


def _load(source: Source, sides: dict[str, list[Entry]], size: Size, split: str) -> Pairs:
    conditions, targets = (load_entries(source, {side: sides[side]}, size, split + side) for side in SIDES)
    matches, bereft = _match(conditions.names, targets.names)
    rows, first, second = np.array(matches), conditions.summary, targets.summary
    if not matches:
        raise SamewiseError(f"No pair in {source.path} has both its files readable; check that they open in a viewer.")
    domains = [replace(first.domains[0], count=len(set(rows[:, 0]))), replace(second.domains[0], count=len(rows))]
    digest = hashlib.sha256((first.digest + second.digest).encode() + rows.tobytes()).hexdigest()
    summary = PairSummary(
        domains, size, second.format, 0, first.skipped | second.skipped | bereft, digest, first.format
    )
    return Pairs(summary, conditions, targets, rows)

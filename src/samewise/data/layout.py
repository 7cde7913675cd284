"""Working out from file names which images are for training, in which domain, and which make tuples."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Annotated

from pydantic import AfterValidator, Field

from samewise.data.decode import SUFFIXES
from samewise.data.source import Entry
from samewise.errors import SamewiseError

# train, Validation, test_set; or, with a domain's letter, CycleGAN's trainA and train_a
SPLIT = re.compile(
    r"(?i:(?P<train>train(ing)?)|val(id(ation)?)?|test(ing)?)"
    r"((?i:[ _-]?(set|data|images))|[_-]?(?P<letter>[A-Z]|(?<=[_-])[a-z]))?"
)
PAIR = re.compile(r"(?P<A>[^\W\d]+)2(?P<B>[^\W\d]+)")  # CycleGAN's monet2photo
TRAIN, HELD_OUT = "/train", "/held-out"  # no folder can have these names
MOST_DOMAINS = 20_000
Folders = tuple[str, ...]  # those that hold a file, outermost first


@dataclass(frozen=True)
class Layout:
    domains: dict[str, list[Entry]]
    held_out: dict[str, list[Entry]]  # by domain, or under "" where the path names none
    skipped: dict[str, str]  # file name to reason


def is_safe_name(name: str) -> bool:
    """Whether a domain's name can be one folder inside an output folder."""
    return bool(name) and not name.startswith(".") and not re.search(r"[/\\\x00-\x1f\ud800-\udfff]|^[A-Za-z]:", name)


def _usable(domains: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(domains)) < max(len(domains), 2) or not all(map(is_safe_name, domains)):
        raise ValueError("domains need two or more distinct folder names")
    return domains


DomainNames = Annotated[tuple[str, ...], Field(max_length=MOST_DOMAINS), AfterValidator(_usable)]


def has_image_suffix(name: str, *, arrays: bool = False) -> bool:
    suffix = "." + name.rpartition(".")[2].lower()
    return suffix in SUFFIXES or (arrays and suffix == ".npy")


def has_pictures(entries: list[Entry]) -> bool:
    """Beside pictures, NumPy files are usually their labels or statistics."""
    return any(has_image_suffix(entry.name) for entry in entries)


def find_layout(entries: list[Entry], origin: Path, *, single: bool = False, arrays: bool = False) -> Layout:
    """`single` allows a set with one domain. With `arrays`, NumPy files count as images even beside pictures."""
    images, skipped, arrays = [], {}, arrays or not has_pictures(entries)
    for entry in entries:
        if has_image_suffix(entry.name, arrays=arrays):
            images.append(entry)
        else:
            skipped[entry.name] = "not an image file"
    if not images:
        raise SamewiseError(f"{origin} holds no images; put each domain's images in a folder of its own inside it.")

    paths = _unwrap([tuple(_composed(entry.name).split("/")[:-1]) for entry in images])
    places = {path: [*_split(path[0]), *path[1:]] if path else [] for path in set(paths)}
    if pairs := _pair_sets(set(paths)):
        places = pairs
    elif _starts_with_splits(list(places.values()), origin):
        places = {path: place or [TRAIN] for path, place in places.items()}
    else:
        places = _splits_inside_domains(set(paths))
    domains: dict[str, list[Entry]] = {}
    held_out: dict[str, list[Entry]] = {}
    first_sets: dict[tuple[object, ...], str] = {}
    for entry, path in zip(images, paths, strict=True):
        split, *folders = places[path]
        if pairs and path:  # each set brings its own copy of a domain that it shares
            copy = *places[path], PurePosixPath(entry.name).name, entry.bytes
            if first_sets.setdefault(copy, path[0]) != path[0]:
                continue
        if split == HELD_OUT:
            held_out.setdefault(folders[0] if folders else "", []).append(entry)
        elif split != TRAIN:
            skipped[entry.name] = "outside the train folder"
        elif not folders:
            skipped[entry.name] = "not inside a domain's folder"
        else:
            domains.setdefault(folders[0], []).append(entry)

    if len(domains) < (1 if single else 2):
        found = f"only one domain ({next(iter(domains))})" if domains else "images but no domain folders"
        raise SamewiseError(f"{origin} has {found}; give a folder with two or more subfolders, one per domain.")
    if len(domains) > MOST_DOMAINS:
        raise SamewiseError(f"{origin} has {len(domains):,} domains; the limit is {MOST_DOMAINS:,}, so merge some.")
    for name in domains:
        if not is_safe_name(name):
            raise SamewiseError(f"{name!r} in {origin} cannot name a domain; rename that folder.")
    return Layout(dict(sorted(domains.items())), held_out, skipped)


def test_split(layout: Layout) -> dict[str, list[Entry]]:
    """The held-out images without the validation images, unless those are all there is."""

    def is_test(entry: Entry) -> bool:
        splits = [folder for folder in entry.name.split("/")[:-1] if _split(folder)[0] == HELD_OUT]
        return splits[-1].lower().startswith("test")

    return {domain: list(filter(is_test, entries)) or entries for domain, entries in layout.held_out.items()}


def match_names(names: dict[str, list[str]]) -> dict[str, list[int]]:
    """For each domain, the positions of the files that have one namesake in every other domain, in matching order."""
    positions = {}
    for domain, own in names.items():
        keys = [_without_domain(name, domain) for name in own]
        counts = Counter(keys)
        positions[domain] = {key: position for position, key in enumerate(keys) if counts[key] == 1}
    shared = sorted(set.intersection(*(set(own) for own in positions.values())))
    return {domain: [own[key] for key in shared] for domain, own in positions.items()}


def _composed(name: str) -> str:
    """macOS writes an accented letter as two characters, and other systems as one."""
    return unicodedata.normalize("NFC", name)


def _without_domain(name: str, domain: str) -> tuple[str, ...]:
    path = PurePosixPath(_composed(name))
    folders = list(path.parent.parts)
    if domain in folders:
        folders.remove(domain)
    else:  # testA
        folders = [folder[:-1] if _split(folder)[1:] else folder for folder in folders if not PAIR.fullmatch(folder)]
    return *folders, path.stem


def _pair_sets(paths: set[Folders]) -> dict[Folders, list[str]] | None:
    """Several of CycleGAN's sets side by side, whose names say what A and B are."""
    places: dict[Folders, list[str]] = {(): [TRAIN]}
    for path in paths - {()}:
        split, *letter = _split(path[1]) if path[1:] else [""]
        if not (pair := PAIR.fullmatch(path[0])) or letter not in (["A"], ["B"]):
            return None
        places[path] = [split, pair[letter[0]], *path[2:]]
    return places


def _unwrap(paths: list[Folders]) -> list[Folders]:
    """Step into a folder that wraps the whole set, as zips often have. One with images of its own is a domain."""
    while len(tops := {path[0] for path in paths if path}) == 1 and _split(*tops)[0] != TRAIN:
        inside = [path for path in paths if path]
        if 2 * sum(len(path) == 1 for path in inside) >= len(inside):
            break
        paths = [path[1:] for path in paths]
    return paths


def _starts_with_splits(places: list[list[str]], origin: Path) -> bool:
    """A folder called train is a split, unless it is a domain like its neighbours, as in car, plane and train."""
    tops = {place[0] for place in places if place}
    others = sorted(tops - {TRAIN, HELD_OUT})
    if TRAIN not in tops or not others:
        return TRAIN in tops
    holds_domains = any(place[:1] == [TRAIN] and place[1:] for place in places)
    if holds_domains and HELD_OUT not in tops:
        raise SamewiseError(
            f"{origin} has images in {others[0]} beside a train folder, which could be a split or a domain; "
            "give the train folder itself, or rename it."
        )
    return holds_domains


def _splits_inside_domains(paths: set[Folders]) -> dict[Folders, list[str]]:
    """All is for training, but for test/cat beside cat, and cat/test beside cat/train."""
    domains = {path[0] for path in paths if path}
    split_domains = {path[0] for path in paths if path[1:] and _split(path[1]) == [TRAIN]}
    test_folders = {path[0] for path in paths if path[1:] and _split(path[0]) == [HELD_OUT] and path[1] in domains}

    def place(path: Folders) -> list[str]:
        if path and path[0] in test_folders:
            return [HELD_OUT, *path[1:]]
        inside = len(path) > 1 and path[0] in split_domains and _split(path[1]) == [HELD_OUT]
        return [HELD_OUT if inside else TRAIN, *path]

    return {path: place(path) for path in paths}


def _split(folder: str) -> list[str]:
    """The split that a folder names, then its domain if it names one too. Any other folder stays as it is."""
    if not (match := SPLIT.fullmatch(folder)):
        return [folder]
    return [TRAIN if match["train"] else HELD_OUT, *(match["letter"] or "")]

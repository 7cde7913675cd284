"""Working out from file names which images are for training, and in which domain."""

import re
from dataclasses import dataclass
from pathlib import Path

from samewise.data.decode import SUFFIXES
from samewise.data.source import Entry
from samewise.errors import SamewiseError

HELD_OUT = {"val", "valid", "validation", "test"}
SPLIT_AND_DOMAIN = re.compile(r"(train|val|test)_?([A-Z])")  # CycleGAN's trainA


@dataclass(frozen=True)
class Layout:
    domains: dict[str, list[Entry]]
    held_out: int
    skipped: dict[str, str]  # file name to reason


def is_safe_name(name: str) -> bool:
    """Whether a domain's name can be one folder inside an output folder."""
    return bool(name) and not name.startswith(".") and not re.search(r"[/\\\x00-\x1f\ud800-\udfff]|^[A-Za-z]:", name)


def find_layout(entries: list[Entry], origin: Path) -> Layout:
    images, skipped = [], {}
    for entry in entries:
        if "." + entry.name.rpartition(".")[2].lower() in SUFFIXES:
            images.append(entry)
        else:
            skipped[entry.name] = "not an image file"
    if not images:
        raise SamewiseError(f"{origin} holds no images; put each domain's images in a folder of its own inside it.")

    paths = _unwrap([entry.name.split("/")[:-1] for entry in images])
    has_splits = _has_splits(paths)
    domains: dict[str, list[Entry]] = {}
    held_out = 0
    for entry, path in zip(images, paths, strict=True):
        split, *folders = [*_split(path[0]), *path[1:]] if has_splits and path else ["train", *path]
        if split in HELD_OUT:
            held_out += 1
        elif split != "train":
            skipped[entry.name] = "outside the train folder"
        elif not folders:
            skipped[entry.name] = "not inside a domain's folder"
        else:
            domains.setdefault(folders[0], []).append(entry)

    if len(domains) < 2:
        found = f"only one domain ({next(iter(domains))})" if domains else "images but no domain folders"
        raise SamewiseError(f"{origin} has {found}; give a folder with two or more subfolders, one per domain.")
    for name in domains:
        if not is_safe_name(name):
            raise SamewiseError(f"{name!r} in {origin} cannot name a domain; rename that folder.")
    return Layout(dict(sorted(domains.items())), held_out, skipped)


def _unwrap(paths: list[list[str]]) -> list[list[str]]:
    """Step into a folder that wraps the whole set, as zips often have. One with images of its own is a domain."""
    while len(tops := {path[0] for path in paths if path}) == 1 and _split(*tops)[0] != "train":
        inside = [path for path in paths if path]
        if 2 * sum(len(path) == 1 for path in inside) >= len(inside):
            break
        paths = [path[1:] for path in paths]
    return paths


def _has_splits(paths: list[list[str]]) -> bool:
    """A folder called train is a split, unless it is a domain like its neighbours, as in car, plane and train."""
    parts = [[*_split(path[0]), *path[1:]] for path in paths if path]
    splits = {split for split, *_ in parts}
    holds_domains = any(split == "train" and folders for split, *folders in parts)
    return "train" in splits and (holds_domains or splits <= {"train", *HELD_OUT})


def _split(folder: str) -> list[str]:
    """The split that a top folder names, then its domain if it names one too."""
    if match := SPLIT_AND_DOMAIN.fullmatch(folder):
        return list(match.groups())
    return [folder.lower()]

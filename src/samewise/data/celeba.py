"""Domains from the attributes of CelebA (Liu, Luo, Wang and Tang), out of a copy that the user has."""

import re
import shutil
from pathlib import Path, PurePosixPath

import numpy as np

from samewise import files
from samewise.data.attributes import NUMBER, Attributes, Flags
from samewise.data.decode import SUFFIXES
from samewise.data.source import Entry, Source
from samewise.errors import SamewiseError
from samewise.progress import say, track

CELEBA5 = "Black_Hair,Blond_Hair,Eyeglasses,Mustache,Pale_Skin"
TABLE = re.compile(r"list_attr_celeba\.(txt|csv)", re.IGNORECASE)
LAST_TRAIN, LAST_VAL = 162_770, 182_637  # the official partition, which keeps each person in one split


def write_celeba(out: Path, path: Path, attributes: str) -> None:
    """Copy each face into the rarest domain that it fits, so that none is in two and rare domains stay large.

    `attributes` has commas between domains, as in `Male+Smiling,not_Male+Smiling`. One alone is set against the rest.
    """
    files.require_vacant(out)
    if not path.exists():
        raise SamewiseError(f"{path} does not exist; give a folder or zip with CelebA's faces and attributes.")
    with Source(path) as source:
        entries = source.entries()
        table = _read_table(source, entries)
        numbers, fits = table.numbers, _domains(attributes, table)
        if faces := _faces(entries):
            _copy(out, source, faces, numbers, fits)
        elif packed := next(path.rglob("img_align_celeba.zip"), None):
            with Source(packed) as archive:
                _copy(out, archive, _faces(archive.entries()), numbers, fits)
        else:
            raise SamewiseError(f"{path} has no faces with names like 000001.jpg; put img_align_celeba inside it.")


def _read_table(source: Source, entries: list[Entry]) -> Attributes:
    entry = next((entry for entry in entries if TABLE.fullmatch(PurePosixPath(entry.name).name)), None)
    if entry is None:
        raise SamewiseError(f"{source.path} has no list_attr_celeba.txt or .csv; put CelebA's attributes inside it.")
    with source.open(entry) as file:
        return Attributes(file.read(), entry.name)


def _domains(attributes: str, table: Attributes) -> dict[str, Flags]:
    def condition(word: str) -> tuple[str, Flags]:
        if not word.lower().startswith("not_"):
            return table.column(word)
        name, flags = table.column(word[len("not_") :])
        return f"not_{name}", ~flags

    fits: dict[str, Flags] = {}
    for domain in attributes.split(","):
        names, flags = zip(*(condition(word.strip()) for word in domain.split("+")), strict=True)
        fits["+".join(names)] = np.logical_and.reduce(flags)
    if len(fits) == 1:
        ((name, flag),) = fits.items()
        fits["rest" if "+" in name else name.removeprefix("not_") if name.startswith("not_") else f"not_{name}"] = ~flag
    return fits


def _faces(entries: list[Entry]) -> dict[int, Entry]:
    """By number. Where a folder also has the uncropped photos, the aligned ones win."""
    images = [e for e in entries if NUMBER.search(e.name) and PurePosixPath(e.name).suffix.lower() in SUFFIXES]
    return {int(NUMBER.findall(entry.name)[-1]): entry for entry in [e for e in images if "align" in e.name] or images}


def _copy(out: Path, source: Source, faces: dict[int, Entry], numbers: list[int], fits: dict[str, Flags]) -> None:
    free = np.isin(numbers, list(faces))
    chosen: dict[int, str] = {}
    if not free.all():
        say(f"{free.sum():,} of the table's {len(free):,} faces are present.")
    for domain in sorted(fits, key=lambda name: (fits[name].sum(), name)):
        own = np.compress(free & fits[domain], numbers).tolist()
        if not any(number <= LAST_TRAIN for number in own):
            raise SamewiseError(f"No training face is left for {domain}; choose other attributes.")
        chosen |= dict.fromkeys(own, domain)
        free &= ~fits[domain]
    staging = out / ".partial"  # hidden, so that half a set is never taken for a whole one
    shutil.rmtree(staging, ignore_errors=True)
    for number, domain in track(chosen.items(), len(chosen), "Copying faces"):
        split = "train" if number <= LAST_TRAIN else "val" if number <= LAST_VAL else "test"
        with source.open(faces[number]) as file:
            files.write(staging / split / domain / PurePosixPath(faces[number].name).name, file.read(), durable=False)
    for folder in sorted(staging.iterdir(), key=lambda folder: folder.name == "train"):
        folder.rename(out / folder.name)
    staging.rmdir()

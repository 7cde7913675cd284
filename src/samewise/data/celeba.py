"""Domains from the attributes of CelebA (Liu, Luo, Wang and Tang), out of a copy that the user has."""

import re
import shutil
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from samewise import files
from samewise.data.decode import SUFFIXES
from samewise.data.source import Entry, Source
from samewise.errors import SamewiseError
from samewise.progress import say, track

CELEBA5 = "Black_Hair,Blond_Hair,Eyeglasses,Mustache,Pale_Skin"
TABLE = re.compile(r"list_attr_celeba\.(txt|csv)", re.IGNORECASE)
NUMBER = re.compile(r"(?<!\d)(\d{6})\.\w+$")
LAST_TRAIN, LAST_VAL = 162_770, 182_637  # the official partition, which keeps each person in one split
VALUES, OTHER = {"1": 1, "0": 0, "-1": 0}, 2
Flags = NDArray[np.bool_]


def write_celeba(out: Path, path: Path, attributes: str) -> None:
    """Copy each face into the rarest domain that it fits, so that none is in two and rare domains stay large.

    `attributes` has commas between domains, as in `Male+Smiling,not_Male+Smiling`. One alone is set against the rest.
    """
    files.require_vacant(out)
    if not path.exists():
        raise SamewiseError(f"{path} does not exist; give a folder or zip with CelebA's faces and attributes.")
    with Source(path) as source:
        entries = source.entries()
        numbers, columns = _read_table(source, entries)
        fits = _domains(attributes, columns)
        if faces := _faces(entries):
            _copy(out, source, faces, numbers, fits)
        elif packed := next(path.rglob("img_align_celeba.zip"), None):
            with Source(packed) as archive:
                _copy(out, archive, _faces(archive.entries()), numbers, fits)
        else:
            raise SamewiseError(f"{path} has no faces with names like 000001.jpg; put img_align_celeba inside it.")


def _read_table(source: Source, entries: list[Entry]) -> tuple[list[int], dict[str, Flags]]:
    """The original has spaces and no heading over the file names. Kaggle's has commas, and that heading."""
    entry = next((entry for entry in entries if TABLE.fullmatch(PurePosixPath(entry.name).name)), None)
    if entry is None:
        raise SamewiseError(f"{source.path} has no list_attr_celeba.txt or .csv; put CelebA's attributes inside it.")
    with source.open(entry) as file:
        try:
            lines = file.read().decode("utf-8-sig").splitlines()
        except UnicodeDecodeError:
            raise SamewiseError(f"{entry.name} is not UTF-8 text; save it as UTF-8.") from None
    rows = ((number, re.findall(r'[^\s,;"]+', line)) for number, line in enumerate(lines, 1))
    rows = ((number, cells) for number, cells in rows if len(cells) > 1)  # the original starts with its count
    headings, values = next(rows, (0, []))[1], bytearray()
    numbers: list[int] = []
    for line, cells in rows:
        if not numbers and len(cells) == len(headings) + 1:
            headings.insert(0, "")
        name = next(filter(None, map(NUMBER.search, cells)), None)
        if not name or len(cells) != len(headings):
            raise SamewiseError(
                f"Line {line} of {entry.name} needs a name like 000001.jpg and a value under each heading; "
                "repair it or fetch the table again."
            )
        numbers.append(int(name[1]))
        values.extend(VALUES.get(cell.removesuffix(".0"), OTHER) for cell in cells)
    if not numbers:
        raise SamewiseError(f"{entry.name} has no rows; fetch the table again.")
    columns = zip(headings, np.frombuffer(values, np.uint8).reshape(len(numbers), -1).T, strict=True)
    return numbers, {heading: column == 1 for heading, column in columns if heading and OTHER not in column}


def _domains(attributes: str, columns: dict[str, Flags]) -> dict[str, Flags]:
    known = {name.lower(): (name, column) for name, column in columns.items()}
    known |= {f"not_{key}": (f"not_{name}", ~column) for key, (name, column) in known.items()}
    fits: dict[str, Flags] = {}
    for domain in attributes.split(","):
        words = [word.strip() for word in domain.split("+")]
        if unknown := [word for word in words if word.lower() not in known]:
            raise SamewiseError(
                f"The table has no column {unknown[0]!r} with only 1 and -1; it has {', '.join(columns) or 'none'}."
            )
        names, flags = zip(*(known[word.lower()] for word in words), strict=True)
        fits["+".join(names)] = np.logical_and.reduce(flags)
    if len(fits) == 1:
        ((name, flag),) = fits.items()
        fits["rest" if "+" in name else name.removeprefix("not_") if name.startswith("not_") else f"not_{name}"] = ~flag
    return fits


def _faces(entries: list[Entry]) -> dict[int, Entry]:
    """By number. Where a folder also has the uncropped photos, the aligned ones win."""
    images = [e for e in entries if NUMBER.search(e.name) and PurePosixPath(e.name).suffix.lower() in SUFFIXES]
    return {int(NUMBER.findall(entry.name)[0]): entry for entry in [e for e in images if "align" in e.name] or images}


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

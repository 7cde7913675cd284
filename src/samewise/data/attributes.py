"""CelebA's table of attributes: the original, Kaggle's, or either as a spreadsheet saves it."""

import csv
import re
from functools import lru_cache
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from samewise.errors import SamewiseError

NUMBER = re.compile(r"(?<!\d)(\d{6})\.[A-Za-z]\w*(?!\w)")  # of a face, in its file's name
OTHER = 2
Flags = NDArray[np.bool_]


class Attributes:
    """`numbers` has each row's face. A bad cell matters only in a column that is asked for."""

    def __init__(self, content: bytes, name: str) -> None:
        try:
            self.name, self.lines = name, content.decode("utf-8-sig").splitlines()
        except UnicodeDecodeError:
            raise SamewiseError(f"{name} is not UTF-8 text; save it as UTF-8.") from None
        first = next((place for place, line in enumerate(self.lines) if NUMBER.search(line)), None)
        if not first:
            raise SamewiseError(f"{name} needs headings, then rows with names like 000001.jpg; fetch the table again.")
        self.delimiter = next((mark for mark in "\t;," if mark in self.lines[first]), None)
        # Titles and counts may stand above the headings. The original has none over the file names.
        headings = max(map(self._cells, self.lines[:first]), key=lambda cells: len(set(cells)))
        missing = len(self._cells(self.lines[first])) == len(headings) + 1
        self.headings = [""] * missing + ["_".join(heading.split()) for heading in headings]
        self.numbers: list[int] = []
        self.places, values = list[int](), bytearray()
        for place, cells in enumerate(map(self._cells, self.lines[first:]), first):
            if not "".join(cells).strip():
                continue
            if not (face := NUMBER.search(self.lines[place])) or len(cells) != len(self.headings):
                raise SamewiseError(
                    f"Line {place + 1} of {name} needs a name like 000001.jpg and a value under each heading; "
                    "repair it or fetch the table again."
                )
            self.numbers.append(int(face[1]))
            self.places.append(place)
            values.extend(map(_value, cells))
        self.values = np.frombuffer(values, np.uint8).reshape(len(self.numbers), -1)

    def column(self, wanted: str) -> tuple[str, Flags]:
        """Its heading as the table spells it, and whether each face has the attribute."""
        found = [number for number, heading in enumerate(self.headings) if heading.lower() == wanted.lower()]
        if len(found) != 1:
            known = ", ".join(compress(self.headings, self.values.min(0) < OTHER))
            problem = "more than one" if found else "no"
            raise SamewiseError(f"The table has {problem} column {wanted!r}; it has {known}.")
        values = self.values[:, found[0]]
        if OTHER in values:
            place = self.places[values.argmax()]
            cell = self._cells(self.lines[place])[found[0]]
            raise SamewiseError(f"Line {place + 1} of {self.name} has {cell!r} under {wanted}; make it 1 or -1.")
        return self.headings[found[0]], values == 1

    def _cells(self, line: str) -> list[str]:
        if self.delimiter:  # a line at a time, so that a stray quote cannot swallow the next
            return next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True))
        return line.replace('"', "").split()


@lru_cache(maxsize=256)
def _value(cell: str) -> int:
    text = cell.strip().lower().replace("\u2212", "-").replace(",", ".")
    try:
        return {1.0: 1, 0.0: 0, -1.0: 0}.get(float({"true": "1", "false": "0"}.get(text, text)), OTHER)
    except ValueError:
        return OTHER

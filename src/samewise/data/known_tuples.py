"""The few true tuples that a user may have beside unpaired images."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from samewise.data.cache import load_images
from samewise.data.depth import format_for, to_tensor
from samewise.data.images import ImageSet, Summary
from samewise.data.layout import match_names
from samewise.data.pixel_format import PixelFormat
from samewise.errors import SamewiseError


@dataclass(frozen=True)
class KnownTuples:
    images: ImageSet
    rows: NDArray[np.int64]  # (tuple, domain)
    format: PixelFormat

    def read(self, rows: NDArray[np.int64]) -> Tensor:
        """On the training images' scale, with the leading sides of `rows`."""
        return to_tensor(self.images.pixels[rows.ravel()], self.format).unflatten(0, rows.shape)

    @property
    def unmatched(self) -> list[str]:
        """Files that are in no tuple."""
        names = (self.images.names[row] for row in np.setdiff1d(np.arange(len(self.images.names)), self.rows))
        return sorted([*names, *self.images.summary.skipped])


def load_known_tuples(path: Path, training: Summary) -> KnownTuples:
    """`path` has a folder for each domain, and files of one name make a tuple."""
    if not path.exists():
        raise SamewiseError(f"{path} does not exist; the pairs must be a folder or zip with a folder for each domain.")
    images, wanted = load_images(path, training.size), [domain.name for domain in training.domains]
    if list(images.rows) != wanted:
        raise SamewiseError(
            f"The pairs in {path} have the domains {', '.join(images.rows)}; "
            f"give them those of the data, {', '.join(wanted)}."
        )
    matches = match_names({domain: [images.names[row] for row in rows] for domain, rows in images.rows.items()})
    rows = np.array(list(matches.values()), np.int64).T + images.starts[:-1]
    if not len(rows):
        raise SamewiseError(f"No file in {path} has a namesake in every domain; give the members of a pair one name.")
    return KnownTuples(images, rows, format_for(images.pixels[rows.ravel()], training.format))

"""A flow to look at: its mask, and its targets beside real ones."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from samewise.data.decode import Pixels
from samewise.data.folders import require_free
from samewise.data.pairs import Pairs
from samewise.data.pixel_format import PixelFormat, eight_bit
from samewise.data.write import as_shown, write_grid
from samewise.flow.ensembles import Request

CLOSED, BARELY_OPEN, WIDE_OPEN = (30, 35, 50), (190, 80, 30), (255, 235, 130)
TILE, MEMBERS = 64, 6
HEADINGS = "condition", "real", *(f"sample {number}" for number in range(MEMBERS))


def write_mask(stem: Path, masks: list[Tensor]) -> Path:
    require_free(stem)
    tiles = np.full((len(masks), max(map(len, masks)), TILE, TILE, 3), 255, np.uint8)
    for row, mask in zip(tiles, masks, strict=True):
        # By the largest entry, so that a lone open one survives where a level is larger than a tile.
        values = F.adaptive_max_pool2d(mask, TILE).numpy()[..., None]
        row[: len(mask)] = np.where(values > 0, BARELY_OPEN + values * np.subtract(WIDE_OPEN, BARELY_OPEN), CLOSED)
    return write_grid(stem, tiles, eight_bit(3), [f"channel {number}" for number in range(tiles.shape[1])])


def examples(pairs: Pairs, ensemble: Callable[[Pixels, Request], Iterator[Pixels]], pixels: PixelFormat) -> Pixels:
    """8-bit (row, column, height, width, 3), under `HEADINGS`. A label leaves its column white."""
    count = 8 if max(pairs.summary.size) <= 128 else 3
    rows = np.stack([group[0] for group in pairs.groups[:count]])
    conditions = pairs.conditions_at(rows[:, 0])
    targets = pairs.targets.pixels[rows[:, 1]], *ensemble(conditions, Request(MEMBERS, 0, 1))
    columns = [as_shown(column, pixels) for column in targets]
    first = as_shown(conditions, pairs.conditions.summary.format) if pairs.conditions else np.full_like(columns[0], 255)
    return np.stack([first, *columns], 1)

"""Weights in torch's format from before 1.6, as those of LPIPS and many other published networks are.

Torch opens that format only by unpickling whatever it holds, which can run code. This reads tensors and nothing else.
"""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

HEADERS = 3  # a magic number, a version and the writer's platform
STORAGES = {"FloatStorage": "<f4", "DoubleStorage": "<f8", "HalfStorage": "<f2", "LongStorage": "<i8"}


class _Reader(pickle.Unpickler):
    """Gives each tensor as its description: ((key, type), offset, shape, strides)."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if module == "torch._utils" and name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
            return lambda *description: description[:4]
        if module in ("torch", "torch.cuda") and name in STORAGES:
            return STORAGES[name]
        raise pickle.UnpicklingError(f"{module}.{name} is not part of a tensor")

    def persistent_load(self, saved: Any) -> tuple[str, str]:
        _, dtype, key, _, _, view = saved
        if view is not None:
            raise pickle.UnpicklingError("views of storages are not supported")
        return key, dtype


def read_old_weights(path: Path) -> dict[str, Tensor]:
    with path.open("rb") as file:
        *_, described, keys = (_Reader(file, encoding="utf-8").load() for _ in range(HEADERS + 2))
        rest = memoryview(file.read())
    dtypes, storages = dict(storage for storage, *_ in dict(described).values()), {}
    for key in keys:  # each is its length, then its numbers
        numbers = np.frombuffer(rest, dtypes[key], int.from_bytes(rest[:8], "little"), 8)
        storages[key], rest = torch.tensor(numbers), rest[8 + numbers.nbytes :]
    return {
        name: storages[key].as_strided(shape, strides, offset)
        for name, ((key, _), offset, shape, strides) in described.items()
    }

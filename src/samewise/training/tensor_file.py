"""Named tensors with a JSON description, in one safetensors file. Models and training states are such files."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from samewise import files
from samewise.errors import SamewiseError

FORMAT_VERSION = 1
KEY = "samewise"  # a single key, because safetensors writes several in a random order


def write_tensors(path: Path, tensors: dict[str, Tensor], description: dict[str, Any]) -> None:
    metadata = {KEY: json.dumps({"format_version": FORMAT_VERSION, **description})}
    files.write(path, save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, metadata))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    with _opened(path) as (file, description):
        return {name: file.get_tensor(name) for name in file.keys()}, description  # noqa: SIM118


def read_description(path: Path) -> dict[str, Any]:
    with _opened(path) as (_, description):
        return description


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, dict[str, Any]]]:
    try:
        with safe_open(path, "pt") as file:
            description = json.loads(file.metadata()[KEY])
            if (version := description.pop("format_version")) > FORMAT_VERSION:
                raise SamewiseError(f"{path} has format version {version}, from a newer samewise; upgrade to open it.")
            yield file, description
    except SafetensorError, AttributeError, KeyError, RecursionError, TypeError, ValueError:
        raise SamewiseError(f"{path} is cut short or was not written by samewise; use a complete copy.") from None

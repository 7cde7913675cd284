"""A JSON, TOML or YAML file of keys and values."""

import json
import tomllib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from samewise.errors import SamewiseError

MOST_BYTES = 2**20


def _table(items: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    """A key may be spelt as on the command line."""
    table: dict[str, Any] = {}
    for written, value in items:
        if (key := str(written).strip().lstrip("-").replace("-", "_")) in table:
            raise ValueError(f"{key} is given twice")
        table[key] = _table(value.items()) if isinstance(value, dict) else value
    return table


def _yaml(content: bytes) -> Any:
    return YAML(typ="safe", pure=True).load(content) or {}


READERS: dict[str, Callable[[bytes], Any]] = {
    ".json": lambda content: json.loads(content, object_pairs_hook=_table),
    ".toml": lambda content: tomllib.loads(content.decode("utf-8-sig")),
    ".yaml": _yaml,
    ".yml": _yaml,
}


def read_table(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise SamewiseError(f"{path} is not a file; give a config file.")
    if path.suffix.lower() not in READERS or path.stat().st_size > MOST_BYTES:
        raise SamewiseError(f"{path} is not a config file; give one of up to 1 MiB that ends in {', '.join(READERS)}.")
    try:
        content = READERS[path.suffix.lower()](path.read_bytes())
        if not isinstance(content, dict):
            raise ValueError("it holds no keys with values")
        return _table(content.items())
    except UnicodeDecodeError:
        raise SamewiseError(f"{path} is not UTF-8 text; save it as UTF-8.") from None
    except (ValueError, YAMLError, RecursionError) as error:
        raise SamewiseError(f"{path} cannot be read ({' '.join(str(error).split()):.300}); correct it.") from None

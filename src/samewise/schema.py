"""Checking users' values against typed dataclasses, and saying in one sentence what is wrong."""

import dataclasses
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Annotated, Any, get_args, get_type_hints

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, ValidationError

from samewise.errors import SamewiseError

STRICT = ConfigDict(extra="forbid", allow_inf_nan=False)


def _rising(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError("give the start, then a later end")
    return ends


Share = Annotated[float, Field(ge=0, le=1)]
Part = Annotated[float, Field(ge=0, lt=1)]  # a share that leaves something over
Weight = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(ge=1)]
Ramp = Annotated[tuple[Part, Part], AfterValidator(_rising)]


def validated[T](schema: type[T], /, **values: Any) -> T:
    try:
        return schema(**values)
    except ValidationError as error:
        unknown = [problem for problem in error.errors() if problem["type"] == "unexpected_keyword_argument"]
        problem = (unknown or error.errors())[0]
        key, reason = ".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")
        if unknown:
            raise SamewiseError(describe_unknown(key, list(keys_of(schema)))) from None
        if problem["type"] == "missing":
            raise SamewiseError(f"{key} is missing; give it a value.") from None
        subject = f"{key} = {problem['input']!r:.60} is not valid" if key else "The options clash"
        raise SamewiseError(f"{subject}: {reason[0].lower()}{reason[1:]}.") from None


def keys_of(schema: Any) -> Iterator[str]:
    """Those of inner dataclasses too, as `outer.inner`."""
    for inner in get_args(schema):
        yield from keys_of(inner)
    if isinstance(schema, type) and dataclasses.is_dataclass(schema):
        for field in dataclasses.fields(schema):
            yield field.name
            yield from (f"{field.name}.{key}" for key in keys_of(get_type_hints(schema)[field.name]))


def describe_unknown(key: str, known: list[str]) -> str:
    """It suggests the nearest name at any depth, since a key may be in the wrong place as well as mistyped."""
    place, _, name = key.rpartition(".")
    by_name = {own.rpartition(".")[2]: own for own in sorted(known, key=lambda own: own.rpartition(".")[0] == place)}
    if close := get_close_matches(name.lower(), by_name, 1):
        return f"There is no setting called {key}; did you mean {by_name[close[0]]}?"
    beside = [own.rpartition(".")[2] for own in known if own.rpartition(".")[0] == place]
    return f"There is no setting called {key}; choose from {', '.join(beside or known)}."


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Tables are merged key by key. Any other value is replaced."""
    return base | {
        key: merged(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in changes.items()
    }


def as_json(value: Any) -> dict[str, Any]:
    return TypeAdapter(type(value)).dump_python(value, mode="json")

"""What `config.json` holds: the request, what was chosen for it, and any further budgets."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

from pydantic.dataclasses import dataclass

from samewise.choices import Device, Kind, Precision
from samewise.errors import SamewiseError
from samewise.schema import STRICT, validated
from samewise.training.options import Allowance, Options, Size, check_options

# The options that a repeat may change and still keep its plan.
FREE = "minutes", "images", "seed", "micro_batch", "device", "devices", "precision", "vgg_weights", "tensorboard"


@dataclass(frozen=True, config=STRICT)
class Plan:
    """What was chosen once the data had been read. A resumed run keeps to it, on the machine that it finds."""

    size: Size
    data_digest: str  # empty until the run has begun
    device: Device
    precision: Precision
    settings: dict[str, Any]  # the kind's own
    request_digest: str = ""
    parent_digest: str = ""  # of the model that it started from


@dataclass(frozen=True, config=STRICT)
class RunConfig:
    kind: Kind
    data: Path
    options: Options
    plan: Plan | None = None
    extensions: tuple[Allowance, ...] = ()  # further budgets, each taken when the one before is used up
    format_version: Literal[1] = 1

    def __post_init__(self) -> None:
        check_options(self.kind, self.options)

    @property
    def has_begun(self) -> bool:
        return bool(self.plan and self.plan.data_digest)

    @property
    def request_digest(self) -> str:
        """Of the options that a plan is made from, so that one is never repeated against other options."""
        shaping = (
            self.kind,
            {k: v for k, v in asdict(self.options).items() if k not in FREE and v not in (None, (), {})},
        )
        return hashlib.sha256(json.dumps(shaping, default=str, sort_keys=True).encode()).hexdigest()[:16]


def run_config(fields: dict[str, Any], origin: Path) -> RunConfig:
    if isinstance(version := fields.get("format_version"), int) and version > 1:
        raise SamewiseError(f"{origin} has format version {version}, from a newer samewise; upgrade to open it.")
    try:
        return validated(RunConfig, **fields)
    except SamewiseError as error:
        raise SamewiseError(f"In {origin}: {error}") from None

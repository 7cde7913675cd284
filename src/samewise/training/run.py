"""The run folder. Light to import, so that a run exists, and can be resumed, from its first moment."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import TypeAdapter
from pydantic.dataclasses import dataclass

from samewise import files
from samewise.errors import SamewiseError
from samewise.schema import STRICT, validated
from samewise.training.options import Allowance, Device, Kind, Options, Precision, Size, check_options
from samewise.training.table_file import read_table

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


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.config = folder / "config.json"
        self.model = folder / "model.safetensors"
        self.best = folder / "best.safetensors"
        self.last = folder / "last.safetensors"
        self.teacher = folder / "teacher.safetensors"
        self.state = folder / "state.safetensors"
        self.log = folder / "log.jsonl"
        self.previews = folder / "previews"
        self.board = folder / "tensorboard"
        self.report = folder / "report.html"
        self.lock = folder / ".lock"

    def model_at(self, images: int) -> Path:
        """Where a finished model stays when its run is extended."""
        return self.folder / f"model-{images:010d}.safetensors"

    def require_new(self) -> None:
        if self.config.exists():
            raise SamewiseError(
                f"{self.folder} already holds a run; continue it with `samewise resume`, or choose another folder."
            )
        files.require_vacant(self.folder)

    def require_started(self) -> None:
        if not self.config.is_file():
            raise SamewiseError(f"{self.folder} is not a run folder; start a run with `samewise train`.")

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other trainers out. The system releases the lock however this process ends."""
        with files.writing(self.folder):
            try:
                lock = FileLock(self.lock).acquire(blocking=False)
            except Timeout:
                raise SamewiseError(f"Another process is training in {self.folder}; stop it or wait for it.") from None
        with lock:
            yield

    def read_config(self) -> RunConfig:
        return run_config(read_table(self.config), self.config)

    def write_config(self, config: RunConfig) -> None:
        files.write(self.config, TypeAdapter(RunConfig).dump_json(config, indent=2) + b"\n")

    def append_log(self, record: dict[str, Any]) -> None:
        with files.writing(self.log), self.log.open("a") as file:
            file.write(json.dumps(record) + "\n")

    def read_log(self) -> list[dict[str, Any]]:
        """Whole lines only, since a trainer may be writing the last."""
        return [json.loads(line) for line in self.log.read_text().split("\n")[:-1]] if self.log.exists() else []

    def rewind_log(self, length: int) -> None:
        """Drop what was logged after the state that training goes on from."""
        with files.writing(self.log):
            self.log.touch()
            os.truncate(self.log, self.log.read_bytes().rfind(b"\n", 0, length) + 1)

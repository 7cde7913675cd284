"""The run folder. Light to import, so that a run exists, and can be resumed, from its first moment."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError
from pydantic.dataclasses import dataclass

from samewise import files
from samewise.errors import SamewiseError
from samewise.training.options import STRICT, Device, Kind, Options, Precision, Size, check_options


@dataclass(frozen=True, config=STRICT)
class Plan:
    """What was chosen once the data had been read. A resumed run keeps to it, on the machine that it finds."""

    size: Size
    data_digest: str
    device: Device
    precision: Precision
    settings: dict[str, Any]  # the kind's own


@dataclass(frozen=True, config=STRICT)
class RunConfig:
    kind: Kind
    data: Path
    options: Options
    plan: Plan | None = None
    format_version: Literal[1] = 1

    def __post_init__(self) -> None:
        check_options(self.kind, self.options)


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.config = folder / "config.json"
        self.model = folder / "model.safetensors"
        self.teacher = folder / "teacher.safetensors"
        self.state = folder / "state.safetensors"
        self.log = folder / "log.jsonl"
        self.previews = folder / "previews"
        self.report = folder / "report.html"
        self.lock = folder / ".lock"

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
        try:
            lock = FileLock(self.lock).acquire(blocking=False)
        except Timeout:
            raise SamewiseError(f"Another process is training in {self.folder}; stop it or wait for it.") from None
        with lock:
            yield

    def read_config(self) -> RunConfig:
        try:
            return TypeAdapter(RunConfig).validate_json(self.config.read_bytes())
        except ValidationError as error:
            problem = error.errors()[0]
            where = ".".join(map(str, problem["loc"]))
            raise SamewiseError(f"{self.config} is not valid ({where}: {problem['msg']}); restore it.") from None

    def write_config(self, config: RunConfig) -> None:
        files.write(self.config, TypeAdapter(RunConfig).dump_json(config, indent=2) + b"\n")

    def append_log(self, record: dict[str, Any]) -> None:
        with self.log.open("a") as file:
            file.write(json.dumps(record) + "\n")

    def read_log(self) -> list[dict[str, Any]]:
        """Whole lines only, since a trainer may be writing the last."""
        return [json.loads(line) for line in self.log.read_text().split("\n")[:-1]] if self.log.exists() else []

    def rewind_log(self, length: int) -> None:
        """Drop what was logged after the state that training goes on from."""
        self.log.touch()
        os.truncate(self.log, min(length, self.log.stat().st_size))

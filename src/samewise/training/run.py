"""The run folder. Light to import, so that a run exists, and can be resumed, from its first moment."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from samewise import files
from samewise.errors import SamewiseError
from samewise.training.run_config import RunConfig, run_config
from samewise.training.table_file import read_table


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

    @property
    def is_run(self) -> bool:
        """Other tools also keep a config.json beside a model."""
        return self.config.is_file() and self.log.is_file()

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
        """Whole lines only, since a trainer may be writing the last, and a power cut may have spoilt another."""
        records = []
        for line in self.log.read_bytes().splitlines() if self.log.exists() else ():
            with suppress(ValueError):
                records.append(json.loads(line))
        return records

    def rewind_log(self, length: int) -> None:
        """Drop what was logged after the state that training goes on from."""
        with files.writing(self.log):
            self.log.touch()
            os.truncate(self.log, self.log.read_bytes().rfind(b"\n", 0, length) + 1)

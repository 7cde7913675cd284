"""What a run writes as it goes, apart from its saves: the log, previews, the best model and TensorBoard's events."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from samewise import files
from samewise.training.run import Run
from samewise.training.running_scores import Scores
from samewise.training.tensor_file import read_description
from samewise.training.trainee import Trainee


class Records:
    """`images` is how many the run had seen when this sitting began."""

    def __init__(self, trainee: Trainee[Any], run: Run, images: int, *, tensorboard: bool) -> None:
        self.trainee, self.run = trainee, run
        self.best = read_description(run.best).get("score", 0) if run.best.exists() else 0
        self.board = Board(run.board, images) if tensorboard else None

    def judge(self, scores: Scores) -> dict[str, float]:
        """The overall score, if there is one. A model that beats all before it is kept."""
        if (score := self.trainee.overall(scores)) is None:
            return {}
        if score >= self.best:
            self.best = score
            self.trainee.delivered().save(self.run.best, score)
        return {"score": score}

    def log(self, record: dict[str, Any]) -> None:
        self.run.append_log(record)
        if self.board:
            self.board.add_numbers(record)

    def preview(self, images: int) -> None:
        self.trainee.write_preview(stem := self.run.previews / f"{images:010d}")
        if self.board:
            self.board.add_preview(stem.with_suffix(".png"), images)

    def close(self) -> None:
        if self.board:
            self.board.close()


class Board:
    """Its steps are images seen."""

    def __init__(self, folder: Path, images: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self.folder = folder
        with files.writing(folder):  # an absolute path, which it cannot take for an address
            self.writer = SummaryWriter(folder.resolve(), purge_step=images + 1, flush_secs=10)

    def add_numbers(self, record: dict[str, Any]) -> None:
        with files.writing(self.folder):
            for name, value in record.items():
                for domain, number in value.items() if isinstance(value, dict) else [("", value)]:
                    self.writer.add_scalar(f"{name}/{domain}".rstrip("/"), number, record["images"])

    def add_preview(self, path: Path, images: int) -> None:
        with files.writing(self.folder), Image.open(path) as preview:
            self.writer.add_image("preview", np.asarray(preview), images, dataformats="HWC")

    def close(self) -> None:
        with files.writing(self.folder):
            self.writer.close()

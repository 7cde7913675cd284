"""What the loop and a kind of model give each other."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from lightning_fabric import Fabric
from torch import nn

from samewise import peers
from samewise.choices import Device
from samewise.data.images import ImageSet
from samewise.data.pairs import Pairs
from samewise.errors import SamewiseError
from samewise.schema import validated
from samewise.training.optimiser import Losses
from samewise.training.options import SMALLEST_BATCH, Options, Size
from samewise.training.parent import Parent
from samewise.training.run import Run
from samewise.training.runner import Normal, Runner
from samewise.training.running_scores import Scores, overall
from samewise.training.trained import Trained


def portion(batch: int, ways: int) -> int:
    """What each takes when a batch is shared out. Rounding up can make the whole a little larger."""
    return min(-(-batch // (ways * SMALLEST_BATCH)) * SMALLEST_BATCH, batch)


@dataclass(frozen=True)
class Step:
    """Where a step stands, and all its randomness, which follows from the seed and its number alone.

    The host draws batches and works out schedules, then gives the rest of the step to `run`. Each process takes
    the step once for each of its `parts`, on a portion of the batch, and the optimisers pool the gradients.
    """

    number: int
    images: int  # seen before it
    progress: float
    rng: np.random.Generator
    normal: Normal
    run: Runner
    part: int = 0
    parts: int = 1

    def portion(self, batch: int) -> int:
        return portion(batch, self.parts * peers.count())

    def seen(self, batch: int) -> int:
        """By all processes, in this part."""
        return self.portion(batch) * peers.count()

    def draw(self, images: ImageSet, count: int, group: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Real images, channels last in memory, and their domains, which come in runs of `group`."""
        domains = images.draw_domains(count, group, self.rng)
        return self.draw_from(images, domains), domains

    def draw_from(self, images: ImageSet, domains: np.ndarray) -> np.ndarray:
        return images.draw(domains, self.rng).transpose(0, 3, 1, 2)


class Trainee[Data: (ImageSet, Pairs)](nn.Module, ABC):
    """What a kind of model gives the loop. Its `state_dict` holds all that training carries from step to step."""

    model_type: type[Trained[Any]]
    model: Trained[Any]
    is_replayable = True  # whether its steps keep to what a `Replayer` asks

    def __init__(self, settings: dict[str, Any], images: Data, fabric: Fabric, run: Run) -> None:
        super().__init__()
        self.images: Data = images
        self.device, self.run = fabric.device, run
        self.domains = images.labels if isinstance(images, Pairs) else tuple(images.rows)

    def checked[S](self, schema: type[S], settings: dict[str, Any]) -> S:
        """Settings may come from a user's file."""
        own: Any = validated(schema, **settings)
        if own.architecture.size != self.images.summary.size:
            raise SamewiseError("architecture.size follows from the size option; give that instead.")
        return own

    @staticmethod
    @abstractmethod
    def load(path: Path, size: Size | Callable[[Size], Size]) -> Data: ...

    @staticmethod
    @abstractmethod
    def choose_size(typical: Size, options: Options, device: Device) -> Size:
        """The size to train at, given the typical size of the files."""

    @staticmethod
    @abstractmethod
    def choose_settings(size: Size, options: Options, device: Device) -> object:
        """Everything else, as a dataclass. The trainee gets it as it stands in `config.json`."""

    @staticmethod
    def adapt_settings(settings: Any, parent: Parent, images: Data) -> object:
        """The chosen settings, as they suit a start from `parent`."""
        return settings

    @abstractmethod
    def inherit(self, parent: Parent) -> None:
        """Take first weights from a trained model. Called before the run's first step, and never after it."""

    @property
    @abstractmethod
    def settled(self) -> float:
        """The progress from which only the rates change. An extension goes back no further."""

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def batch(self, progress: float) -> int:
        """How many real images a step at `progress` takes, before it is shared out."""

    def begin(self, rng: np.random.Generator) -> None:
        """Called once, before the run's first step. Its time counts as start-up, and moves no schedule."""

    @abstractmethod
    def step(self, step: Step) -> Losses:
        """Train on one batch."""

    def finish(self) -> None:
        """Called once, after the last step."""

    @abstractmethod
    def status(self) -> dict[str, float]:
        """Figures other than losses, for the log and the progress display."""

    @abstractmethod
    def scores(self) -> Scores:
        """Cheap measures of the model so far, for which higher is better. They must not change what training does."""

    def overall(self, scores: Scores) -> float | None:
        """One figure by which to keep the best model, where `scores` allow it."""
        return overall(scores) if scores else None

    def delivered(self) -> Trained[Any]:
        """The model as it stands."""
        return self.model

    def save_models(self) -> None:
        """That model, and any other that the run's folder holds."""
        self.delivered().save(self.run.model)

    @abstractmethod
    def write_preview(self, stem: Path) -> None: ...

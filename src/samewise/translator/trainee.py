"""The translator as the training loop sees it: its teacher's training, a supervised start, the adversarial phase."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning_fabric import Fabric
from torch import Tensor

from samewise.data.cache import load_images
from samewise.data.decode import Pixels
from samewise.data.images import ImageSet
from samewise.data.write import write_grid
from samewise.training.averaging import Average
from samewise.training.optimiser import Losses
from samewise.training.parent import Parent
from samewise.training.run import Run
from samewise.training.running_scores import RunningScores, Scores
from samewise.training.trainee import Step, Trainee
from samewise.translator import recipes
from samewise.translator.adversarial import Adversarial
from samewise.translator.config import Settings
from samewise.translator.model import Description, Translator
from samewise.translator.network import Network
from samewise.translator.supervised import Supervised
from samewise.translator.teacher import GeneratorTeacher
from samewise.translator.tuple_loss import TupleLoss


class TranslatorTrainee(Trainee[ImageSet]):
    model_type = Translator
    model: Translator
    load = staticmethod(load_images)
    choose_size = staticmethod(recipes.choose_size)
    choose_settings = staticmethod(recipes.choose_settings)

    def __init__(self, settings: dict[str, Any], images: ImageSet, fabric: Fabric, run: Run) -> None:
        super().__init__(settings, images, fabric, run)
        self.settings = own = self.checked(Settings, settings)
        domains, pixels = self.domains, images.summary.format
        self.teacher = GeneratorTeacher(own.teacher, images, fabric, run) if own.teacher else None
        self.tuple_loss = TupleLoss(own.tuples, self.teacher, len(domains)) if self.teacher else None
        self.is_replayable = not self.teacher or self.teacher.model.description.config.method != "cogan"
        self.network = Network(own.architecture, len(domains), pixels.channels).to(self.device)
        if not own.architecture.normalised:
            self.network.start_quietly()
        self.supervised = (
            Supervised(own.supervised, self.network, images, fabric) if own.supervised and self.teacher else None
        )
        self.adversarial = Adversarial(own.adversarial, self.network, own.architecture.style, images, fabric)
        self.average = Average(self.network, own.average_share, own.average_longest)
        self.model = Translator(self.average.network, Description("translator", own.architecture, domains, pixels, 0))
        self.running_scores = RunningScores(images)
        self.own_start = own.teacher.share if own.teacher else 0
        self.own_images = 0  # that the translator itself has seen

    @property
    def learning_teacher(self) -> Trainee[ImageSet] | None:
        """The teacher, for as long as the translator has not begun."""
        return self.teacher.trainee if self.teacher and not self.own_images else None

    def inherit(self, parent: Parent) -> None:
        parent.lend("network", self.network, self.domains)
        parent.lend("adversarial.discriminator", self.adversarial.discriminator, self.domains)

    @property
    def settled(self) -> float:
        own, supervised = self.settings.adversarial, self.supervised.settings.share if self.supervised else 0
        ramps = max(own.tuples_share, own.local.ramp[1] if own.local else 0, own.ramp_share)
        return 1 - (1 - self.own_start) * (1 - supervised) * (1 - ramps)

    def describe(self) -> str:
        own = f"width {self.settings.architecture.width}, batch {self.settings.batch}"
        if teacher := self.learning_teacher:
            return f"{own}, after a teacher of {teacher.describe()} for {self.own_start:.0%} of the budget"
        return own

    def batch(self, progress: float) -> int:
        if progress < self.own_start and (teacher := self.learning_teacher):
            return teacher.batch(progress / self.own_start)
        return self.settings.batch

    def begin(self, rng: np.random.Generator) -> None:
        if teacher := self.learning_teacher:
            teacher.begin(rng)

    def step(self, step: Step) -> Losses:
        if self.teacher and step.progress < self.own_start:
            return self.teacher.learn(step)
        progress, batch = (step.progress - self.own_start) / (1 - self.own_start), self.settings.batch
        share = self.supervised.settings.share if self.supervised else 0
        if self.supervised and self.tuple_loss and progress < share:
            losses = self.supervised.step(self.network, self.tuple_loss, batch, step, progress / share)
        else:
            losses = self.adversarial.step(self.network, self.tuple_loss, batch, step, (progress - share) / (1 - share))
        self.own_images += step.seen(batch)
        self.average.update(step.seen(batch), self.own_images)
        return losses

    def status(self) -> dict[str, float]:
        if teacher := self.learning_teacher:
            return teacher.status()
        return {"augmentation": round(self.adversarial.augment.probability, 4)}

    def scores(self) -> Scores:
        if teacher := self.learning_teacher:
            return teacher.scores()
        return self.running_scores.measure(self._rows(self.running_scores.count)[:, 1:])

    def overall(self, scores: Scores) -> float | None:
        return None if self.learning_teacher else super().overall(scores)

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.own_images)

    def set_extra_state(self, state: Tensor) -> None:
        self.own_images = int(state)

    def delivered(self) -> Translator:
        return Translator(self.average.network, replace(self.model.description, images_seen=self.own_images))

    def save_models(self) -> None:
        if self.teacher and self.teacher.trainee:
            self.teacher.model.save(self.run.teacher)
        super().save_models()

    def write_preview(self, stem: Path) -> None:
        if teacher := self.learning_teacher:
            teacher.write_preview(stem)
        else:
            rows = self._rows(24 if max(self.model.size) <= 128 else 6)
            write_grid(stem, rows, self.images.summary.format, ["input", *self.model.domains])

    def _rows(self, count: int) -> Pixels:
        """The same real images each time, each with its translations."""
        rng = np.random.default_rng(0)
        images = self.images.draw(self.images.draw_domains(count, 1, rng), rng)
        return self.model.overview(torch.from_numpy(images).permute(0, 3, 1, 2))

"""The generator as the training loop sees it: a warm start, then the adversarial phase."""

from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning_fabric import Fabric
from torch import Tensor

from samewise.data.cache import load_images
from samewise.data.images import ImageSet
from samewise.data.known_tuples import load_known_tuples
from samewise.errors import SamewiseError
from samewise.generator import recipes
from samewise.generator.adversarial import Adversarial
from samewise.generator.config import Settings
from samewise.generator.draws import Request
from samewise.generator.examples import Examples
from samewise.generator.model import Description, Generator
from samewise.generator.network import Network
from samewise.generator.warm_start import WarmStart
from samewise.schema import validated
from samewise.training.averaging import Average
from samewise.training.optimiser import Losses
from samewise.training.parent import Parent
from samewise.training.run import Run
from samewise.training.running_scores import RunningScores, Scores
from samewise.training.trainee import Step, Trainee

TRANSITION = 0.25, 0.5  # the shares of the first phase between which TGAN becomes conditional


class GeneratorTrainee(Trainee[ImageSet]):
    model_type = Generator
    model: Generator
    load = staticmethod(load_images)
    choose_size = staticmethod(recipes.choose_size)
    choose_settings = staticmethod(recipes.choose_settings)

    @staticmethod
    def adapt_settings(settings: Settings, parent: Parent, images: ImageSet) -> Settings:
        looks, source = parent.model.network.looks, None
        if looks:
            canvases = compress(parent.model.domains, looks.are_faint().tolist())
            source = next((list(images.rows).index(name) for name in canvases if name in images.rows), None)
        return recipes.for_fine_tuning(settings, source)

    def __init__(self, settings: dict[str, Any], images: ImageSet, fabric: Fabric, run: Run) -> None:
        super().__init__(settings, images, fabric, run)
        self.settings = self.checked(Settings, settings)
        architecture, warm_start, summary = self.settings.architecture, self.settings.warm_start, images.summary
        self.network = Network(architecture, len(summary.domains), summary.format.channels).to(self.device)
        pairs = run.read_config().options.pairs if architecture.posed else None
        examples = Examples(images, load_known_tuples(pairs, summary) if pairs else None, self.network.poses)
        self.warm_start = WarmStart(warm_start, self.network, examples, fabric) if warm_start else None
        self.average = Average(self.network, self.settings.average_share, self.settings.average_longest)
        self.warm_share = warm_start.share if warm_start else 0
        self.adversarial = Adversarial(self.settings.adversarial, self.network, examples, fabric)
        self.prior_is_fitted, self.is_replayable = False, architecture.method != "cogan"
        description = validated(
            Description, kind="generator", config=architecture, domains=self.domains, pixels=summary.format
        )
        self.model = Generator(self.average.network, description)
        self.running_scores = RunningScores(images)

    def inherit(self, parent: Parent) -> None:
        if self.settings.architecture.method == "cogan":
            raise SamewiseError("CoGAN has layers for each domain, and is not fine-tuned; leave --start-from out.")
        # Looks and poses are fitted to the present images, which may have changed under an old name.
        parent.lend("network", self.network, self.domains, afresh=("looks.", "poses."))
        parent.lend("adversarial.discriminator", self.adversarial.discriminator, self.domains)
        if self.network.latent and not set(self.domains) <= set(parent.model.domains):
            self.network.latent.reopen()

    @property
    def settled(self) -> float:
        has_transition = self.settings.architecture.method == "tgan" and not self.warm_start
        return TRANSITION[1] if has_transition else self.warm_share

    def describe(self) -> str:
        architecture = self.settings.architecture
        return f"width {architecture.width} to {architecture.levels[0][1]}, batch {self.settings.adversarial.batch}"

    def batch(self, progress: float) -> int:
        phase = self.warm_start if self.warm_start and progress < self.warm_share else self.adversarial
        return phase.settings.batch

    def begin(self, rng: np.random.Generator) -> None:
        if self.warm_start:
            self.warm_start.begin(self.network, rng)

    def step(self, step: Step) -> Losses:
        label, sparsity = self.network.mapping.label, self._sparsity
        if label and self.settings.architecture.method == "tgan":
            label.strength.fill_(np.interp(step.progress / (self.warm_share or 1), TRANSITION, (0, 1)))
        if self.warm_start and step.progress < self.warm_share:
            losses = self.warm_start.step(self.network, step, step.progress / self.warm_share, sparsity)
        else:
            if self.warm_start and not self.prior_is_fitted:
                self.warm_start.fit_prior(self.network, step)
                self.prior_is_fitted = True
            progress = (step.progress - self.warm_share) / (1 - self.warm_share)
            losses = self.adversarial.step(self.network, self.warm_start, step, progress, sparsity)
        if self.network.latent:
            self.network.latent.keep_open(self.settings.spared_entries)
        batch = step.seen(self.batch(step.progress))
        self.average.update(batch, step.images + batch)
        return losses

    def _sparsity(self) -> Tensor:
        if not self.network.latent:
            return torch.zeros((), device=self.device)
        return self.settings.sparsity * self.network.latent.penalty(self.settings.spared_entries)

    def status(self) -> dict[str, float]:
        latent = self.average.network.latent
        status = {"style_dimension": int(latent.mask.count_nonzero())} if latent else {}
        return status | {"augmentation": round(self.adversarial.augment.probability, 4)}

    def scores(self) -> Scores:
        return self.running_scores.measure(self.model.tuples(Request(self.running_scores.count, 0, 1)))

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.prior_is_fitted)

    def set_extra_state(self, state: Tensor) -> None:
        self.prior_is_fitted = bool(state)

    def write_preview(self, stem: Path) -> None:
        self.model.write_grid(stem)

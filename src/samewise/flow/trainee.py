"""The flow, or one of its baselines, as the training loop sees it."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning_fabric import Fabric
from torch import Tensor, nn

from samewise.data.images import Summary
from samewise.data.pairs import Pairs, load_pairs
from samewise.data.pixel_format import eight_bit
from samewise.data.write import draw_samples, write_grid, write_image
from samewise.errors import SamewiseError
from samewise.flow import pictures, recipes
from samewise.flow.baselines import Variational, VariationalObjective
from samewise.flow.batches import Batches
from samewise.flow.config import Settings
from samewise.flow.model import Description, Flow, build_network
from samewise.flow.network import Funs
from samewise.flow.objective import FunsObjective
from samewise.flow.scaling import format_of
from samewise.flow.validation import Best
from samewise.layers.vgg import Vgg16, find_vgg
from samewise.training.averaging import Average
from samewise.training.optimiser import Adam, Losses, Scalar
from samewise.training.parent import Parent
from samewise.training.run import Run
from samewise.training.runner import Normal
from samewise.training.running_scores import Scores
from samewise.training.trainee import Step, Trainee

VALIDATIONS = 50  # in a run
PIXELS_TO_FIT = 2**20
PERCEIVED_BLOCKS = 2
REOPENED = 0.05


class FlowTrainee(Trainee[Pairs]):
    model_type = Flow
    model: Flow
    load = staticmethod(load_pairs)
    choose_size = staticmethod(recipes.choose_size)
    choose_settings = staticmethod(recipes.choose_settings)

    @staticmethod
    def adapt_settings(settings: Settings, parent: Parent, images: Pairs) -> Settings:
        return replace(settings, rate=settings.rate / 4)  # the whole rate undoes much of what it knows

    def __init__(self, settings: dict[str, Any], images: Pairs, fabric: Fabric, run: Run) -> None:
        super().__init__(settings, images, fabric, run)
        self.settings, self.autocast = self.checked(Settings, settings), fabric.autocast
        own, description = self.settings, _describe(self.settings, images)
        self.training_pairs, self.held_out = images.split()
        self.batches = Batches(images, description.pixels, description.condition, self.device)

        labels, rng = len(description.domains), np.random.default_rng(0)
        self.network = build_network(description.config, labels, description.pixels.channels).to(self.device)
        with torch.no_grad():
            rows = self.training_pairs.draw(max(PIXELS_TO_FIT // math.prod(description.config.size), 8), rng)
            self.network.fit(*self.batches.read(rows, rng, own.symmetry))
        self.objective: FunsObjective | VariationalObjective
        if isinstance(self.network, Variational):
            self.objective = VariationalObjective(self._perceiver())
        else:
            dropout = recipes.dropout(len(self.training_pairs.groups), own)
            self.objective = FunsObjective(replace(own, architecture=description.config), self.network, labels, dropout)
        self.objective.to(self.device)
        self.to(memory_format=torch.channels_last)
        unets = nn.ModuleList([self.network.encoder, self.objective] if isinstance(self.network, Funs) else [])
        self.optimiser = Adam(
            self.parameters(), (0.9, 0.99), muon=own.muon, muon_apart=(unets.parameters(), own.unet_muon)
        )
        self.average = Average(self.network, own.average_share, own.average_longest)
        self.best = Best(self.average.network, self.batches, self.held_out, own.batch)
        self.model, self.validations = Flow(self.best.network, description), 0

    def inherit(self, parent: Parent) -> None:
        parent.lend("network", self.network, self.domains)
        if isinstance(self.objective, FunsObjective) and self.objective.decoder:
            parent.lend("objective.decoder", self.objective.decoder, self.domains)
        if isinstance(self.network, Funs):  # a closed entry gets no gradient, and the new pairs may need it
            self.network.squeeze.keep_in_range(REOPENED)
        self.best.network.load_state_dict(self.network.state_dict())

    @property
    def settled(self) -> float:
        return max(self.settings.weights.ramp[1], self.settings.ramp_share)

    def describe(self) -> str:
        held_out = f"{len(self.held_out.rows):,} of {len(self.images.rows):,} targets held out for validation"
        finest, *_, coarsest = self.settings.architecture.levels
        return f"width {finest.width} to {coarsest.width}, batch {self.settings.batch}, {held_out}"

    def batch(self, progress: float) -> int:
        return self.settings.batch

    def step(self, step: Step) -> Losses:
        own = self.settings
        if int(step.progress * VALIDATIONS) + 1 != self.validations and step.number:
            self.validations = int(step.progress * VALIDATIONS) + 1
            self.best.consider(self.average.network, self.objective, step.progress)
        pairs = self.batches.arrays(self.training_pairs.draw(step.portion(own.batch), step.rng), step.rng, own.symmetry)
        # An entry of the mask that closed before the encoder had learnt anything would be lost for good.
        ramp = np.interp(step.progress, own.weights.ramp, (0, 1))
        share = np.interp(step.progress, (0, own.ramp_share, 1 - own.decay_share, 1), (0.05, 1, 1, 0))
        losses = step.run(self._learn, step.normal, *pairs, float(ramp), own.rate * float(share))
        self.average.update(step.seen(own.batch), step.images + step.seen(own.batch))
        return losses

    def _learn(self, normal: Normal, conditions: Tensor, targets: Tensor, ramp: Scalar, rate: Scalar) -> Losses:
        with self.autocast():
            losses = self.objective(self.network, conditions, targets, normal, ramp)
        losses = self.optimiser.descend(losses, rate)
        if isinstance(self.network, Funs):
            self.network.squeeze.keep_in_range()
        return losses

    def finish(self) -> None:
        self.best.consider(self.average.network, self.objective, 1)

    def status(self) -> dict[str, float]:
        status = {"best_at": round(float(self.best.progress), 2)}
        if len(self.best.losses) and self.best.losses.median().isfinite():
            status["validation"] = round(float(self.best.losses.median()), 1)
        if isinstance(self.average.network, Funs):
            status["specific_dimension"] = self.average.network.squeeze.dimension
        return status

    def scores(self) -> Scores:
        return {}

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.validations)

    def set_extra_state(self, state: Tensor) -> None:
        self.validations = int(state)

    def save_models(self) -> None:
        Flow(self.average.network, self.model.description).save(self.run.last)
        super().save_models()

    def write_preview(self, stem: Path) -> None:
        if self.model.domains:
            write_image(stem, draw_samples(self.model.sample(), self.batches.target))
        else:
            pairs = self.held_out if len(self.held_out.rows) else self.images
            rows = pictures.examples(pairs, self.model.ensemble, self.batches.target)
            write_grid(stem, rows, eight_bit(3), pictures.HEADINGS)

    def _perceiver(self) -> Callable[[Tensor], list[Tensor]] | None:
        """A method, not a module, so that VGG's weights stay out of the run's state."""
        if self.settings.architecture.method != "vunet":
            return None
        weights = find_vgg(self.run.read_config().options.vgg_weights)
        return Vgg16(weights, self.device, PERCEIVED_BLOCKS).features


def _describe(settings: Settings, pairs: Pairs) -> Description:
    target = format_of(pairs.targets, "target", settings.symmetry)
    condition = format_of(pairs.conditions, "condition", settings.symmetry) if pairs.conditions else None
    if settings.architecture.periodic:
        _require_uncropped(pairs.summary)
    config = replace(settings.architecture, condition_channels=condition.channels if condition else 0)
    return Description("flow", config, pairs.labels, target, condition)


def _require_uncropped(summary: Summary) -> None:
    height, width = summary.size
    for own in (size for domain in summary.domains for size in (domain.smallest, domain.largest)):
        if own[0] * width != own[1] * height:
            raise SamewiseError(
                f"Fields of {own[0]}x{own[1]} are cropped to fit {height}x{width}, and then no longer wrap around; "
                "give a --size of their shape, or leave periodic out of --symmetry."
            )

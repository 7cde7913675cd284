"""Scoring a flow on held-out pairs. Where it can be, a score is also taken of real targets, in the same way."""

import math
from collections.abc import Iterator
from statistics import fmean

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from samewise.data.decode import Pixels
from samewise.data.depth import format_for, to_tensor
from samewise.data.pairs import Pairs, Rows
from samewise.evaluation import metrics
from samewise.evaluation.options import DEFAULT_COUNT, EvaluationOptions
from samewise.evaluation.probes import Maps, Probe
from samewise.evaluation.samples import Sample, from_rows
from samewise.evaluation.scorer import POINTS, Scorer
from samewise.flow import pictures
from samewise.flow.batches import Batches
from samewise.flow.ensembles import Request, images_per_pass
from samewise.flow.model import Flow
from samewise.flow.network import Funs
from samewise.flow.prior import log_density
from samewise.flow.unet import Standardise

NAME = "target"
PERCEIVED_PAIRS = 128
CRPS_CONDITIONS, CRPS_MEMBERS = 64, 8
MOST_VALUES = 2**25  # of the targets on one side, which are all held at once
MOST_TO_LEARN_FROM = 4000


class Ensembles:
    def __init__(self, model: Flow, train: Pairs, test: Pairs, scorer: Scorer, options: EvaluationOptions) -> None:
        self.model, self.train, self.test, self.scorer = model, train, test.with_copies_merged(), scorer
        self.seed, self.rng = options.seed, np.random.default_rng(options.seed)
        self.temperature = 1.0 if options.temperature is None else options.temperature
        self.scale = model.description.pixels
        self.fitting = max(MOST_VALUES // test.targets.pixels[0].size, 2 * CRPS_MEMBERS)
        self.count = min(options.count or DEFAULT_COUNT, self.fitting)
        self.rows = self.rng.permutation(self.test.rows)[: self.count]
        self.reference = self.rng.permutation(train.rows[:, 1])[: self.count]
        self.made, self.real = self._drawn(self.rows[:, 0]), test.targets.pixels[self.rows[:, 1]]

    def score(self) -> dict[str, dict[str, int]]:
        """Returns the counts of the two sides."""
        findings, scores = self.scorer.findings, self.appearance() | self._crps() | self._readings()
        if isinstance(self.model.network, Funs):
            scores |= self._likelihood(self.model.network)
        findings.overall |= scores
        findings.examples = pictures.examples(self.test, self.model.ensemble, self.scale)
        return {"generated": {NAME: len(self.rows)}, "real": {NAME: len(self.reference)}}

    def appearance(self) -> dict[str, float]:
        reference = from_rows(self.train.targets, {NAME: self.reference.tolist()}, 0, self.scale, keep=True)
        return self._looks(reference) | self._variety()

    def _drawn(self, conditions: Rows) -> Pixels:
        """A target for each of these rows or labels. One that is named again gets another."""
        distinct, owners, counts = np.unique(conditions, return_inverse=True, return_counts=True)
        made = np.empty((len(conditions), *self.model.size, self.scale.channels), self.scale.dtype)
        for count in np.unique(counts):
            alike, request = np.flatnonzero(counts == count), Request(int(count), self.seed, self.temperature)
            for some in np.split(alike, range(0, len(alike), images_per_pass(self.model.size))[1:]):
                ensemble = np.stack(list(self.model.ensemble(self.test.conditions_at(distinct[some]), request)), 1)
                for owner, own in zip(some, ensemble, strict=True):
                    made[owners == owner] = own
        return made

    def _sample(self, images: Pixels) -> Sample:
        return Sample({NAME: len(images)}, 0, lambda _: iter(images), self.scale)

    def _looks(self, reference: Sample) -> dict[str, float]:
        true = self.scorer.features(reference, NAME, "real")
        made = self.scorer.features(self._sample(self.made), NAME, "generated")
        held_out = self.scorer.features(self._sample(self.real), NAME, "held out")
        self.scorer.findings.points[NAME] = made[:POINTS], true[:POINTS]
        moments = metrics.moments(true)
        return {
            "frechet": metrics.frechet(metrics.moments(made), moments),
            "frechet_real": metrics.frechet(metrics.moments(held_out), moments),
            **metrics.kid_precision_and_recall(made, true),
        }

    def _variety(self) -> dict[str, float]:
        def lpips(images: Pixels) -> float:
            return float(self.scorer.perceive(self._sample(images), NAME, len(images)).lpips.mean())

        count = min(len(self.rows) // 2, PERCEIVED_PAIRS) * 2
        scores = {"lpips": lpips(self.made[:count]), "lpips_real": lpips(self.real[:count])}
        twos = [self.rng.permutation(own)[: len(own) // 2 * 2].reshape(-1, 2, 2) for own in self.test.groups]
        siblings = self.rng.permutation(np.concatenate(twos))[: count // 2].reshape(-1, 2)
        if len(siblings):
            scores["c_lpips_real"] = lpips(self.test.targets.pixels[siblings[:, 1]])
        else:
            self.scorer.findings.notes.append("Real c-LPIPS and CRPS need test conditions with several targets.")
        conditions = siblings[:, 0] if len(siblings) else self.rows[: count // 2, 0].repeat(2)
        self.scorer.findings.counts |= {"lpips_images": count, "c_lpips_images": len(conditions)}
        return scores | {"c_lpips": lpips(self._drawn(conditions))}

    def _crps(self) -> dict[str, float]:
        made, real = [], []
        for number in self.rng.permutation(len(self.test.groups))[:CRPS_CONDITIONS]:
            rows = self.rng.permutation(self.test.groups[number])[: 2 * CRPS_MEMBERS]
            members, futures = (
                torch.from_numpy(images.astype(np.float32))
                for images in (self._drawn(rows[:1, 0].repeat(CRPS_MEMBERS)), self.test.targets.pixels[rows[:, 1]])
            )
            made.append(metrics.crps(members, futures))
            if len(futures) > 1:
                real.append(metrics.mean_distance_within(futures) / 2)
        self.scorer.findings.counts["crps_conditions"] = len(made)
        return {"crps": fmean(made)} | ({"crps_real": fmean(real)} if real else {})

    def _readings(self) -> dict[str, float]:
        """How well the condition can be read from targets, and from each part of their latents."""
        model, labels = self.model, len(self.model.domains)
        rows = self.train.draw(min(MOST_TO_LEARN_FROM, self.fitting), self.rng)
        taught, asked = model.inputs(self.train.conditions_at(rows[:, 0])), self._conditions()
        lessons, real = self._tensor(self.train.targets.pixels[rows[:, 1]]), self._tensor(self.real)
        standardise = Standardise(self.scale.channels).to(model.device)
        standardise.fit(lessons)

        def maps(images: Tensor) -> Maps:
            return [F.pixel_unshuffle(standardise(images), 2)]

        def probe(train: Maps, test: Maps, title: str) -> Probe:
            return Probe(model.description.config, labels, (train, taught), (test, asked), title)

        predictor = probe(maps(lessons), maps(real), "Predictor")
        errors = {
            "condition_error": predictor.error(maps(self._tensor(self.made)), asked),
            "condition_error_real": predictor.error(maps(real), asked),
        }
        if isinstance(network := model.network, Funs):
            both = [torch.cat([network.flow(some)[0] for some in self._passes(side)]) for side in (lessons, real)]
            for part, kept in ("invariant", network.squeeze.mask == 0), ("specific", network.squeeze.mask > 0):
                train, test = (network.flow.split(latents * kept) for latents in both)
                errors[f"{part}_probe_error"] = probe(train, test, f"Probe, {part} part").error(test, asked)
        return errors | {"chance_error": 1 - 1 / labels if labels else 1.0}

    def _likelihood(self, network: Funs) -> dict[str, float]:
        description = self.model.description
        batches, own, other = Batches(self.test, self.scale, description.condition, self.model.device), [], []
        shuffled = np.stack([self._others(self.rows[:, 0]), self.rows[:, 1]], 1)
        for first in range(0, len(self.rows), per_pass := images_per_pass(self.model.size)):
            conditions, targets = batches.read(self.rows[first : first + per_pass], self.rng)
            strangers = batches.read(shuffled[first : first + per_pass], self.rng)[0]
            latents, log_determinant = network.flow(targets)
            own += (log_density(latents, network.prepare(conditions)) + log_determinant).tolist()
            other += (log_density(latents, network.prepare(strangers)) + log_determinant).tolist()
        return {
            "bits_per_dimension": (math.log(self.scale.half_range) - fmean(own) / network.noise_size) / math.log(2),
            **({"shuffled_gap": fmean(own) - fmean(other)} if len(self.test.groups) > 1 else {}),
            "specific_dimension": network.squeeze.dimension,
        }

    def _others(self, conditions: Rows) -> Rows:
        """For each, another of the test conditions."""
        distinct = np.unique(self.test.rows[:, 0])
        steps = self.rng.integers(1, max(len(distinct), 2), len(conditions))
        return distinct[(distinct.searchsorted(conditions) + steps) % len(distinct)]

    def _conditions(self) -> Tensor:
        return self.model.inputs(self.test.conditions_at(self.rows[:, 0]))

    def _tensor(self, images: Pixels) -> Tensor:
        return to_tensor(images, format_for(images, self.scale)).to(self.model.device)

    def _passes(self, images: Tensor) -> Iterator[Tensor]:
        return iter(images.split(images_per_pass(self.model.size)))

"""StarGAN v2's protocol (Choi et al., 2020) for every ordered pair of domains, and two scores of content."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice, permutations

import numpy as np
import torch
from torch import Tensor

from samewise.data.decode import Pixels
from samewise.data.depth import to_pixels, to_tensor
from samewise.data.images import ImageSet
from samewise.evaluation import counterparts, metrics
from samewise.evaluation.options import DEFAULT_COUNT, FEWEST_IMAGES
from samewise.evaluation.perceptual import dipd
from samewise.evaluation.samples import Sample, choose_rows
from samewise.evaluation.scorer import PERCEIVED, POINTS, Scorer
from samewise.translator.model import Translator

OUTPUTS_PER_INPUT = 10
DEFAULT_OUTPUTS, FEWEST_DEFAULT = 6 * DEFAULT_COUNT, 100  # over all pairs, and for one
IMAGES_PER_PASS = 32


class Translations:
    """`inputs` holds the images to translate and the references. `real` is what their translations should look like."""

    def __init__(
        self, model: Translator, inputs: ImageSet, real: Sample, scorer: Scorer, count: int | None, seed: int
    ) -> None:
        pairs = math.perm(len(real.counts), 2)
        count = count or min(max(DEFAULT_OUTPUTS // pairs, FEWEST_DEFAULT), DEFAULT_COUNT)
        self.model, self.inputs, self.real, self.scorer = model, inputs, real, scorer
        self.rows, self.rng = choose_rows(inputs, list(real.counts), count, seed), np.random.default_rng(seed)
        self.counts = {source: min(count, OUTPUTS_PER_INPUT * len(rows)) for source, rows in self.rows.items()}
        fewest = min(map(len, self.rows.values()))
        self.perceived = min(fewest, max(count // OUTPUTS_PER_INPUT, FEWEST_IMAGES), PERCEIVED) // 2 * 2
        self.typical = {domain: model.styles(domain) for domain in self.rows}
        self.references = {domain: self._reference_styles(domain) for domain in self.rows}

    def score(self, true: Sample | None) -> None:
        findings = self.scorer.findings
        findings.counts |= {"inputs": min(map(len, self.rows.values())), "perceived_images": self.perceived}
        scores = {}
        for source, target in permutations(self.rows, 2):
            own = scores[f"{source}/{target}"] = self._looks(source, target) | self._content(source, target)
            if true:
                made = self._translated(partial(true.pixels, source), target, self.typical[target], true.tuples)
                own["counterpart_error"] = counterparts.relative_error(target, made, true)
                findings.counts["counterparts"] = true.tuples
        findings.add(scores)
        shown = [rows[number] for number in range(FEWEST_IMAGES) for rows in self.rows.values()][:IMAGES_PER_PASS]
        findings.examples = self.model.overview(next(self._passes(self.inputs.read(shown))))

    def _looks(self, source: str, target: str) -> dict[str, float]:
        count, rows, references = self.counts[source], self.rows[source], self.references[target]
        latents = self.rng.standard_normal((count, self.model.description.config.latent), np.float32)
        styles = {
            "": self.model.network.mapping(torch.from_numpy(latents).to(self.model.device), self._label(target, count)),
            "_reference": references[np.resize(self.rng.permutation(len(references)), count).tolist()],
        }
        # Each round through the inputs is in a new order, or an input would meet the same reference again.
        inputs = [row for _ in range(-(-count // len(rows))) for row in self.rng.permutation(rows)][:count]
        twice, true, scores = np.repeat(rows, 2)[: self.perceived], self.scorer.features(self.real, target, "real"), {}
        for guide, own in styles.items():
            sample = self._translated(lambda: self.inputs.read(inputs), target, own, count)
            made = self.scorer.features(sample, target, f"from {source}")
            varied = self._translated(lambda: self.inputs.read(twice), target, own, self.perceived)
            scores[f"frechet{guide}"] = metrics.frechet(metrics.moments(made), metrics.moments(true))
            scores[f"lpips{guide}"] = float(self.scorer.perceive(varied, target).lpips.mean())
            if not guide:
                scores |= metrics.kid_precision_and_recall(made, true)
                shown = max(POINTS // len(self.rows), 2)
                self.scorer.findings.points[target] = made[:shown].clone(), true[:shown].clone()
        return scores

    def _content(self, source: str, target: str) -> dict[str, float]:
        rows = self.rows[source][: self.perceived]
        before = Sample({target: len(rows)}, 0, lambda _: self.inputs.read(rows), self.real.scale)
        after = self._translated(lambda: self.inputs.read(rows), target, self.typical[target], len(rows))
        layouts = [self.scorer.perceive(sample, target).layouts for sample in (before, after)]
        return {"dipd": dipd(layouts)[0], "dipd_unrelated": dipd(layouts, shift=1)[0]}

    def _label(self, domain: str, count: int) -> Tensor:
        return torch.full((count,), self.model.domains.index(domain), device=self.model.device)

    def _passes(self, images: Iterator[Pixels]) -> Iterator[Tensor]:
        while some := list(islice(images, IMAGES_PER_PASS)):
            yield to_tensor(np.stack(some), self.model.description.pixels)

    def _reference_styles(self, domain: str) -> Tensor:
        passes = (images.to(self.model.device) for images in self._passes(self.inputs.read(self.rows[domain])))
        return torch.cat([self.model.network.style_of(images, self._label(domain, len(images))) for images in passes])

    def _translated(self, images: Callable[[], Iterator[Pixels]], target: str, styles: Tensor, count: int) -> Sample:
        """Of `count` images, in one style or each in its own."""

        def pixels(_: str) -> Iterator[Pixels]:
            own = styles[:count].expand(count, -1).split(IMAGES_PER_PASS)
            for some, their in zip(self._passes(images()), own, strict=True):
                yield from to_pixels(self.model.paint(some, their), self.model.description.pixels)

        return Sample({target: count}, 0, pixels, self.real.scale)

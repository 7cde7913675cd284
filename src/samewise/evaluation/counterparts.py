"""The pixel error between an image's translation and its true counterpart, for data with paired test images.

It is a share of the error between unrelated images: 0 is exact, and 1 no better than chance.
"""

from itertools import pairwise
from pathlib import Path
from statistics import fmean

import torch
import torch.nn.functional as F
from torch import Tensor

from samewise.data.images import ImageSet
from samewise.data.layout import match_names
from samewise.data.pixel_format import PixelFormat
from samewise.evaluation.findings import Findings
from samewise.evaluation.metrics import ROWS_TO_TEST, are_related
from samewise.evaluation.options import FEWEST_IMAGES
from samewise.evaluation.samples import Sample, from_rows
from samewise.generator.model import Generator
from samewise.generator.projection import project, show
from samewise.progress import track

PIXELS_TO_PROJECT = 2**19
FEWEST_TO_PROJECT, MOST_TO_PROJECT = 32, 128
PIXELS_PER_PASS = 2**16
TINY = 1e-6


def of_model(model: Generator, true: Sample, findings: Findings) -> None:
    """Find each test image in the model, with domains taking turns as the source, and compare the other members."""
    area, domains = model.size[0] * model.size[1], list(true.counts)
    count = min(max(min(PIXELS_TO_PROJECT // area, MOST_TO_PROJECT), 2 * len(domains), FEWEST_TO_PROJECT), true.tuples)
    per_pass, own_scale = max(PIXELS_PER_PASS // area, 1), model.description.pixels
    tests = {domain: next(true.batches(domain, count)) for domain in domains}
    errors = torch.zeros(len(domains), count)
    sources = torch.arange(count) % len(domains)
    for number, source in track(enumerate(domains[:count]), min(len(domains), count), "Projecting test images"):
        own = sources == number
        images = _rescale(tests[source][own], true.scale, own_scale).to(model.device)
        eps = project(model.network, images, model.domains.index(source), per_pass)
        for row, target in enumerate(domains):
            shown = torch.cat([show(model.network, some, model.domains.index(target)) for some in eps.split(per_pass)])
            errors[row, own] = _distances(_rescale(shown.clamp(-1, 1).cpu(), own_scale, true.scale), tests[target][own])
    found = {}
    for number, domain in enumerate(domains):
        chance = _distances(tests[domain], tests[domain].roll(1, 0)).mean()
        shares, own = errors[number] / chance.clamp(min=TINY), sources == number
        found[domain] = {"counterpart_error": float(shares[~own].mean())}
        if own.any():
            found[domain]["projection_error"] = float(shares[own].mean())
    findings.counts["counterparts"] = count
    findings.add(found)


def of_folder(folder: ImageSet, test: ImageSet, real: Sample, findings: Findings) -> None:
    """Compare files with the test images of the same name, unless only the names agree, as numbers often do."""
    pairs, sides = {}, {"made": folder, "true": test}
    for domain in real.counts:
        names = {side: [Path(images.names[row]).name for row in images.rows[domain]] for side, images in sides.items()}
        rows = {side: [sides[side].rows[domain][n] for n in own] for side, own in match_names(names).items()}
        if len(rows["made"]) >= FEWEST_IMAGES:
            pairs[domain] = [from_rows(sides[side], {domain: rows[side]}, 0, real.scale, keep=False) for side in sides]
    if len(pairs) < len(real.counts) or not any(
        are_related(*(_thumbnails(side, domain) for side in pair)) for domain, pair in pairs.items()
    ):
        findings.notes.append("The files are not translations of the test images, so they have no true counterparts.")
        return
    findings.counts["counterparts"] = min(made.counts[domain] for domain, (made, _) in pairs.items())
    findings.add({domain: {"counterpart_error": relative_error(domain, *pair)} for domain, pair in pairs.items()})


def relative_error(domain: str, made: Sample, true: Sample) -> float:
    chance = fmean(float(_distances(*pair)) for pair in pairwise(true.batches(domain, 1)))
    pairs = zip(made.batches(domain, 1), true.batches(domain, 1), strict=True)
    return fmean(float(_distances(*pair)) for pair in pairs) / max(chance, TINY)


def _thumbnails(sample: Sample, domain: str) -> Tensor:
    return torch.cat([F.adaptive_avg_pool2d(image, 16).flatten(1) for image in sample.batches(domain, 1, ROWS_TO_TEST)])


def _rescale(images: Tensor, source: PixelFormat, target: PixelFormat) -> Tensor:
    return images if source == target else torch.from_numpy(target.normalise(source.restore(images.numpy())))


def _distances(first: Tensor, second: Tensor) -> Tensor:
    return (first - second).abs().mean((1, 2, 3))

"""An evaluation from start to end: what to compare with what, and the result with its protocol."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from samewise.data.cache import load_images, load_once
from samewise.data.decode import Size
from samewise.data.images import ImageSet
from samewise.data.pixel_format import PixelFormat
from samewise.errors import SamewiseError
from samewise.evaluation import counterparts, samples
from samewise.evaluation.findings import Findings
from samewise.evaluation.options import DEFAULT_COUNT, FEWEST_IMAGES, EvaluationOptions
from samewise.evaluation.samples import Sample
from samewise.evaluation.scorer import Scorer
from samewise.evaluation.true_tuples import find_test_pairs
from samewise.generator.model import Generator
from samewise.training.options import LARGEST_SIDE


@dataclass(frozen=True)
class Evaluation:
    result: dict[str, Any]  # as JSON
    findings: Findings


def evaluate(subject: Generator | Path, data: Path, options: EvaluationOptions) -> Evaluation:
    """`subject` is a model, or a folder or zip with a folder of images per domain."""
    with ExitStack() as stack:
        stack.enter_context(torch.no_grad())
        stack.enter_context(torch.backends.cudnn.flags(enabled=True, allow_tf32=False))  # as on a CPU
        made = subject if isinstance(subject, Generator) else stack.enter_context(load_once(subject, _at_most_largest))
        images = load_images(data, made.size if isinstance(made, Generator) else made.summary.size)
        findings = Findings()
        generated, real = _choose_samples(made, images, options, findings)
        scorer = Scorer(options, images.summary.size, findings)
        test = find_test_pairs(data, images, generated, options.seed, scorer)

        leading = scorer.marginals(generated, real, keep=test.tuples.tuples if test else 0)
        scorer.perceptual(generated, real)
        if test and generated.tuples:
            scorer.joint(leading, test.tuples, min(generated.tuples, test.tuples.tuples))
        if test and isinstance(made, ImageSet):
            counterparts.of_folder(made, test.images, real, findings)
        elif test and isinstance(made, Generator) and generated.tuples:
            counterparts.of_model(made, test.tuples, findings)

    protocol = scorer.protocol | {
        "size": list(images.summary.size),
        "generated": generated.counts,
        "real": real.counts,
        **findings.counts,
        "seed": options.seed,
        "data_sha256": images.summary.digest,
        "version": version("samewise"),
    }
    result = findings.overall | {"domains": findings.domains, "protocol": protocol, "notes": findings.notes}
    return Evaluation(result, findings)


def _choose_samples(
    made: Generator | ImageSet, images: ImageSet, options: EvaluationOptions, findings: Findings
) -> tuple[Sample, Sample]:
    """The generated images and the real ones."""
    scale, seed = images.summary.format, options.seed
    if isinstance(made, Generator):
        domains = _shared_domains(made.domains, made.description.pixels, images, findings)
        count = options.count or DEFAULT_COUNT
        generated = samples.from_model(made, domains, count, seed, scale)
    else:
        domains = _shared_domains(tuple(made.rows), made.summary.format, images, findings)
        count = options.count or max(DEFAULT_COUNT, *(len(made.rows[domain]) for domain in domains))
        generated = samples.from_rows(made, *samples.choose_tuples(made, domains, count, seed), scale, keep=False)
        _note_skips(made, "the folder", findings)
    _note_skips(images, "the data", findings)
    real = samples.from_rows(images, samples.choose_rows(images, domains, count, seed), 0, scale, keep=True)
    for side, sample in ("generated", generated), ("real", real):
        for domain, number in sample.counts.items():
            if number < FEWEST_IMAGES:
                raise SamewiseError(f"{domain} has {number} {side} images; scores need at least {FEWEST_IMAGES}.")
    if len(domains) < 2 or generated.tuples < FEWEST_IMAGES:
        findings.notes.append(f"DIPD needs {FEWEST_IMAGES} or more tuples: images of one name in two or more domains.")
        return replace(generated, tuples=0), real
    return generated, real


def _at_most_largest(typical: Size) -> Size:
    scale = min(LARGEST_SIDE / max(typical), 1)
    return max(round(typical[0] * scale), 1), max(round(typical[1] * scale), 1)


def _shared_domains(own: tuple[str, ...], pixels: PixelFormat, data: ImageSet, findings: Findings) -> list[str]:
    """One side may have more domains than the other. If each has some of its own, they are probably unrelated."""
    shared = [domain for domain in data.rows if domain in own]
    if len(shared) < min(len(own), len(data.rows)):
        raise SamewiseError(
            f"The images to score are of {', '.join(own)} and the data has {', '.join(data.rows)}; "
            "give data whose domains have the same names."
        )
    if pixels.dtype != data.summary.format.dtype:
        raise SamewiseError(
            f"The images to score are {pixels} and the data is {data.summary.format}; save both at one depth."
        )
    if left_out := [domain for domain in (*own, *data.rows) if domain not in shared]:
        findings.notes.append(f"Only one side has {', '.join(left_out)}, which the scores leave out.")
    return shared


def _note_skips(images: ImageSet, where: str, findings: Findings) -> None:
    unread = [name for name in images.summary.skipped if name.split("/")[:-1]]
    if unread:
        example = f"{unread[0]}: {images.summary.skipped[unread[0]]}"
        findings.notes.append(f"Skipped {len(unread):,} of the files in {where} ({example}).")

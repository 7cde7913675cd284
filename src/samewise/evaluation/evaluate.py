"""An evaluation from start to end: what to compare with what, and the result with its protocol."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from samewise.data.cache import load_held_out, load_images, load_once
from samewise.data.decode import Size
from samewise.data.images import ImageSet, Summary
from samewise.data.pairs import Pairs, load_held_out_pairs, load_pairs
from samewise.data.pixel_format import PixelFormat
from samewise.errors import SamewiseError
from samewise.evaluation import counterparts, samples
from samewise.evaluation.ensembles import Ensembles
from samewise.evaluation.findings import Findings
from samewise.evaluation.options import DEFAULT_COUNT, FEWEST_IMAGES, EvaluationOptions
from samewise.evaluation.samples import Sample
from samewise.evaluation.scorer import Scorer
from samewise.evaluation.shared_content import shared_content
from samewise.evaluation.translations import Translations
from samewise.evaluation.true_tuples import find_test_pairs
from samewise.flow.model import Flow
from samewise.generator.model import Generator
from samewise.training.options import LARGEST_SIDE
from samewise.translator.model import Translator


@dataclass(frozen=True)
class Evaluation:
    result: dict[str, Any]  # as JSON
    findings: Findings


def evaluate(subject: Generator | Translator | Flow | Path, data: Path, options: EvaluationOptions) -> Evaluation:
    """`subject` is a model, or a folder or zip with a folder of images per domain."""
    findings = Findings()
    with ExitStack() as stack:
        stack.enter_context(torch.no_grad())
        stack.enter_context(torch.backends.cudnn.flags(enabled=True, allow_tf32=False))  # as on a CPU
        made = stack.enter_context(load_once(subject, _at_most_largest)) if isinstance(subject, Path) else subject
        if isinstance(made, Flow):
            pairs = load_pairs(data, made.size)
            summary, protocol = pairs.summary, _score_flow(made, data, pairs, options, findings)
        elif options.temperature is not None:
            raise SamewiseError("--temperature is for flows; leave it out.")
        else:
            images = load_images(data, made.summary.size if isinstance(made, ImageSet) else made.size)
            if isinstance(made, Translator):
                summary, protocol = images.summary, _score_translator(made, data, images, options, findings)
            else:
                summary, protocol = images.summary, _score_tuples(made, data, images, options, findings)
    protocol |= {
        "size": list(summary.size),
        **findings.counts,
        "seed": options.seed,
        "data_sha256": summary.digest,
        "version": version("samewise"),
    }
    parts = {"pairs" if isinstance(made, Translator) else "domains": findings.domains} if findings.domains else {}
    return Evaluation(findings.overall | parts | {"protocol": protocol, "notes": findings.notes}, findings)


def _score_tuples(
    made: Generator | ImageSet, data: Path, images: ImageSet, options: EvaluationOptions, findings: Findings
) -> dict[str, Any]:
    """Returns its part of the protocol."""
    generated, real = _choose_samples(made, images, options, findings)
    scorer = Scorer(options, images.summary.size, findings)
    test = find_test_pairs(data, images, generated.counts, options.seed, scorer)
    leading = scorer.marginals(generated, real, keep=test.tuples.tuples if test else 0)
    scorer.perceptual(generated, real)
    if isinstance(made, Generator) and made.network.encoder and made.network.looks and generated.tuples:
        findings.add(shared_content(made, real))
    if test and generated.tuples:
        scorer.joint(leading, test.tuples, min(generated.tuples, test.tuples.tuples))
    if test and isinstance(made, ImageSet):
        counterparts.of_folder(made, test.images, real, findings)
    elif test and isinstance(made, Generator) and generated.tuples:
        counterparts.of_model(made, test.tuples, findings)
    return scorer.protocol | {"generated": generated.counts, "real": real.counts}


def _score_translator(
    model: Translator, data: Path, images: ImageSet, options: EvaluationOptions, findings: Findings
) -> dict[str, Any]:
    domains = _shared_domains(model.domains, model.description.pixels, images, findings)
    real = _choose_real(images, domains, options.count or DEFAULT_COUNT, options.seed, findings)
    inputs = load_held_out(data, model.size, domains)
    if not inputs or min(map(len, inputs.rows.values())) < FEWEST_IMAGES:
        findings.notes.append("There are too few test images, so training images are translated, which flatters.")
        inputs = images
    elif inputs.summary.format.dtype != real.scale.dtype:
        raise SamewiseError(f"The test images are {inputs.summary.format} and the others {real.scale}; use one depth.")
    scorer = Scorer(options, model.size, findings)
    made = Translations(model, inputs, real, scorer, options.count, options.seed)
    test = find_test_pairs(data, images, real.counts, options.seed, scorer)
    made.score(test.tuples if test else None)
    return scorer.protocol | {"generated": made.counts, "real": real.counts}


def _score_flow(
    model: Flow, data: Path, pairs: Pairs, options: EvaluationOptions, findings: Findings
) -> dict[str, Any]:
    if pairs.labels != model.domains:
        own, given = (
            f"the labels {', '.join(names)}" if names else "images" for names in (model.domains, pairs.labels)
        )
        raise SamewiseError(f"The flow's conditions are {own} and the data's are {given}; give data like its own.")
    _note_skips(pairs.summary, "the data", findings)
    train, test = pairs, load_held_out_pairs(data, pairs)
    if not test or len(test.rows) < FEWEST_IMAGES:
        findings.notes.append("There are too few test pairs, so those that training held out for validation are used.")
        train, test = pairs.split()
    if min(len(train.rows), len(test.rows)) < FEWEST_IMAGES:
        raise SamewiseError(f"Scores need {FEWEST_IMAGES} held-out pairs or more; put some in a test folder in {data}.")
    for part in train, test:
        for images, own_format in (
            (part.targets, model.description.pixels),
            (part.conditions, model.description.condition),
        ):
            if images and own_format and not own_format.is_like(images.summary.format):
                raise SamewiseError(
                    f"The flow takes {own_format} where the data has {images.summary.format}; convert it."
                )
    scorer = Scorer(options, model.size, findings)
    ensembles = Ensembles(model, train, test, scorer, options)
    return scorer.protocol | ensembles.score() | {"temperature": ensembles.temperature}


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
        _note_skips(made.summary, "the folder", findings)
    _require_enough(generated, "generated")
    real = _choose_real(images, domains, count, seed, findings)
    if len(domains) < 2 or generated.tuples < FEWEST_IMAGES:
        findings.notes.append(f"DIPD needs {FEWEST_IMAGES} or more tuples: images of one name in two or more domains.")
        return replace(generated, tuples=0), real
    return generated, real


def _choose_real(images: ImageSet, domains: list[str], count: int, seed: int, findings: Findings) -> Sample:
    _note_skips(images.summary, "the data", findings)
    rows = samples.choose_rows(images, domains, count, seed)
    real = samples.from_rows(images, rows, 0, images.summary.format, keep=True)
    _require_enough(real, "real")
    return real


def _require_enough(sample: Sample, side: str) -> None:
    for domain, number in sample.counts.items():
        if number < FEWEST_IMAGES:
            raise SamewiseError(f"{domain} has {number} {side} images; scores need at least {FEWEST_IMAGES}.")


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


def _note_skips(summary: Summary, where: str, findings: Findings) -> None:
    unread = [name for name in summary.skipped if name.split("/")[:-1]]
    if unread:
        example = f"{unread[0]}: {summary.skipped[unread[0]]}"
        findings.notes.append(f"Skipped {len(unread):,} of the files in {where} ({example}).")

"""An evaluation from start to end: what to compare with what, and the result with its protocol."""

from contextlib import ExitStack
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from samewise.data.cache import load_images, load_once, load_test_pairs
from samewise.data.decode import Size
from samewise.data.images import ImageSet
from samewise.data.pixel_format import PixelFormat
from samewise.errors import SamewiseError
from samewise.evaluation import counterparts, metrics, perceptual, samples
from samewise.evaluation.features import DESIGNS, FeatureNetwork
from samewise.evaluation.options import DEFAULT_COUNT, FEWEST_IMAGES, EvaluationOptions
from samewise.evaluation.samples import Sample
from samewise.evaluation.scorer import PERCEIVED, Findings, Scorer
from samewise.evaluation.weights import Weights
from samewise.generator.model import Generator
from samewise.training.machine import choose_device
from samewise.training.options import LARGEST_SIDE


@dataclass(frozen=True)
class Evaluation:
    result: dict[str, Any]  # as JSON
    findings: Findings


def evaluate(subject: Generator | Path, data: Path, options: EvaluationOptions) -> Evaluation:
    """`subject` is a model, or a folder or zip with a folder of images per domain."""
    weights = Weights.find(DESIGNS[options.features].origin, options.weights, "--weights")
    vgg_weights = Weights.find(perceptual.ORIGIN, options.vgg_weights, "--vgg-weights")
    with ExitStack() as stack:
        stack.enter_context(torch.no_grad())
        stack.enter_context(torch.backends.cudnn.flags(enabled=True, allow_tf32=False))  # as on a CPU
        made = subject if isinstance(subject, Generator) else stack.enter_context(load_once(subject, _at_most_largest))
        size, device = made.size if isinstance(made, Generator) else made.summary.size, choose_device(options.device)
        network = FeatureNetwork(options.features, weights, size, device)
        return _compare(made, data, size, options, Scorer(network, perceptual.Vgg(vgg_weights, size, device)))


def _compare(
    made: Generator | ImageSet, data: Path, size: Size, options: EvaluationOptions, scorer: Scorer
) -> Evaluation:
    images, findings, seed = load_images(data, size), Findings(), options.seed
    scale = images.summary.format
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

    tuples = generated.tuples if len(domains) > 1 and generated.tuples >= FEWEST_IMAGES else 0
    if not tuples:
        findings.notes.append(f"DIPD needs {FEWEST_IMAGES} or more tuples: images of one name in two or more domains.")
    test = load_test_pairs(data, size, domains if len(domains) > 1 else list(images.rows))
    true = _true_tuples(test, count, seed, scale, scorer, findings) if test else None

    joint = min(tuples, true.tuples) if true else 0
    leading = scorer.marginals(generated, real, joint, findings)
    scorer.perceptual(generated, real, tuples, findings)
    if test and true:
        if joint:
            true_features = [scorer.features(true, domain, "test")[:joint] for domain in domains]
            findings.overall["joint_frechet"] = metrics.joint_frechet(leading, true_features)
            findings.overall["dipd_true"] = scorer.true_dipd(true)
        if not isinstance(made, Generator):
            findings.add(counterparts.of_folder(made, test, domains, scale))
        elif tuples:
            findings.add(counterparts.of_model(made, true))

    network = scorer.network
    if network.is_standard:
        findings.overall["fid"] = findings.overall["pooled_frechet"]
    elif network.name == "fid":
        findings.notes.append("These are not the standard Inception weights, so no figure is labelled FID.")
    protocol = {
        "features": network.protocol | {"standard_fid": network.is_standard},
        "perceptual": scorer.vgg.protocol | {"images": min(PERCEIVED, *generated.counts.values())},
        "size": list(size),
        "generated": generated.counts,
        "real": real.counts,
        "joint_tuples": joint,
        "seed": seed,
        "data_sha256": images.summary.digest,
        "device": network.device,
        "version": version("samewise"),
    }
    result = findings.overall | {"domains": findings.domains, "protocol": protocol, "notes": findings.notes}
    return Evaluation(result, findings)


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


def _true_tuples(
    test: ImageSet, count: int, seed: int, scale: PixelFormat, scorer: Scorer, findings: Findings
) -> Sample | None:
    """Numbered files have namesakes without being pairs, so the images themselves must show it."""
    rows, tuples = samples.choose_tuples(test, list(test.rows), max(count, metrics.ROWS_TO_TEST), seed)
    if tuples < FEWEST_IMAGES or test.summary.format.dtype != scale.dtype:
        findings.notes.append(f"True tuples need {FEWEST_IMAGES} or more paired test images, at the training depth.")
        return None
    true = samples.from_rows(test, {domain: own[:tuples] for domain, own in rows.items()}, tuples, scale, keep=True)
    first, *others = (scorer.features(true, domain, "test")[: metrics.ROWS_TO_TEST].clone() for domain in rows)
    if all(metrics.are_related(first, other) for other in others):
        return true
    findings.notes.append("Test images of one name seem unrelated, so they are not taken for true tuples.")
    return None

"""Measuring a sample against real images, one domain at a time."""

import hashlib
from collections.abc import Callable
from statistics import fmean

import torch
from filelock import FileLock
from safetensors.torch import load_file, save
from torch import Tensor

from samewise import files
from samewise.data.cache import cache_root
from samewise.data.decode import Size
from samewise.evaluation import metrics
from samewise.evaluation.features import DESIGNS, FeatureNetwork
from samewise.evaluation.findings import Findings
from samewise.evaluation.options import EvaluationOptions
from samewise.evaluation.perceptual import Perceived, Vgg, dipd
from samewise.evaluation.samples import Sample
from samewise.layers.vgg import find_vgg
from samewise.layers.weights import Weights
from samewise.progress import track
from samewise.training.machine import choose_device

FEATURES_VERSION = 1  # raise it when an image would get other features
PIXELS_PER_PASS = 2**17
PERCEIVED = 100  # images of each domain that go through VGG
POINTS = 700  # of each side, over all domains, kept for a plot


class Scorer:
    """Holds the networks, and adds what it measures to `findings`."""

    def __init__(self, options: EvaluationOptions, size: Size, findings: Findings) -> None:
        name, device, self.findings = options.features, choose_device(options.device), findings
        weights = Weights.find(DESIGNS[name].origin, options.weights, "--weights")
        self.network = FeatureNetwork(name, weights, size, device)
        self.vgg = Vgg(find_vgg(options.vgg_weights), size, device)
        self.protocol = {"features": self.network.protocol, "perceptual": self.vgg.protocol, "device": device}
        if name == "fid" and not self.network.is_standard:
            findings.notes.append("These are not the standard Inception weights, so no figure is labelled FID.")

    def marginals(self, generated: Sample, real: Sample, keep: int) -> list[Tensor]:
        """Adds the scores of single domains. Returns the first `keep` generated features of each."""
        scores, kept, pools = {}, [], (metrics.Pool(), metrics.Pool())
        for domain in generated.counts:
            made, true = self.features(generated, domain, "generated"), self.features(real, domain, "real")
            moments = metrics.moments(made), metrics.moments(true)
            for pool, part in zip(pools, moments, strict=True):
                pool.add(part, len(true))  # both sides get the real proportions
            scores[domain] = {"frechet": metrics.frechet(*moments)} | metrics.kid_precision_and_recall(made, true)
            shown = max(POINTS // len(generated.counts), 2)
            self.findings.points[domain] = made[:shown].clone(), true[:shown].clone()
            kept.append(made[:keep].clone())
        # The mean of the domains' error bars is an upper bound: members of tuples err together.
        self.findings.add(scores)
        pooled = metrics.frechet(*(pool.moments() for pool in pools))
        self.findings.overall |= {"pooled_frechet": pooled} | ({"fid": pooled} if self.network.is_standard else {})
        return kept

    def perceptual(self, generated: Sample, real: Sample) -> None:
        """Adds LPIPS diversity and, if there are tuples, DIPD."""
        scores, layouts, tuples = {}, [], _perceived(generated.tuples)
        self.findings.counts |= {"lpips_images": _perceived(min(generated.counts.values())), "dipd_tuples": tuples}
        for domain in generated.counts:
            made = self.perceive(generated, domain)
            true = _cached(real, domain, self.vgg.protocol, lambda d: self.perceive(real, d).lpips)
            scores[domain] = {"lpips": float(made.lpips.mean()), "lpips_real": float(true.mean())}
            layouts.append(made.layouts[:tuples])
        if tuples:
            for own, together, apart in zip(scores.values(), dipd(layouts), dipd(layouts, shift=1), strict=True):
                own |= {"dipd": together, "dipd_unrelated": apart}
        self.findings.add(scores)

    def joint(self, generated: list[Tensor], true: Sample, count: int) -> None:
        """Adds the distance between `count` tuples a side, and the DIPD of true ones, which is not zero."""

        def layouts(domain: str) -> Tensor:
            return self.perceive(true, domain).layouts

        features = [self.features(true, domain, "test")[:count] for domain in true.counts]
        self.findings.counts["joint_tuples"] = count
        self.findings.overall |= {
            "joint_frechet": metrics.joint_frechet([own[:count] for own in generated], features),
            "dipd_true": fmean(dipd([_cached(true, d, ("layouts", self.vgg.protocol), layouts) for d in true.counts])),
        }

    def features(self, sample: Sample, domain: str, side: str) -> Tensor:
        def extract(domain: str) -> Tensor:
            count, batch = sample.counts[domain], _batch(self.network.input)
            features = torch.empty(0)
            for number, images in enumerate(track(sample.batches(domain, batch), count / batch, f"{domain}, {side}")):
                part = self.network(images)
                features = features if number else torch.empty(count, part.shape[1])
                features[number * batch : (number + 1) * batch] = part
            return features

        return _cached(sample, domain, self.network.protocol, extract)

    def perceive(self, sample: Sample, domain: str, count: int | None = None) -> Perceived:
        count, batch = count or _perceived(sample.counts[domain]), _batch(self.vgg.input)
        return self.vgg.perceive(track(sample.batches(domain, batch, count), count / batch, f"{domain}, LPIPS"))


def _perceived(available: int) -> int:
    return min(available // 2 * 2, PERCEIVED)


def _batch(size: tuple[int, int]) -> int:
    return 2 * max(PIXELS_PER_PASS // (2 * size[0] * size[1]), 2)


def _cached(sample: Sample, domain: str, protocol: object, compute: Callable[[str], Tensor]) -> Tensor:
    if not sample.identity:
        return compute(domain)
    home = cache_root() / f"features-{FEATURES_VERSION}"
    home.mkdir(mode=0o700, exist_ok=True)  # features can be turned back into pictures
    path = home / f"{hashlib.sha256(ascii((sample.identity, domain, protocol)).encode()).hexdigest()[:32]}.safetensors"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            files.write(path, save({"values": compute(domain)}))
    return load_file(path)["values"]

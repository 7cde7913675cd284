"""Measuring a sample against real images, one domain at a time."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from statistics import fmean

import torch
from filelock import FileLock
from safetensors.torch import load_file, save
from torch import Tensor

from samewise import files
from samewise.data.cache import cache_root
from samewise.evaluation import metrics
from samewise.evaluation.features import FeatureNetwork
from samewise.evaluation.perceptual import Vgg, dipd
from samewise.evaluation.samples import Sample
from samewise.progress import track

FEATURES_VERSION = 1  # raise it when an image would get other features
PIXELS_PER_PASS = 2**17
PERCEIVED = 100  # images of each domain that go through VGG
POINTS = 700  # of each side, over all domains, kept for a plot


@dataclass
class Findings:
    overall: dict[str, float] = field(default_factory=dict)
    domains: dict[str, dict[str, float]] = field(default_factory=dict)
    points: dict[str, tuple[Tensor, Tensor]] = field(default_factory=dict)  # generated and real features
    notes: list[str] = field(default_factory=list)

    def add(self, scores: dict[str, dict[str, float]]) -> None:
        """Each overall score is the mean of the domains that have it."""
        for domain, own in scores.items():
            self.domains.setdefault(domain, {}).update(own)
        for name in dict.fromkeys(name for own in scores.values() for name in own):
            self.overall[name] = fmean(own[name] for own in scores.values() if name in own)


class Scorer:
    def __init__(self, network: FeatureNetwork, vgg: Vgg) -> None:
        self.network, self.vgg = network, vgg

    def marginals(self, generated: Sample, real: Sample, keep: int, findings: Findings) -> list[Tensor]:
        """Adds the scores of single domains. Returns the first `keep` generated features of each."""
        scores, kept, pools = {}, [], (metrics.Pool(), metrics.Pool())
        for domain in generated.counts:
            made, true = self.features(generated, domain, "generated"), self.features(real, domain, "real")
            moments = metrics.moments(made), metrics.moments(true)
            for pool, part in zip(pools, moments, strict=True):
                pool.add(part, len(true))  # both sides get the real proportions
            kid, kid_error = metrics.kid(made, true)
            scores[domain] = {
                "frechet": metrics.frechet(*moments),
                "kid": kid,
                "kid_error": kid_error,
                "precision": metrics.coverage(made, true),
                "recall": metrics.coverage(true, made),
            }
            shown = max(POINTS // len(generated.counts), 2)
            findings.points[domain] = made[:shown].clone(), true[:shown].clone()
            kept.append(made[:keep].clone())
        # The mean of the domains' error bars is an upper bound: members of tuples err together.
        findings.add(scores)
        findings.overall["pooled_frechet"] = metrics.frechet(*(pool.moments() for pool in pools))
        return kept

    def perceptual(self, generated: Sample, real: Sample, tuples: int, findings: Findings) -> None:
        """Adds LPIPS diversity and, if there are `tuples`, DIPD."""
        scores, layouts = {}, []
        for domain in generated.counts:
            made = self.vgg.perceive(self._pairs(generated, domain))
            true = _cached(real, domain, self.vgg.protocol, lambda d: self.vgg.perceive(self._pairs(real, d)).lpips)
            scores[domain] = {"lpips": float(made.lpips.mean()), "lpips_real": float(true.mean())}
            layouts.append(made.layouts[:tuples])
        if tuples:
            for own, together, apart in zip(scores.values(), dipd(layouts), dipd(layouts, shift=1), strict=True):
                own |= {"dipd": together, "dipd_unrelated": apart}
        findings.add(scores)

    def true_dipd(self, true: Sample) -> float:
        """What DIPD would be if the tuples were exact, since it is not blind to the domain."""

        def layouts(domain: str) -> Tensor:
            return self.vgg.perceive(self._pairs(true, domain)).layouts

        return fmean(dipd([_cached(true, domain, ("layouts", self.vgg.protocol), layouts) for domain in true.counts]))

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

    def _pairs(self, sample: Sample, domain: str) -> Iterator[Tensor]:
        count, batch = min(sample.counts[domain] // 2 * 2, PERCEIVED), _batch(self.vgg.input)
        return track(sample.batches(domain, batch, count), count / batch, f"{domain}, LPIPS")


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

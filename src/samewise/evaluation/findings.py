"""What an evaluation has found so far."""

from dataclasses import dataclass, field
from statistics import fmean

from torch import Tensor

from samewise.data.decode import Pixels


@dataclass
class Findings:
    overall: dict[str, float] = field(default_factory=dict)
    domains: dict[str, dict[str, float]] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)  # behind the scores that use only some images
    points: dict[str, tuple[Tensor, Tensor]] = field(default_factory=dict)  # generated and real features
    examples: Pixels | None = None  # a translator's: (image, input and domains, height, width, channel)
    notes: list[str] = field(default_factory=list)

    def add(self, scores: dict[str, dict[str, float]]) -> None:
        """Each overall score is the mean of the domains that have it."""
        for domain, own in scores.items():
            self.domains.setdefault(domain, {}).update(own)
        for name in dict.fromkeys(name for own in scores.values() for name in own):
            self.overall[name] = fmean(own[name] for own in scores.values() if name in own)

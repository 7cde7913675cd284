"""The real images that a generator learns from, in the frame that all domains share."""

import numpy as np
import torch

from samewise.data.images import ImageSet
from samewise.data.known_tuples import KnownTuples
from samewise.generator.poses import Poses
from samewise.training.trainee import Step

KNOWN_SHARE = 8  # one in this many autoencoded images is from a known tuple
TUPLES_TO_FIT = 32


class Examples:
    """With `known` tuples, it fits `poses` to them."""

    def __init__(self, images: ImageSet, known: KnownTuples | None, poses: Poses | None) -> None:
        self.images, self.known, self.poses = images, known, poses
        if known and poses:
            poses.fit(known.read(known.rows[:TUPLES_TO_FIT]))

    def draw(self, step: Step, count: int, group: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Images and their domains, which come in runs of `group`."""
        real, domains = step.draw(self.images, count, group)
        return self._in_shared_frame(real, domains), domains

    def to_autoencode(self, step: Step, real: np.ndarray, domains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What to encode, and what its decoding in `domains` should be. Most are `real`; the last are known pairs."""
        if not self.known:
            return real, real
        count, (tuples, domain_count) = max(len(real) // KNOWN_SHARE, 1), self.known.rows.shape
        picks, own = step.rng.integers(tuples, size=count), domains[-count:]
        others = (own + step.rng.integers(1, domain_count, count)) % domain_count
        inputs, targets = real.copy(order="K"), real.copy(order="K")
        for images, sides in (inputs, others), (targets, own):
            images[-count:] = self._in_shared_frame(self.known.read(self.known.rows[picks, sides]).numpy(), sides)
        return inputs, targets

    def _in_shared_frame(self, images: np.ndarray, domains: np.ndarray) -> np.ndarray:
        if not self.poses:
            return images
        undone = self.poses.undo(torch.from_numpy(images), torch.from_numpy(domains))
        return undone.contiguous(memory_format=torch.channels_last).numpy()

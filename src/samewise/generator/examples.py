"""The real images that a generator learns from, in the frame that all domains share."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from samewise.data.images import ImageSet
from samewise.data.known_tuples import KnownTuples
from samewise.generator.poses import Poses
from samewise.training.trainee import Step

KNOWN_SHARE = 8  # one in this many autoencoded images is from a known tuple
TUPLES_TO_FIT = 32


class Lesson[Array: (np.ndarray, Tensor)](NamedTuple):
    """The code of each input, decoded in the target's domain, should give that target."""

    inputs: Array
    input_domains: Array
    targets: Array
    domains: Array


class Examples(nn.Module):
    """With `known` tuples, it fits `poses` to them. It stays on the host."""

    stand_ins: Tensor

    def __init__(self, images: ImageSet, known: KnownTuples | None, poses: Poses | None) -> None:
        super().__init__()
        self.images, self.known, self.undo = images, known, poses.undo if poses else None
        # The domain that is autoencoded in place of each. Line drawings are not: they would fill the canvas with lines.
        self.register_buffer("stand_ins", torch.arange(len(images.rows)))
        if known and poses:
            poses.fit(known.read(known.rows[:TUPLES_TO_FIT]))

    def draw(self, step: Step, count: int, group: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Images and their domains, which come in runs of `group`."""
        domains = self.images.draw_domains(count, group, step.rng)
        return self._draw_from(step, domains), domains

    def lesson(self, step: Step, count: int) -> Lesson[np.ndarray]:
        """Most images are their own targets. The last are known pairs, if there are any."""
        domains = self.stand_ins.numpy()[self.images.draw_domains(count, 1, step.rng)]
        real = self._draw_from(step, domains)
        if not self.known:
            return Lesson(real, domains, real, domains)
        count, (tuples, domain_count) = max(count // KNOWN_SHARE, 1), self.known.rows.shape
        picks, own = step.rng.integers(tuples, size=count), domains[-count:]
        others = (own + step.rng.integers(1, domain_count, count)) % domain_count
        inputs, targets = real.copy(order="K"), real
        for images, sides in (inputs, others), (targets, own):
            images[-count:] = self._in_shared_frame(self.known.read(self.known.rows[picks, sides]).numpy(), sides)
        return Lesson(inputs, np.r_[domains[:-count], others], targets, domains)

    def to_draw_lines_of(self, step: Step, count: int) -> tuple[np.ndarray, np.ndarray] | None:
        """Domains of line drawings, if there are any, with an image of each one's stand-in."""
        stand_ins = self.stand_ins.numpy()
        if not len(drawings := np.flatnonzero(stand_ins != np.arange(len(stand_ins)))):
            return None
        domains = step.rng.choice(drawings, count)
        return self._draw_from(step, stand_ins[domains]), domains

    def distinct(self, domain: int, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Up to `count` different images of one domain, each (height, width, channel)."""
        for pixels in self.images.read(rng.permutation(range(*self.images.starts[domain : domain + 2]))[:count]):
            image = self.images.summary.format.normalise(pixels).transpose(2, 0, 1)
            yield self._in_shared_frame(image[None], np.array([domain]))[0].transpose(1, 2, 0)

    def known_members(self, domain: int) -> Tensor | None:
        if not self.known:
            return None
        members = self.known.read(self.known.rows[:TUPLES_TO_FIT, domain]).numpy()
        return torch.from_numpy(self._in_shared_frame(members, np.full(len(members), domain)))

    def _draw_from(self, step: Step, domains: np.ndarray) -> np.ndarray:
        return self._in_shared_frame(step.draw_from(self.images, domains), domains)

    def _in_shared_frame(self, images: np.ndarray, domains: np.ndarray) -> np.ndarray:
        if not self.undo:
            return images
        undone = self.undo(torch.from_numpy(images), torch.from_numpy(domains))
        return undone.contiguous(memory_format=torch.channels_last).numpy()

"""Small networks that learn to read the condition, from a target or from a part of its latents."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from samewise.flow.config import Architecture
from samewise.flow.decoder import Decoder, surprise
from samewise.flow.unet import Standardise
from samewise.progress import track
from samewise.training.muon import MuonSettings
from samewise.training.optimiser import Adam

STEPS, CHECKS = 300, 10
PIXELS_PER_STEP = 2**17
RATE, MUON = 0.005, MuonSettings(gain=6, momentum=0.9, decay=0.01)
Maps = Sequence[Tensor]  # for the first few levels, each (image, channel, height, width)


class Probe:
    """It keeps the weights that do best on `test`, so that learning by heart cannot hide what the maps reveal."""

    def __init__(
        self, config: Architecture, labels: int, train: tuple[Maps, Tensor], test: tuple[Maps, Tensor], title: str
    ) -> None:
        (maps, conditions), rng = train, np.random.default_rng(0)
        self.batch = min(max(PIXELS_PER_STEP // (config.size[0] * config.size[1]), 2), 64)
        self.standardise = Standardise(config.condition_channels).to(conditions.device)
        if not labels:
            self.standardise.fit(conditions)
        widths = [min(12 << level, 48) for level in range(len(config.levels))]
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            self.decoder = Decoder(config, labels, [own.shape[1] for own in maps], widths).to(conditions.device)
        optimiser, best, kept = Adam(self.decoder.parameters(), (0.9, 0.99), muon=MUON), np.inf, self.decoder
        for step in track(range(1, STEPS + 1), STEPS, title):
            picks = rng.integers(len(conditions), size=self.batch).tolist()
            with torch.enable_grad():
                loss = surprise(self.decoder([own[picks] for own in maps]), self._wanted(conditions[picks])).mean()
                optimiser.descend({"surprise": loss}, RATE * min(step / 10, 1, 2 - 2 * step / STEPS))
            if step % (STEPS // CHECKS) == 0 and (error := self.error(*test)) < best:
                best, kept = error, copy.deepcopy(self.decoder)
        self.decoder = kept

    def error(self, maps: Maps, conditions: Tensor) -> float:
        """For images, the squared error over their variance. For labels, the share that is wrong, each label alike."""
        passes = zip(*(own.split(self.batch) for own in maps), strict=True)
        readings, wanted = torch.cat([self.decoder(some) for some in passes]), self._wanted(conditions)
        if conditions.ndim > 1:
            return float((readings - wanted).square().mean() / wanted.square().mean().clamp(min=1e-12))
        wrong = (readings.argmax(1) != conditions).float()
        return float(torch.stack([wrong[conditions == label].mean() for label in conditions.unique()]).mean())

    def _wanted(self, conditions: Tensor) -> Tensor:
        return conditions if conditions.ndim == 1 else self.standardise(conditions)

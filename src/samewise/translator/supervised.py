"""The first phase: tuples are unlimited pairs, so the translator starts with plain regression."""

import torch
from lightning_fabric import Fabric
from torch import Tensor, nn

from samewise.data.images import ImageSet
from samewise.layers.pixel_error import pixel_error
from samewise.training.optimiser import Adam, Losses, Scalar
from samewise.training.runner import Normal
from samewise.training.trainee import Step
from samewise.translator.config import SupervisedSettings
from samewise.translator.network import Network
from samewise.translator.tuple_loss import TupleLoss

RAMP_SHARE = 0.05


class Supervised(nn.Module):
    def __init__(self, settings: SupervisedSettings, network: Network, images: ImageSet, fabric: Fabric) -> None:
        super().__init__()
        self.settings, self.images, self.autocast = settings, images, fabric.autocast
        self.optimiser = Adam(network.parameters(), betas=(0.9, 0.99), muon=settings.muon)

    def step(self, network: Network, tuple_loss: TupleLoss, batch: int, step: Step, progress: float) -> Losses:
        real, domains = step.draw(self.images, step.portion(batch) // 2)
        others, pairs = step.rng.integers(len(self.images.rows), size=len(real)), tuple_loss.draw_pairs(step)
        rate = self.settings.rate * min(progress / RAMP_SHARE + 0.02, 2 * (1 - progress) + 0.1, 1)
        return step.run(self._learn, network, tuple_loss, step.normal, real, domains, others, pairs, rate)

    def _learn(
        self,
        network: Network,
        tuple_loss: TupleLoss,
        normal: Normal,
        real: Tensor,
        domains: Tensor,
        others: Tensor,
        pairs: Tensor,
        rate: Scalar,
    ) -> Losses:
        with self.autocast():
            losses = tuple_loss(network, normal, pairs)
            # A teacher's images are smoother than real ones, so real ones must come back whole too.
            with torch.no_grad():
                away = network.painter(real, network.mapping.typical(others)).clamp(-1, 1)
            back = network.painter(away, network.mapping.typical(domains))
        losses["cycle"] = self.settings.cycle * pixel_error(back, real).abs().mean()
        return self.optimiser.descend(losses, rate)

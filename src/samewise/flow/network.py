"""The whole of FUNS that a model file holds."""

from torch import Tensor, nn

from samewise.flow.config import Architecture
from samewise.flow.invertible import Invertible
from samewise.flow.prior import ImageEncoder, LabelEncoder, Squeeze, drawn, log_density
from samewise.flow.unet import Dropout


class Funs(nn.Module):
    """Conditions are images between -1 and 1, or labels' numbers."""

    def __init__(self, config: Architecture, labels: int, channels: int) -> None:
        super().__init__()
        self.flow = Invertible(config, channels)
        self.noise_size = channels * config.size[0] * config.size[1]
        self.encoder = LabelEncoder(labels, self.noise_size) if labels else ImageEncoder(config, self.flow.shapes)
        self.squeeze = Squeeze(self.flow.shapes, config.periodic)

    def fit(self, conditions: Tensor, targets: Tensor) -> None:
        """Take the fixed scales from a first batch."""
        self.flow.fit(targets)
        if isinstance(self.encoder, ImageEncoder):
            self.encoder.standardise.fit(conditions)

    def prepare(self, conditions: Tensor, dropout: Dropout = None) -> Tensor:
        """What all of a condition's samples share: the prior's mean and log deviation, as (image, 2, latent)."""
        return self.squeeze(self.encoder(conditions, dropout))

    def draw(self, prior: Tensor, noise: Tensor) -> Tensor:
        return self.flow.inverse(drawn(prior, noise))

    def log_likelihood(self, prior: Tensor, targets: Tensor) -> Tensor:
        latents, log_determinant = self.flow(targets)
        return log_density(latents, prior) + log_determinant

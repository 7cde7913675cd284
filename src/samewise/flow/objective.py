"""The four losses of FUNS, in nats per image."""

import math
from dataclasses import replace

from torch import Tensor, nn

from samewise.flow.config import Settings
from samewise.flow.decoder import Decoder, surprise
from samewise.flow.network import Funs
from samewise.flow.prior import ImageEncoder, drawn
from samewise.training.optimiser import Losses, Scalar
from samewise.training.runner import Normal

LABEL_SHARE = 0.2  # of the weights that close the mask
DECODED_SHARE = 4  # one condition in this many goes through the decoder


def entropy(mask: Tensor) -> Tensor:
    """Of M / sum(M). Times that sum, so that an entry feels the same push however many are open."""
    shares = mask / (mask.sum() + 1e-8)
    return -mask.sum().detach() * (shares * (shares + 1e-8).log()).sum()


class FunsObjective(nn.Module):
    def __init__(self, settings: Settings, network: Funs, labels: int, dropout: float) -> None:
        super().__init__()
        self.weights, self.dropout, config = settings.weights, dropout, settings.architecture
        channels = [shape[0] for shape in network.flow.shapes]
        widths = [max(width // 2, 4) for width in config.unet_widths]
        if labels:  # which are worth about a nat, where an image is read at every pixel
            own = self.weights
            squeeze, spread = LABEL_SHARE * own.squeeze, LABEL_SHARE * own.entropy
            self.weights = replace(own, recons=own.recons * math.prod(config.size), squeeze=squeeze, entropy=spread)
        self.decoder = Decoder(config, labels, channels, widths) if self.weights.recons else None

    def forward(self, network: Funs, conditions: Tensor, targets: Tensor, normal: Normal, ramp: Scalar) -> Losses:
        """`ramp` is the share of their weights that the mask's losses have reached."""

        def dropout(x: Tensor) -> Tensor:
            noise = normal(len(x), *x.shape[2:], x.shape[1]).permute(0, 3, 1, 2)
            return x * (1 + self.dropout * noise).to(x.dtype)

        weights, mask = self.weights, network.squeeze.mask
        prior = network.prepare(conditions, dropout if self.dropout else None)
        losses = {
            "flow": -network.log_likelihood(prior, targets).mean(),
            "squeeze": ramp * weights.squeeze * mask.sum(),
            "entropy": ramp * weights.entropy * entropy(mask),
        }
        if self.decoder:
            count = len(conditions) // DECODED_SHARE
            latents, wanted = mask * drawn(prior[:count], normal(count, len(mask))), conditions[:count]
            if isinstance(network.encoder, ImageEncoder):
                wanted = network.encoder.standardise(wanted)
            nats = surprise(self.decoder(network.flow.split(latents)), wanted)
            if isinstance(network.encoder, ImageEncoder):  # heavy tails, or one wild reading could close the mask
                nats = wanted[0].numel() * (2 * nats / wanted[0].numel()).log1p()
            losses["recons"] = weights.recons * nats.mean()
        return losses

    def held_out(self, network: Funs, conditions: Tensor, targets: Tensor, noise: Tensor) -> Tensor:
        """Each pair's loss, with the mask's whole cost, so that stages of a run compare."""
        mask = network.squeeze.mask
        cost = self.weights.squeeze * mask.sum() + self.weights.entropy * entropy(mask)
        return cost - network.log_likelihood(network.prepare(conditions), targets)

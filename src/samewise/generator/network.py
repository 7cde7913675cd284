"""The generator network G(eps, u): prior, domain latent, mapping, synthesis, look and pose."""

import numpy as np
import torch
from torch import Tensor, nn

from samewise.generator.config import Architecture
from samewise.generator.encoder import Encoder
from samewise.generator.flows import SeluFlow, SigmoidFlow
from samewise.generator.latent import DomainLatent, FixedLatent, SigmoidLatent
from samewise.generator.looks import Looks, clipped
from samewise.generator.mapping import JointMapping, SplitMapping
from samewise.generator.poses import Poses
from samewise.generator.prior import MixturePrior
from samewise.generator.synthesis import Styles, Synthesis

DRAWS_FOR_CENTRE = 1024
LATENTS = {"flow": DomainLatent, "fixed-mask": FixedLatent, "sigmoid-mask": SigmoidLatent}


def _flow(a: Architecture, domains: int) -> nn.Module:
    if a.flow == "sigmoid":
        return SigmoidFlow(domains, a.candidates)
    return SeluFlow(domains, a.candidates, a.style_width, a.mapping_depth, a.mapping_rate)


class Network(nn.Module):
    def __init__(self, architecture: Architecture, domains: int, channels: int) -> None:
        super().__init__()
        self.architecture = a = architecture
        self.prior = MixturePrior(a.content.components, a.latent - a.candidates) if a.content else None
        self.latent = LATENTS[a.method](_flow(a, domains), a.candidates) if a.method in LATENTS else None
        self.mapping = SplitMapping(a, a.content, domains) if a.content else JointMapping(a, domains)
        self.synthesis = Synthesis(a, domains, channels)
        self.looks = Looks(domains, channels) if a.looks else None
        self.encoder = Encoder(a, channels) if a.encoder else None
        self.poses = Poses(domains) if a.posed else None

        # How many standard normal numbers a tuple takes. The prior needs one more than it gives.
        self.eps_randomness = a.latent + bool(self.prior)
        self.noise_randomness = max(self.synthesis.noise_ends, default=0)

    def split_weights(self) -> tuple[list[nn.Parameter], list[nn.Parameter]]:
        """All but the looks', and the looks'."""
        looks = set(self.looks.parameters() if self.looks else ())
        return [w for w in self.parameters() if w not in looks], [w for w in self.parameters() if w in looks]

    def eps(self, normal: Tensor) -> Tensor:
        """From (batch, eps_randomness) standard normal numbers."""
        if not self.prior:
            return normal
        candidates, rest = normal.tensor_split([self.architecture.candidates], 1)
        return torch.cat([candidates, self.prior(rest)], 1)

    def encode(self, images: Tensor, domain: int) -> Tensor:
        """The likeliest eps of images of one domain. The encoder inverts both G and that domain's map."""
        assert self.encoder and self.looks
        domains = torch.full((len(images),), domain, device=images.device)
        return self.encoder(self.looks.undo(self.poses.undo(images, domains) if self.poses else images, domains))[0]

    def styles(self, eps: Tensor, domains: Tensor) -> Styles:
        """Call it outside autocast: rounding to bf16 would make steps of the flow."""
        if not self.latent:
            return self.mapping(eps, eps.new_zeros(self.architecture.candidates), domains)
        return self.mapping(self.latent(eps, domains), self.latent.mask, domains)

    def centre(self, domain: Tensor) -> Styles:
        """One domain's mean styles, towards which truncation pulls."""
        normal = np.random.default_rng(0).standard_normal((DRAWS_FOR_CENTRE, self.eps_randomness), np.float32)
        eps = self.eps(torch.from_numpy(normal).to(domain.device))
        return self.styles(eps, domain.expand(DRAWS_FOR_CENTRE)).mean()

    def render(self, styles: Styles, noise: Tensor, sketch: Tensor | None = None) -> Tensor:
        """Images, unclipped, from styles and (batch, noise_randomness) standard normal numbers."""
        images = self.paint(styles, noise, sketch)[0]
        return self.poses(images, styles.domains) if self.poses else images

    def paint(self, styles: Styles, noise: Tensor, sketch: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The images in the frame that all domains share, and their canvases, which have no look yet."""
        canvas = self.synthesis(styles, noise, sketch)
        if not self.looks:
            return canvas, canvas
        canvas = clipped(canvas)
        return self.looks(canvas, styles.domains), canvas

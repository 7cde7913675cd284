"""Every setting of a generator. `recipes.py` gives them values."""

from typing import Annotated, Literal

from pydantic import Field
from pydantic.dataclasses import dataclass

from samewise.layers.augment import Family
from samewise.layers.resample import pyramid
from samewise.training.muon import MuonSettings
from samewise.training.options import STRICT, Size

Width = Annotated[int, Field(ge=1, le=1024)]
# How the domain reaches the image. The first is the paper's; then its two ablations and its three baselines.
Method = Literal["flow", "fixed-mask", "sigmoid-mask", "concat", "tgan", "cogan"]


@dataclass(frozen=True, config=STRICT)
class Content:
    """A path of its own for the latents that are not candidates, so that the domain cannot reach the layout."""

    layers: Annotated[int, Field(ge=1)]  # the first convolutions, which see nothing else
    components: Width  # of the mixture that these latents are drawn from


@dataclass(frozen=True, config=STRICT)
class Architecture:
    """What a model file needs to rebuild the network."""

    size: Size
    width: Width  # channels at full size; each coarser level has twice as many
    max_width: Width
    latent: Width
    candidates: Width  # the leading latents, which the mask may open to the domain
    flow: Literal["sigmoid", "selu"]
    content: Content | None  # without it, all latents go through one mapping network to every layer
    style_width: Width
    mapping_depth: Annotated[int, Field(ge=1, le=16)]
    mapping_rate: Annotated[float, Field(gt=0)]
    noise: bool
    image_skips: bool  # whether every level adds to the image, or only the last
    method: Method = "flow"
    encoder: bool = False  # from images to eps, which the warm start trains
    looks: bool = False  # whether each domain has a local filter of its own, applied last
    posed: bool = False  # whether each domain has a warp of its own, fitted to known tuples

    @property
    def levels(self) -> list[tuple[tuple[int, int], int]]:
        """The size and channels of each level, from coarse to fine."""
        sizes = pyramid(self.size)
        return [(size, min(self.width * 2 ** (len(sizes) - n), self.max_width)) for n, size in enumerate(sizes, 1)]


@dataclass(frozen=True, config=STRICT)
class WarmStartSettings:
    share: float  # of the budget
    batch: int
    rate: float
    muon: MuonSettings
    look_steps: int  # of each fit in the search for first looks
    reconstruction: float  # nats per unit of mean squared error
    canvas: float  # weight of the mean difference between a code's canvases in two domains
    drawings: float  # weight of the distance between the codes of an image and of its line drawing
    leak: float  # weight of what a critic can tell of the domain from the code
    anchor: float  # weight of the coarse reconstruction that goes on in the adversarial phase


@dataclass(frozen=True, config=STRICT)
class AdversarialSettings:
    batch: int
    generator_rate: float
    discriminator_rate: float
    look_share: float  # of the generator's rate, for the looks
    generator_muon: MuonSettings | None
    discriminator_muon: MuonSettings | None
    ramp_share: float  # of this phase, over which the generator's rate rises from zero
    decay_share: float  # of this phase, over which both rates fall to zero
    same_domain_groups: bool  # whether minibatch deviation compares images of one domain
    reuse_fakes: bool  # whether the generator learns from the fakes that the discriminator just saw
    clip: bool  # whether fakes are clipped to the data's range, as samples are
    canvas: float  # weight of the logarithm of the mean difference between a tuple's canvases
    recognition: float  # weight of naming the domain: of real images for the discriminator, of fakes for the generator
    detail_gain: float  # of the discriminator's first layer; with 0 that is StyleGAN2's
    label_depth: int  # of the discriminator's network for the domain
    r1_gamma: float
    path_length: float
    style_mixing: float
    augmentations: tuple[Family, ...]
    augment_target: float
    augment_limit: float
    augment_ramp_images: int


@dataclass(frozen=True, config=STRICT)
class Settings:
    architecture: Architecture
    warm_start: WarmStartSettings | None
    adversarial: AdversarialSettings
    sparsity: float  # weight of the mean of the mask
    spared_entries: int  # of the mask, since it never reopens, and a closed mask makes all domains the same
    average_share: float  # half-life of the averaged weights, as a share of the images seen
    average_longest: float  # and its limit in images

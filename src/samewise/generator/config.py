"""Every setting of a generator. `recipes.py` gives them values."""

from typing import Annotated, Literal

from pydantic import Field
from pydantic.dataclasses import dataclass

from samewise.layers.augment import Family
from samewise.layers.resample import pyramid
from samewise.schema import STRICT, Count, Part, Positive, Share, Weight
from samewise.training.muon import MuonSettings
from samewise.training.options import Size

Batch = Annotated[int, Field(ge=4, le=2048, multiple_of=4)]  # minibatch deviation compares groups of four
Width = Annotated[int, Field(ge=1, le=1024)]
# How the domain reaches the image. The first is the paper's; then its two ablations and its three baselines.
Method = Literal["flow", "fixed-mask", "sigmoid-mask", "concat", "tgan", "cogan"]


@dataclass(frozen=True, config=STRICT)
class Content:
    """A path of its own for the latents that are not candidates, so that the domain cannot reach the layout."""

    layers: Annotated[int, Field(ge=1, le=32)]  # the first convolutions, which see nothing else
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
    mapping_rate: Positive
    noise: bool
    image_skips: bool  # whether every level adds to the image, or only the last
    method: Method = "flow"
    encoder: bool = False  # from images to eps, which the warm start trains
    looks: bool = False  # whether each domain has a local filter of its own, applied last
    posed: bool = False  # whether each domain has a warp of its own, fitted to known tuples

    def __post_init__(self) -> None:
        if self.candidates + bool(self.content) > self.latent:
            raise ValueError("the latents must hold the candidates, and any content")
        if self.content and self.content.layers >= 2 * len(self.levels):
            raise ValueError(f"content.layers must be below the {2 * len(self.levels)} that there are")
        if self.encoder and not self.looks:
            raise ValueError("an encoder needs looks")

    @property
    def levels(self) -> list[tuple[tuple[int, int], int]]:
        """The size and channels of each level, from coarse to fine."""
        sizes = pyramid(self.size)
        return [(size, min(self.width * 2 ** (len(sizes) - n), self.max_width)) for n, size in enumerate(sizes, 1)]


@dataclass(frozen=True, config=STRICT)
class WarmStartSettings:
    share: Part  # of the budget
    batch: Batch
    rate: Positive
    muon: MuonSettings
    look_steps: Count  # of each fit in the search for first looks
    reconstruction: Weight  # nats per unit of mean squared error
    canvas: Weight  # weight of the mean difference between a code's canvases in two domains
    drawings: Weight  # weight of the distance between the codes of an image and of its line drawing
    leak: Weight  # weight of what a critic can tell of the domain from the code
    anchor: Weight  # weight of the coarse reconstruction that goes on in the adversarial phase
    is_inherited: bool = False  # whether the network has been trained before
    source: Annotated[int, Field(ge=0)] | None = None  # the domain whose images are the canvas, in place of a search


@dataclass(frozen=True, config=STRICT)
class AdversarialSettings:
    batch: Batch
    generator_rate: Positive
    discriminator_rate: Positive
    look_share: Weight  # of the generator's rate, for the looks
    generator_muon: MuonSettings | None
    discriminator_muon: MuonSettings | None
    ramp_share: Share  # of this phase, over which the generator's rate rises from zero
    decay_share: Share  # of this phase, over which both rates fall to zero
    same_domain_groups: bool  # whether minibatch deviation compares images of one domain
    reuse_fakes: bool  # whether the generator learns from the fakes that the discriminator just saw
    clip: bool  # whether fakes are clipped to the data's range, as samples are
    canvas: Weight  # weight of the logarithm of the mean difference between a tuple's canvases
    recognition: Weight  # weight of naming the domain: of real images for the discriminator, of fakes for the generator
    detail_gain: Weight  # of the discriminator's first layer; with 0 that is StyleGAN2's
    label_depth: Annotated[int, Field(ge=0, le=16)]  # of the discriminator's network for the domain
    r1_gamma: Weight
    path_length: Weight
    style_mixing: Share
    augmentations: tuple[Family, ...]
    augment_target: Share
    augment_limit: Share
    augment_ramp_images: Count


@dataclass(frozen=True, config=STRICT)
class Settings:
    architecture: Architecture
    warm_start: WarmStartSettings | None
    adversarial: AdversarialSettings
    sparsity: Weight  # weight of the mean of the mask
    spared_entries: Annotated[int, Field(ge=0)]  # of the mask, since a closed one makes all domains the same
    average_share: Positive  # half-life of the averaged weights, as a share of the images seen
    average_longest: Positive  # and its limit in images

    def __post_init__(self) -> None:
        if self.warm_start and not (self.architecture.encoder and self.architecture.content):
            raise ValueError("a warm start needs architecture.encoder and architecture.content")
        if self.architecture.encoder and not self.warm_start:
            raise ValueError("without a warm start to train it, set architecture.encoder to false")
        if self.adversarial.canvas and self.adversarial.batch % 8:
            raise ValueError("the canvas loss needs an adversarial.batch that is a multiple of 8")
        if self.spared_entries > self.architecture.candidates:
            raise ValueError("spared_entries cannot be more than architecture.candidates")

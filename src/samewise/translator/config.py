"""Every setting of a translator. `recipes.py` gives them values."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field
from pydantic.dataclasses import dataclass

from samewise.layers.augment import Family
from samewise.schema import STRICT, Count, Part, Positive, Ramp, Share, Weight
from samewise.training.muon import MuonSettings
from samewise.training.options import SMALLEST_BATCH, Batch, Size

Width = Annotated[int, Field(ge=1, le=1024)]
Depth = Annotated[int, Field(ge=1, le=16)]


@dataclass(frozen=True, config=STRICT)
class ReaderShape:
    """Of the style encoder or the discriminator."""

    width: Width
    max_width: Width
    levels: Depth  # how often it halves the image
    first_read: Depth  # the levels from this one on each have heads
    patches: bool  # whether it reads each patch apart, or the whole layout at once
    detail_gain: Weight = 1  # of the first convolution, for differences between neighbouring pixels
    halves_late: bool = False  # after an activation, so that fine texture is not averaged away unseen

    def __post_init__(self) -> None:
        if self.first_read > self.levels:
            raise ValueError("first_read must be one of its levels")


@dataclass(frozen=True, config=STRICT)
class Architecture:
    """What a model file needs to rebuild the network."""

    size: Size
    width: Width  # channels at full size; each coarser level has twice as many
    max_width: Width
    levels: Depth
    bottleneck: Depth  # blocks at the coarsest level, on the way in and again on the way out
    skips: bool  # whether each level also reaches the output past the coarser ones
    normalised: bool  # whether features are instance-normalised before a style scales and shifts them
    latent: Width
    style: Width
    mapping_width: Width
    mapping_depth: Depth  # of the shared layers, and again of each domain's own
    encoder: ReaderShape
    detail_gain: Weight = 1


@dataclass(frozen=True, config=STRICT)
class TeacherSettings:
    """A teacher is trained, with a generator's `settings`, or is `given` as a file."""

    share: Part  # of the budget
    settings: dict[str, Any] | None
    given: Path | None
    truncation: Weight

    def __post_init__(self) -> None:
        if bool(self.settings) == bool(self.given) or bool(self.settings) != bool(self.share):
            raise ValueError("a teacher has settings and a share, or is given")


@dataclass(frozen=True, config=STRICT)
class TupleSettings:
    batch: Batch
    typical_share: Part  # of the tuples, which get the domain's typical style instead of their target's own
    pixels: Weight  # weight of the error against the target
    style: Weight  # weight of the style reconstruction
    pull: Weight  # weight of the distance from the target's style to the typical one, so that it cannot carry content


@dataclass(frozen=True, config=STRICT)
class SupervisedSettings:
    share: Part  # of the translator's own part of the budget
    rate: Positive
    muon: MuonSettings
    cycle: Weight


@dataclass(frozen=True, config=STRICT)
class LocalSettings:
    weight: Weight  # of the distance from a translation to a local rule's imitation of it
    rate: Positive  # at which the rule learns
    ramp: Ramp  # the weight rises from zero between these shares of the phase


@dataclass(frozen=True, config=STRICT)
class AdversarialSettings:
    discriminator: ReaderShape
    rate: Positive
    discriminator_rate: Positive
    muon: MuonSettings | None
    discriminator_muon: MuonSettings | None
    discriminator_momentum: Part  # Adam's
    mapping_share: Weight  # of the rate
    weight_decay: Weight
    ramp_share: Part  # of this phase, over which the translator's rate rises from zero
    decay_share: Share  # of this phase, over which both rates fall to zero
    clip: bool  # whether fakes are clipped to the data's range, as outputs are
    own_domain: Weight  # how often an image's own domain is its target, over how often any other is
    style: Weight
    diversity: Weight  # falls to zero over this phase
    cycle: Weight
    cycle_outward: bool  # whether the cycle also trains the outward translation
    cycle_typical_share: Share  # of the images, which come back in their domain's typical style instead of their own
    contrast: Weight  # weight of the mismatch between where an image and its translation have contrast
    drift: Weight  # weight of the shift between their edges
    local: LocalSettings | None
    tuples: Weight
    tuples_share: Part  # of this phase, over which the tuple loss fades out; 0 keeps it
    r1_gamma: Weight
    r1_every: Count
    augmentations: tuple[Family, ...]
    augment_target: Share
    augment_limit: Share
    augment_ramp_images: Count


@dataclass(frozen=True, config=STRICT)
class Settings:
    architecture: Architecture
    batch: Batch
    teacher: TeacherSettings | None
    tuples: TupleSettings
    supervised: SupervisedSettings | None
    adversarial: AdversarialSettings
    average_share: Positive  # half-life of the averaged weights, as a share of the images seen
    average_longest: Positive  # and its limit in images

    def __post_init__(self) -> None:
        if round(self.tuples.typical_share * SMALLEST_BATCH) == SMALLEST_BATCH:
            raise ValueError("tuples.typical_share must leave a tuple with its own style")

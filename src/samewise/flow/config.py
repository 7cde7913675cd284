"""Every setting of a flow. `recipes.py` gives them values."""

from typing import Annotated, Literal

from pydantic import Field
from pydantic.dataclasses import dataclass

from samewise.schema import STRICT, Part, Positive, Ramp, Share, Weight
from samewise.training.muon import MuonSettings
from samewise.training.options import Batch, Size, Symmetry

Width = Annotated[int, Field(ge=1, le=2048)]
Method = Literal["funs", "cvae", "punet", "vunet"]


@dataclass(frozen=True, config=STRICT)
class LevelShape:
    """Each level halves the sides of the one before."""

    steps: Annotated[int, Field(ge=1, le=32)]
    width: Width  # of its couplings
    kept: Annotated[int, Field(ge=0, le=4)]  # quarters of its channels that go on to the next level
    unet_width: Width


@dataclass(frozen=True, config=STRICT)
class Architecture:
    """What a model file needs to rebuild the network."""

    method: Method
    size: Size
    periodic: bool
    levels: Annotated[tuple[LevelShape, ...], Field(min_length=2, max_length=8)]
    condition_channels: Literal[0, 1, 3] = 0  # 0 for labels

    def __post_init__(self) -> None:
        if any(side % 2 ** len(self.levels) for side in self.size):
            raise ValueError(f"the sides cannot be halved {len(self.levels)} times, once for each level")
        if self.levels[-1].kept or not all(level.kept for level in self.levels[:-1]):
            raise ValueError("kept must be 0 at the last level, and only there")

    @property
    def unet_widths(self) -> list[int]:
        return [level.unet_width for level in self.levels]

    def size_at(self, level: int) -> Size:
        return self.size[0] >> level + 1, self.size[1] >> level + 1


@dataclass(frozen=True, config=STRICT)
class Weights:
    """Of the losses beside the likelihood, all in nats per image."""

    recons: Weight
    squeeze: Weight
    entropy: Weight
    ramp: Ramp  # the last two rise from zero between these shares of the budget


@dataclass(frozen=True, config=STRICT)
class Settings:
    architecture: Architecture
    symmetry: Symmetry
    batch: Batch
    rate: Positive
    muon: MuonSettings
    unet_muon: MuonSettings  # for the prior's U-Net and the decoder
    ramp_share: Part  # of the budget, over which the rate rises from zero
    decay_share: Share  # and over which it falls to zero
    weights: Weights
    average_share: Positive  # half-life of the averaged weights, as a share of the images seen
    average_longest: Positive  # and its limit in images

    def __post_init__(self) -> None:
        if self.ramp_share + self.decay_share > 1:
            raise ValueError("ramp_share and decay_share add up to more than 1")

"""Every setting of a flow. `recipes.py` gives them values."""

from typing import Annotated, Literal

from pydantic import Field
from pydantic.dataclasses import dataclass

from samewise.training.muon import MuonSettings
from samewise.training.options import STRICT, Size, Symmetry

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

    @property
    def unet_widths(self) -> list[int]:
        return [level.unet_width for level in self.levels]

    def size_at(self, level: int) -> Size:
        return self.size[0] >> level + 1, self.size[1] >> level + 1


@dataclass(frozen=True, config=STRICT)
class Weights:
    """Of the losses beside the likelihood, all in nats per image."""

    recons: float
    squeeze: float
    entropy: float
    ramp: tuple[float, float]  # the last two rise from zero between these shares of the budget


@dataclass(frozen=True, config=STRICT)
class Settings:
    architecture: Architecture
    symmetry: Symmetry
    batch: int
    rate: float
    muon: MuonSettings
    unet_muon: MuonSettings  # for the prior's U-Net and the decoder
    ramp_share: float  # of the budget, over which the rate rises from zero
    decay_share: float  # and over which it falls to zero
    weights: Weights
    average_share: float  # half-life of the averaged weights, as a share of the images seen
    average_longest: float  # and its limit in images

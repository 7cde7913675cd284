"""What a user can ask of an evaluation. Light to import, so that mistakes are reported at once."""

from typing import Annotated

from pydantic import Field, FilePath
from pydantic.dataclasses import dataclass

from samewise.choices import Device, FeatureName
from samewise.schema import STRICT
from samewise.training.options import Seed, Temperature

FEWEST_IMAGES = 8  # a side, for three neighbours and an error bar
DEFAULT_COUNT = 1000


@dataclass(frozen=True, config=STRICT)
class EvaluationOptions:
    features: FeatureName = "fast"
    count: Annotated[int, Field(ge=FEWEST_IMAGES)] | None = None
    seed: Seed = 0
    weights: FilePath | None = None
    vgg_weights: FilePath | None = None
    device: Device | None = None
    temperature: Temperature | None = None

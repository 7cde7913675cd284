"""What a user can ask of a training run. Light to import, so that mistakes are reported at once."""

import re
from dataclasses import field
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field, JsonValue
from pydantic.dataclasses import dataclass

from samewise.choices import Device, Kind, Precision
from samewise.schema import STRICT, Count, Positive, Weight

SMALLEST_SIDE, LARGEST_SIDE = 16, 1024
SMALLEST_BATCH = 8
NARROWEST, WIDEST = 4, 512
DEFAULT_MINUTES = 10.0
BASES = "default", "plain", "paper"
BASELINES = "concat", "tgan", "cogan"  # which have no flow and no mask
METHODS = *BASELINES, "sigmoid-mask"
TRANSLATOR_RECIPES = "default", "paper", "stargan"
FLOW_BASELINES = "cvae", "punet", "vunet"
FLOW_RECIPES = "default", "flow", "flow+recons", "flow+recons+squeeze", *FLOW_BASELINES
SYMMETRIES = "periodic", "square", "sign"


def parse_size(size: object) -> tuple[int, int]:
    """Accept 64, "64", "48x64" or (48, 64). Height comes first."""
    parts = size if isinstance(size, tuple | list) else re.split("[xX\u00d7]", str(size))
    sides = [int(part) if str(part).strip().isdecimal() else 0 for part in parts]
    if len(sides) not in (1, 2) or not all(SMALLEST_SIDE <= side <= LARGEST_SIDE for side in sides):
        raise ValueError(f"give one side, or HEIGHTxWIDTH, from {SMALLEST_SIDE} to {LARGEST_SIDE} pixels")
    return sides[0], sides[-1]


def parse_symmetry(symmetry: object) -> tuple[str, ...]:
    """Accept "periodic,sign" or ("periodic", "sign")."""
    parts = symmetry if isinstance(symmetry, tuple | list) else str(symmetry).replace(",", " ").split()
    if not all(part in SYMMETRIES for part in parts):
        raise ValueError(f"give any of {', '.join(SYMMETRIES)}, with commas between")
    return tuple(name for name in SYMMETRIES if name in parts)


def split_recipe(recipe: str) -> tuple[str, str]:
    """The base and the method of BASE, BASE+METHOD or METHOD. A method alone is as published, on the paper's base."""
    match recipe.split("+"):
        case [base] if base in BASES:
            return base, "flow"
        case [method] if method in METHODS:
            return "paper", method
        case [base, method] if base in BASES and method in METHODS:
            return base, method
    raise ValueError(
        f"a generator's recipe is a base ({', '.join(BASES)}), a method ({', '.join(METHODS)}) or BASE+METHOD"
    )


def check_options(kind: Kind, options: Options) -> None:
    """Raise a ValueError unless `options` go together, and with `kind`."""
    if kind != "translator" and (options.teacher or options.recipe == "stargan"):
        raise ValueError("a teacher and the stargan recipe are for translators, so train a translator")
    if options.pairs and (kind != "generator" or not options.recipe.startswith("default")):
        raise ValueError("known pairs are for a generator's default recipe, so give none")
    if kind != "flow" and options.symmetry:
        raise ValueError("a symmetry is for flows, so give none")
    if options.vgg_weights and options.recipe != "vunet":
        raise ValueError("only the vunet recipe trains with VGG, so give no weights for it")
    if options.style_dimension and options.sparsity is not None:
        raise ValueError("a fixed style dimension replaces the learnt mask, so give no sparsity")
    if options.start_from and options.width:
        raise ValueError("the model to start from has its own width, so give none")
    {"generator": _check_generator, "translator": _check_translator, "flow": _check_flow}[kind](options)


def _check_generator(options: Options) -> None:
    method = split_recipe(options.recipe)[1]
    if options.style_dimension and method != "flow":
        raise ValueError("a fixed style dimension replaces the learnt mask, so give no method")
    if options.sparsity is not None and method in BASELINES:
        raise ValueError(f"{method} has no mask, so give no sparsity")


def _check_translator(options: Options) -> None:
    if options.recipe not in TRANSLATOR_RECIPES:
        raise ValueError(f"a translator's recipe is one of {', '.join(TRANSLATOR_RECIPES)}")
    if options.recipe == "stargan" and options.teacher:
        raise ValueError("stargan learns without a teacher, so give none")
    if (options.style_dimension or options.sparsity is not None) and (options.recipe == "stargan" or options.teacher):
        raise ValueError("this run trains no teacher, so give no sparsity and no style dimension")


def _check_flow(options: Options) -> None:
    if options.recipe not in FLOW_RECIPES:
        raise ValueError(f"a flow's recipe is one of {', '.join(FLOW_RECIPES)}")
    if options.style_dimension:
        raise ValueError("a flow learns its mask, so give no style dimension")
    if options.sparsity is not None and not options.recipe.endswith(("default", "squeeze")):
        raise ValueError(f"{options.recipe} has no squeeze loss, so give no sparsity")


Size = Annotated[tuple[int, int], BeforeValidator(parse_size)]
Symmetry = Annotated[tuple[str, ...], BeforeValidator(parse_symmetry)]
Temperature = Annotated[float, Field(ge=0, le=2)]
Batch = Annotated[int, Field(ge=SMALLEST_BATCH, le=1024, multiple_of=SMALLEST_BATCH)]
Seed = Annotated[int, Field(ge=0)]


@dataclass(frozen=True, config=STRICT)
class Allowance:
    """A budget."""

    minutes: Positive | None = None
    images: Count | None = None

    def __post_init__(self) -> None:
        if self.minutes and self.images:
            raise ValueError("give a budget in minutes or in images, not both")

    @property
    def seconds(self) -> float:
        """Unless it is in images."""
        return 60 * (self.minutes or DEFAULT_MINUTES)


@dataclass(frozen=True, config=STRICT)
class Options(Allowance):
    """`None` leaves the choice to the data, the machine and the budget."""

    size: Size | None = None
    seed: Seed = 0
    recipe: str = "default"
    width: Annotated[int, Field(ge=NARROWEST, le=WIDEST)] | None = None
    batch: Batch | None = None
    micro_batch: Batch | None = None
    device: Device | None = None
    devices: Annotated[int, Field(ge=1, le=64)] = 1
    precision: Precision | None = None
    sparsity: Weight | None = None
    style_dimension: Annotated[int, Field(ge=1, le=512)] | None = None
    pairs: Path | None = None
    teacher: Path | None = None
    symmetry: Symmetry = ()
    vgg_weights: Path | None = None
    start_from: Path | None = None
    tensorboard: bool = False
    settings: dict[str, JsonValue] = field(default_factory=dict)  # in place of the recipe's own

"""The recipes, and the choice of size and width from the data, the machine and the budget."""

import math
from dataclasses import replace
from typing import cast

import numpy as np

from samewise.choices import Device
from samewise.errors import SamewiseError
from samewise.flow.config import Architecture, LevelShape, Method, Settings, Weights
from samewise.training.machine import nominal_flops
from samewise.training.muon import MuonSettings
from samewise.training.options import FLOW_BASELINES, LARGEST_SIDE, SMALLEST_SIDE, Options, Size

WIDTHS = 16, 32, 64, 128
IMAGES_PER_CHANNEL = 10_000  # that a network needs to see, for each channel of its width
ALWAYS_AFFORDABLE_SIDE = 64
# Steps, and the widths of couplings and U-Net, from fine to coarse. Nearly all that is hard to learn is coarse.
STAGES = (2, 0.5, 0.5), (2, 1.5, 1), (8, 4, 2), (8, 4, 3)
BASELINE_STAGES = (1, 1, 0.75), (1, 1, 2.25), (1, 1, 4.5), (1, 1, 6)  # a U-Net is all that they have
DROPOUT_FADES = 7, 8.5  # between these powers of ten of distinct pixels to learn from
BASELINE_RATE = 0.004  # at the flow's rate, all three draw worse samples
TOP_SIDE = 4  # levels go on until a side would be shorter
FINE_SIDE = 16  # the first level, and any at least this large, passes on only its local means


def choose_size(typical: Size, options: Options, device: Device) -> Size:
    """The targets' own size if it can be halved twice and the budget allows. Otherwise one that halves well."""
    longest = LARGEST_SIDE
    while True:
        scale = min(longest / max(typical), 1)
        unit = 16 if scale * min(typical) >= 48 else 8
        height, width = (max(round(side * scale / unit) * unit, SMALLEST_SIDE) for side in typical)
        size = typical if scale == 1 and min(typical) >= SMALLEST_SIDE and _halves_twice(typical) else (height, width)
        affordable = _images_in_budget(size, WIDTHS[0], options, device) >= WIDTHS[0] * IMAGES_PER_CHANNEL
        if affordable or longest <= ALWAYS_AFFORDABLE_SIDE:
            return size
        longest //= 2


def choose_settings(size: Size, options: Options, device: Device) -> Settings:
    if not _halves_twice(size):
        raise SamewiseError("A flow halves its images at least twice; give a --size whose sides are multiples of 4.")
    fitting = [w for w in WIDTHS if _images_in_budget(size, w, options, device) >= w * IMAGES_PER_CHANNEL]
    batch = options.batch or (8 if max(size) > 256 else 32 if device == "cpu" else 64)
    width = options.width or max(fitting, default=WIDTHS[0])
    settings = default(size, width, batch, options)
    if options.recipe in FLOW_BASELINES:
        levels = _levels(size, width, BASELINE_STAGES)
        architecture = replace(settings.architecture, method=cast(Method, options.recipe), levels=levels)
        return replace(settings, architecture=architecture, rate=BASELINE_RATE)
    if options.recipe == "default":
        return settings
    left_out = {"recons", "squeeze", "entropy"} - set(options.recipe.split("+"))
    return replace(settings, weights=replace(settings.weights, **dict.fromkeys(left_out, 0)))  # type: ignore[arg-type]


def default(size: Size, width: int, batch: int, options: Options) -> Settings:
    """The best that we have measured. docs/flow.md gives the reason for each choice."""
    return Settings(
        architecture=Architecture("funs", size, "periodic" in options.symmetry, _levels(size, width, STAGES)),
        symmetry=options.symmetry,
        batch=batch,
        rate=0.012,
        muon=MuonSettings(gain=4, momentum=0.9, decay=0.01),
        # Nothing normalises these, and Muon moves a layer whose output is unused, so their features would overflow.
        unet_muon=MuonSettings(gain=1.5, momentum=0.9, decay=0.1),
        ramp_share=0.02,
        decay_share=0.7,
        weights=Weights(
            recons=0.01, squeeze=0.3 if options.sparsity is None else options.sparsity, entropy=0.1, ramp=(0.15, 0.4)
        ),
        average_share=0.01,
        average_longest=20_000,
    )


def dropout(conditions: int, settings: Settings) -> float:
    """The deviation of Gaussian dropout in the prior's U-Net, which would learn few conditions by heart."""
    pixels = math.prod(settings.architecture.size)
    copies = math.prod({"periodic": pixels, "square": 8, "sign": 2}[name] for name in settings.symmetry)
    return float(np.interp(math.log10(conditions * copies * pixels), DROPOUT_FADES, (1, 0)))


def _levels(size: Size, width: int, stages: tuple[tuple[int, float, float], ...]) -> tuple[LevelShape, ...]:
    sizes = [(size[0] // 2, size[1] // 2)]
    while min(sizes[-1]) >= 2 * TOP_SIDE and not (sizes[-1][0] % 2 or sizes[-1][1] % 2):
        sizes.append((sizes[-1][0] // 2, sizes[-1][1] // 2))
    levels = []
    for number, own in enumerate(sizes):
        kept = 0 if own == sizes[-1] else 1 if number == 0 or min(own) >= FINE_SIDE else 4
        coarseness = min(number + max(4 - len(sizes), 0), 3)  # small images start where a large one's finest levels end
        steps, share, unet_share = stages[coarseness]
        levels.append(LevelShape(steps, max(round(width * share), 4), kept, max(round(width * unet_share), 4)))
    return tuple(levels)


def _halves_twice(size: Size) -> bool:
    return not (size[0] % 4 or size[1] % 4)


def _images_in_budget(size: Size, width: int, options: Options, device: Device) -> float:
    """With a budget in images the machine plays no part, and twice the side needs twice the images."""
    if options.images:
        return options.images * ALWAYS_AFFORDABLE_SIDE / max(*size, ALWAYS_AFFORDABLE_SIDE)
    return options.seconds * nominal_flops(device) / (12_000 * width * size[0] * size[1])

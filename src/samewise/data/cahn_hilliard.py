"""Two mixed phases separating under thermal noise (Cahn and Hilliard, 1958; Cook, 1970): one start, many futures.

du/dt = lap(u^3 - u - kappa lap u) + sqrt(2 theta) div(xi), on a periodic square with one unit between pixels.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
from pydantic import ConfigDict, Field, model_validator
from pydantic.dataclasses import dataclass
from torch import Tensor

from samewise import files
from samewise.data.write import write_image
from samewise.errors import SamewiseError
from samewise.progress import track

START_NOISE = 0.05
STABILISER = 1.0  # half the steepest slope of u^3 - u between -1 and 1, which keeps the free energy falling
PIXELS_PER_BATCH = {"cpu": 2**17, "mps": 2**22, "cuda": 2**24}
MOST_STEPS = 1_000_000


@dataclass(frozen=True, config=ConfigDict(extra="forbid", allow_inf_nan=False))
class Simulation:
    size: Annotated[int, Field(ge=16, le=1024)] = 64
    kappa: Annotated[float, Field(gt=0)] = 2.0
    theta: Annotated[float, Field(ge=0)] = 0.005
    time_step: Annotated[float, Field(gt=0)] = 0.25
    condition_time: Annotated[float, Field(ge=0)] = 5.0
    target_time: float = 100.0
    count: Annotated[int, Field(ge=1, le=1_000_000)] = 1500
    test_count: Annotated[int, Field(ge=0, le=10_000)] = 32
    test_futures: Annotated[int, Field(ge=1, le=100)] = 16
    seed: Annotated[int, Field(ge=0)] = 0

    @model_validator(mode="after")
    def _has_a_span(self) -> Simulation:
        if self.target_time <= self.condition_time:
            raise ValueError("give a target time after the condition time")
        if self.target_time > MOST_STEPS * self.time_step:
            raise ValueError(f"the limit is {MOST_STEPS:,} steps, so give a longer time step or an earlier target time")
        return self


def evolve(fields: Tensor, duration: float, simulation: Simulation, rng: torch.Generator) -> Tensor:
    """Move (..., side, side) on by semi-implicit spectral steps, shortened to end at `duration` exactly."""
    steps, side = math.ceil(duration / simulation.time_step), fields.shape[-1]
    if not steps:
        return fields
    step = duration / steps
    waves = 2 * math.pi * torch.fft.fftfreq(side, dtype=fields.dtype, device=fields.device)
    squared = waves[:, None] ** 2 + waves[: side // 2 + 1] ** 2
    implicit = 1 + step * squared * (STABILISER + simulation.kappa * squared)
    kept, pushed = (1 + step * squared * (STABILISER + 1)) / implicit, step * squared / implicit
    shaken = (2 * simulation.theta * step * squared).sqrt() / implicit

    spectrum = torch.fft.rfft2(fields)
    for _ in range(steps):
        noise = torch.randn(fields.shape, generator=rng, dtype=fields.dtype, device=fields.device)
        spectrum = kept * spectrum - pushed * torch.fft.rfft2(fields**3) + shaken * torch.fft.rfft2(noise)
        fields = torch.fft.irfft2(spectrum, (side, side))
    return fields


def write_chc(out: Path, simulation: Simulation, device: str) -> None:
    """Write `<split>/condition/<name>.tif` and `<split>/target/<name>/<future>.tif`, in the field's own units."""
    files.require_vacant(out)
    splits = {"train": (simulation.count, 1), "test": (simulation.test_count, simulation.test_futures)}
    for number, (split, (count, futures)) in enumerate(splits.items()):
        rng = torch.Generator(device).manual_seed(int(np.random.default_rng([simulation.seed, number]).integers(2**63)))
        histories = track(_histories(count, futures, simulation, rng), count, f"Simulating the {split} set")
        for name, (condition, targets) in enumerate(histories):
            for future, target in enumerate(targets):
                write_image(out / split / "target" / f"{name:06d}" / f"{future:02d}", target.numpy()[..., None])
            write_image(out / split / "condition" / f"{name:06d}", condition.numpy()[..., None])


def _histories(
    count: int, futures: int, simulation: Simulation, rng: torch.Generator
) -> Iterator[tuple[Tensor, Tensor]]:
    """Each condition with its futures."""
    side, span = simulation.size, simulation.target_time - simulation.condition_time
    batch = max(PIXELS_PER_BATCH[rng.device.type] // (futures * side**2), 1)
    for done in range(0, count, batch):
        starts = START_NOISE * torch.randn(min(batch, count - done), side, side, generator=rng, device=rng.device)
        conditions = evolve(starts - starts.mean((1, 2), keepdim=True), simulation.condition_time, simulation, rng)
        targets = evolve(conditions[:, None].expand(-1, futures, -1, -1), span, simulation, rng)
        if not targets.isfinite().all():
            raise SamewiseError("The simulation blew up; give a shorter --time-step, less --theta or more --kappa.")
        yield from zip(conditions.cpu(), targets.cpu(), strict=True)

"""How far a run is through its budget. Every schedule is a function of that."""

import time
from dataclasses import dataclass

from samewise.training.options import Allowance

SECONDS_TO_FINISH = 2.0  # opening the model, and the interpreter's exit


@dataclass
class Position:
    steps: int = 0
    images: int = 0
    seconds: float = 0.0  # of all sittings, with their start-ups
    progress: float = 0.0  # from 0 to 1


@dataclass(frozen=True)
class Leg:
    """Where the present budget began. The run's first is number 0, and its extensions follow."""

    number: int = 0
    images: int = 0
    seconds: float = 0.0
    progress: float = 0.0


def extend(position: Position, leg: Leg, more: Allowance, earliest: float) -> Leg:
    """Turn the schedules back to where they would be had the run had both budgets, but not past `earliest`."""
    used, added = (position.images, more.images) if more.images else (position.seconds, more.seconds)
    position.progress = max(used / (used + added), earliest)
    return Leg(leg.number + 1, position.images, position.seconds, position.progress)


class Budget:
    """Moves `position` on. `started` is the monotonic time at which this sitting's command began."""

    def __init__(self, allowance: Allowance, position: Position, leg: Leg, started: float) -> None:
        self.images, self.position, self.leg = allowance.images, position, leg
        self.origin = started - position.seconds
        self.end = self.origin + leg.seconds + allowance.seconds - SECONDS_TO_FINISH
        self.writing_seconds = 0.0  # the slowest preview and save so far, kept back for the last
        self.scoring_seconds = 0.0  # and the same for the latest running scores
        self.last_step = time.monotonic()

    @property
    def used(self) -> float:
        """The share of this budget alone."""
        return (self.position.progress - self.leg.progress) / (1 - self.leg.progress)

    def skip_start_up(self) -> None:
        """The time up to now shortens the schedules evenly, rather than skipping their beginning."""
        self.last_step = time.monotonic()

    def advance(self, images: int) -> None:
        position, now = self.position, time.monotonic()
        deadline = self.end - self.writing_seconds - self.scoring_seconds
        position.steps += 1
        position.images += images
        position.seconds = now - self.origin
        if self.images:
            used = (position.images - self.leg.images) / self.images
            position.progress = self.leg.progress + (1 - self.leg.progress) * used if used < 1 else 1.0
        elif now + (now - self.last_step) >= deadline:  # another step would not fit
            position.progress = 1.0
        else:
            position.progress += (1 - position.progress) * (now - self.last_step) / (deadline - self.last_step)
        self.last_step = now

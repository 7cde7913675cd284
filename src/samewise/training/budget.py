"""How far a run is through its budget. Every schedule is a function of that."""

import time
from dataclasses import dataclass

from samewise.training.options import Options

SECONDS_TO_FINISH = 2.0  # opening the model, and the interpreter's exit


@dataclass
class Position:
    steps: int = 0
    images: int = 0
    seconds: float = 0.0  # of all sittings, with their start-ups
    progress: float = 0.0  # from 0 to 1


class Budget:
    """Moves `position` on. `started` is the monotonic time at which this sitting's command began."""

    def __init__(self, options: Options, position: Position, started: float) -> None:
        self.images, self.position = options.images, position
        self.origin = started - position.seconds
        self.end = self.origin + options.seconds - SECONDS_TO_FINISH
        self.writing_seconds = 0.0  # the slowest preview and save so far, kept back for the last
        self.scoring_seconds = 0.0  # and the same for the latest running scores
        self.last_step = time.monotonic()

    def advance(self, images: int) -> None:
        position, now = self.position, time.monotonic()
        deadline = self.end - self.writing_seconds - self.scoring_seconds
        position.steps += 1
        position.images += images
        position.seconds = now - self.origin
        if self.images:
            position.progress = min(position.images / self.images, 1.0)
        elif now + (now - self.last_step) >= deadline:  # another step would not fit
            position.progress = 1.0
        else:
            # Start-up shortens the schedules evenly, rather than skipping their beginning.
            position.progress += (1 - position.progress) * (now - self.last_step) / (deadline - self.last_step)
        self.last_step = now

"""Collecting a run's losses: means for the log, and a watch for non-finite ones."""

import math
from collections import Counter, defaultdict
from statistics import fmean

import torch

from samewise.training.optimiser import Losses

FAILURES_TO_STOP = 8  # in a row, of one loss


class Monitor:
    def __init__(self) -> None:
        self.pending: list[Losses] = []
        self.values: dict[str, list[float]] = defaultdict(list)
        self.streaks: Counter[str] = Counter()
        self.skipped = 0
        self.last_step_was_finite = True

    def add(self, losses: Losses) -> None:
        self.pending.append(losses)

    def collect(self) -> str | None:
        """Fetch the pending losses from the device in one go. Returns the name of one that keeps failing."""
        steps, self.pending = self.pending, []
        numbers = iter(torch.stack([loss.float() for losses in steps for loss in losses.values()]).tolist())
        for losses in steps:
            for name, number in zip(losses, numbers, strict=False):
                if math.isfinite(number):
                    self.values[name].append(number)
                    self.streaks[name] = 0
                else:
                    self.streaks[name] += 1
                    if self.streaks[name] == FAILURES_TO_STOP:
                        return name
            self.skipped += any(self.streaks[name] for name in losses)
        self.last_step_was_finite = not any(self.streaks[name] for name in steps[-1])
        return None

    def report(self) -> dict[str, float]:
        """Means since the last report, and how many steps skipped an update."""
        report = {name: float(f"{fmean(values):.5g}") for name, values in self.values.items()}
        report["skipped"] = self.skipped
        self.values.clear()
        self.skipped = 0
        return report

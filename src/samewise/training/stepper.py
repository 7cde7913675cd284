"""Taking a step in every process, in as many parts as memory asks, and agreeing on where that leaves the run."""

from typing import Any

import numpy as np
import torch

from samewise import peers
from samewise.training.budget import Budget
from samewise.training.optimiser import Adam, Losses
from samewise.training.options import Options
from samewise.training.runner import runner_for
from samewise.training.trainee import Step, Trainee, portion


class Stepper:
    def __init__(self, trainee: Trainee[Any], options: Options, budget: Budget) -> None:
        self.trainee, self.options, self.budget = trainee, options, budget
        # Parts wait on the host for each other. They are large, so replaying them would gain little.
        self.runner = runner_for(trainee.device, trainee.is_replayable and not options.micro_batch)
        self.optimisers = [module for module in trainee.modules() if isinstance(module, Adam)]
        self.stop = 0  # the signal that any process has received

    def step(self, signals: list[int]) -> Losses:
        position, runner = self.budget.position, self.runner
        if not position.steps:
            self.trainee.begin(np.random.default_rng(self.options.seed).spawn(1)[0])
            self.budget.skip_start_up()
        batch = self.trainee.batch(position.progress)
        parts = -(-portion(batch, peers.count()) // (self.options.micro_batch or batch))
        for optimiser in self.optimisers:
            optimiser.parts = parts
        for part in range(parts):
            rng = np.random.default_rng([self.options.seed, position.steps, peers.rank() * parts + part])
            runner.rng.manual_seed(int(rng.integers(2**63)))
            step = Step(position.steps, position.images, position.progress, rng, runner.normal, runner, part, parts)
            losses = self.trainee.step(step)
        self.budget.advance(step.seen(batch) * parts)
        # The leader's clock sets the schedules of all.
        own = (0, 0) if peers.rank() else (position.progress, position.seconds)
        shared = peers.largest(torch.tensor([*own, signals[0] if signals else 0], dtype=torch.float64))
        position.progress, position.seconds, stop = shared.tolist()
        self.stop = int(stop)
        return losses

    def close(self) -> None:
        self.runner.close()

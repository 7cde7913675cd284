"""Keeping the weights that do best on held-out pairs, since a small set is soon learnt by heart."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from samewise.data.pairs import Pairs
from samewise.flow.baselines import Variational, VariationalObjective
from samewise.flow.batches import Batches
from samewise.flow.network import Funs
from samewise.flow.objective import FunsObjective

MOST_PAIRS = 128


class Best(nn.Module):
    """With nothing held out, the latest weights count as the best."""

    losses: Tensor
    progress: Tensor

    def __init__(self, network: Funs | Variational, batches: Batches, held_out: Pairs, batch: int) -> None:
        super().__init__()
        self.network, self.batches, self.batch = copy.deepcopy(network), batches, batch
        self.rows = np.random.default_rng(0).permutation(held_out.rows)[:MOST_PAIRS]
        labels = self.rows[:, 0] * bool(held_out.labels)
        self.groups = [np.flatnonzero(labels == label).tolist() for label in np.unique(labels)]
        self.register_buffer("losses", torch.full((len(self.rows),), torch.inf, device=batches.device))
        self.register_buffer("progress", torch.zeros((), device=batches.device))

    @torch.no_grad()
    def consider(self, network: Funs | Variational, objective: FunsObjective | VariationalObjective, at: float) -> None:
        rng, parts = np.random.default_rng(0), [self.losses[:0]]
        for first in range(0, len(self.rows), self.batch):
            conditions, targets = self.batches.read(self.rows[first : first + self.batch], rng)
            noise = torch.from_numpy(rng.standard_normal((len(targets), network.noise_size), np.float32))
            parts.append(objective.held_out(network, conditions, targets, noise.to(targets.device)))  # type: ignore[arg-type]
        losses = torch.cat(parts)
        changes = (losses - self.losses).nan_to_num(torch.inf, torch.inf, -torch.inf)
        # By medians, which no single odd pair can set; one for each label, so that a new one is not outvoted.
        if not self.groups or sum(float(changes[group].median()) for group in self.groups) < 0:
            self.losses.copy_(losses)
            self.progress.fill_(at)
            self.network.load_state_dict(network.state_dict())

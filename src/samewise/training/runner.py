"""Running the device's part of a step on what the host drew for it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map, tree_map_only

from samewise.training.optimiser import Losses

Normal = Callable[..., Tensor]  # from sides to standard normal numbers
Work = Callable[..., Losses]


class Runner:
    """Calls `work` with its arrays as tensors. They may be inside tuples and dictionaries."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.rng = device, torch.Generator(device)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.rng, device=self.device)

    def __call__(self, work: Work, *arguments: Any) -> Losses:
        return work(*tree_map_only(np.ndarray, lambda array: as_input(array, self.device), arguments))

    def close(self) -> None:
        """Free what it holds on the device."""


@dataclass(frozen=True)
class Recording:
    graph: torch.cuda.CUDAGraph
    inputs: list[Any]
    names: list[str]
    losses: Tensor


class Replayer(Runner):
    """A step is thousands of small kernels, and Python launches them more slowly than a GPU runs them.

    So `work` is recorded as a CUDA graph, which is replayed with new arrays and floats. It gets floats as tensors too.
    For one `signature` it must always do the same: read nothing else that changes on the host, and wait for nothing.
    """

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self.seen: set[Hashable] = set()
        self.recordings: dict[Hashable, Recording] = {}

    def __call__(self, work: Work, *arguments: Any) -> Losses:
        key = signature(work, arguments)
        if key not in self.seen:  # a first call picks its kernels and fills caches, which a graph cannot
            self.seen.add(key)
            self.recordings.clear()  # it needs their memory
            return work(*self._inputs(arguments))
        if key not in self.recordings:
            self.recordings[key] = self._record(work, arguments)
        recording = self.recordings[key]
        for place, value in zip(recording.inputs, tree_leaves(arguments), strict=True):
            if isinstance(value, np.ndarray):
                place.copy_(torch.from_numpy(value))  # waits, which keeps the host within a step of the device
            elif isinstance(value, float):
                place.fill_(value)
        recording.graph.replay()
        return dict(zip(recording.names, recording.losses.clone(), strict=True))

    def close(self) -> None:
        """Left to the garbage collector, a graph could be destroyed during another's recording, and spoil it."""
        self.seen.clear()
        self.recordings.clear()

    def _inputs(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        return tree_map(lambda value: as_input(value, self.device), arguments)

    def _record(self, work: Work, arguments: tuple[Any, ...]) -> Recording:
        graph, inputs = torch.cuda.CUDAGraph(), self._inputs(arguments)
        # Graphs can share memory, since nothing in it outlives a replay.
        pool = next((recording.graph.pool() for recording in self.recordings.values()), None)
        with torch.cuda.graph(graph, pool, capture_error_mode="thread_local"):  # NCCL has threads of its own
            losses = work(*inputs)
            values = torch.stack([loss.float() for loss in losses.values()])
        return Recording(graph, tree_leaves(inputs), list(losses), values)


def runner_for(device: torch.device, is_replayable: bool) -> Runner:
    return (Replayer if device.type == "cuda" and is_replayable else Runner)(device)


def as_input(value: Any, device: torch.device) -> Any:
    return (
        torch.as_tensor(value, device=device, dtype=_dtype(value)) if isinstance(value, np.ndarray | float) else value
    )


def signature(work: Work, arguments: tuple[Any, ...]) -> Hashable:
    """All of a call but the values of its arrays and floats."""
    values, layout = tree_flatten(arguments)
    return work, str(layout), *(np.shape(v) if isinstance(v, np.ndarray | float) else v for v in values)


def _dtype(value: np.ndarray | float) -> torch.dtype | None:
    return torch.float32 if np.asarray(value).dtype.kind == "f" else None

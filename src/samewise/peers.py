"""The processes that train one run together. Alone, each of these does nothing."""

from collections.abc import Callable
from functools import partial

import torch
import torch.distributed as dist
from torch import Tensor, nn

from samewise.errors import PeerLost

are_joined = False  # a caller's own process group may be there for other ends


def count() -> int:
    return dist.get_world_size() if are_joined else 1


def rank() -> int:
    """Process 0 leads: it alone keeps the time, prints and writes."""
    return dist.get_rank() if are_joined else 0


def mean(tensor: Tensor) -> Tensor:
    """In place, like `largest`."""
    _exchange(lambda: (dist.all_reduce(tensor), tensor.div_(count())))
    return tensor


def largest(tensor: Tensor) -> Tensor:
    _exchange(lambda: dist.all_reduce(tensor, dist.ReduceOp.MAX))
    return tensor


def meet() -> None:
    largest(torch.zeros(()))


def copy_leader(*modules: nn.Module) -> None:
    """For whatever a process works out from draws of its own."""
    for module in modules:
        for tensor in *module.parameters(), *module.buffers():
            _exchange(partial(_copy, tensor.data))


def _copy(tensor: Tensor) -> None:
    dist.broadcast(dense := tensor.contiguous(), 0)
    tensor.copy_(dense)


def _exchange(operation: Callable[[], object]) -> None:
    if count() > 1:
        try:
            operation()
        except RuntimeError as error:
            raise PeerLost from error

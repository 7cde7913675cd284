"""Saving a run's state, and going on from it."""

from dataclasses import asdict
from typing import Any

from torch import nn

from samewise.errors import SamewiseError
from samewise.training.budget import Leg, Position
from samewise.training.run import Run
from samewise.training.tensor_file import read_description, read_tensors, write_tensors


def is_finished(run: Run) -> bool:
    if not (run.state.exists() and run.model.exists()):
        return False
    position, leg, _ = _places(run, read_description(run.state))
    return position.progress == 1 and leg.number >= len(run.read_config().extensions)


def saved_leg(run: Run) -> Leg:
    return _places(run, read_description(run.state))[1]


def save_state(trainee: nn.Module, run: Run, position: Position, leg: Leg) -> None:
    description = {"position": asdict(position), "leg": asdict(leg), "log_bytes": run.log.stat().st_size}
    write_tensors(run.state, trainee.state_dict(), description)


def restore_state(trainee: nn.Module, run: Run) -> tuple[Position, Leg, int]:
    """Where the run stood at its last save, and how long its log was."""
    if not run.state.exists():
        return Position(), Leg(), 0
    tensors, description = read_tensors(run.state)
    try:
        trainee.load_state_dict(tensors)
    except RuntimeError:
        raise _misfit(run) from None
    return _places(run, description)


def _places(run: Run, description: dict[str, Any]) -> tuple[Position, Leg, int]:
    try:
        return Position(**description["position"]), Leg(**description.get("leg", {})), description["log_bytes"]
    except KeyError, TypeError:
        raise _misfit(run) from None


def _misfit(run: Run) -> SamewiseError:
    return SamewiseError(f"{run.state} does not fit the networks in {run.config}; restore whichever was changed.")

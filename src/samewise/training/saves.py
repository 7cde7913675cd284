"""Saving a run's state, and going on from it."""

from dataclasses import asdict
from typing import Any

from samewise.errors import SamewiseError
from samewise.training.budget import Leg, Position
from samewise.training.run import Run
from samewise.training.tensor_file import read_description, read_tensors, write_tensors
from samewise.training.trainee import Trainee


def is_finished(run: Run) -> bool:
    if not (run.state.exists() and run.model.exists()):
        return False
    position, leg, _ = _places(run, read_description(run.state))
    return position.progress == 1 and leg.number >= len(run.read_config().extensions)


def require_state(run: Run) -> None:
    """Without it, training would start over, and replace the model."""
    if run.model.exists() and not run.state.exists():
        raise SamewiseError(f"{run.state} is gone; restore it, or train a new run with --start-from {run.folder}.")


def extendable_from(run: Run) -> Position:
    if not is_finished(run):
        raise SamewiseError(f"{run.folder} has not finished, so it cannot be extended; resume it with no new budget.")
    if (position := _places(run, read_description(run.state))[0]).steps == 1:
        raise SamewiseError(f"{run.folder} ended after one step, and missed its first phases; start a new run.")
    return position


def save(trainee: Trainee[Any], run: Run, position: Position, leg: Leg) -> None:
    """Wherever a kill falls, a finished state has no older model beside it, and a model never lacks a state."""
    is_first = not run.state.exists()
    if not is_first:
        trainee.save_models()
    description = {"position": asdict(position), "leg": asdict(leg), "log_bytes": run.log.stat().st_size}
    write_tensors(run.state, trainee.state_dict(), description)
    if is_first:
        trainee.save_models()


def restore_state(trainee: Trainee[Any], run: Run) -> tuple[Position, Leg, int]:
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

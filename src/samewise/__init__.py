"""Learn what stays the same across image domains."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from samewise.errors import SamewiseError

if TYPE_CHECKING:
    from samewise.api.data import check, dataset
    from samewise.api.models import load
    from samewise.api.runs import demo, resume, train
    from samewise.api.scores import evaluate, report
    from samewise.timing.suite import benchmark

__all__ = ["SamewiseError", "benchmark", "check", "dataset", "demo", "evaluate", "load", "report", "resume", "train"]

# Each is imported when it is first used, since torch takes seconds.
_HOMES = {
    "api.data": ("check", "dataset"),
    "api.models": ("load",),
    "api.runs": ("demo", "resume", "train"),
    "api.scores": ("evaluate", "report"),
    "timing.suite": ("benchmark",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"samewise.{home}"), name)
    raise AttributeError(f"module 'samewise' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

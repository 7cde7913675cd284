"""Learn what stays the same across image domains."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from samewise.errors import SamewiseError

if TYPE_CHECKING:
    from samewise.api.data import check, dataset
    from samewise.api.models import load
    from samewise.api.runs import demo, resume, train
    from samewise.api.scores import evaluate, report
    from samewise.api.sharing import export, video
    from samewise.timing.suite import benchmark

__all__ = [
    "SamewiseError",
    "benchmark",
    "check",
    "dataset",
    "demo",
    "evaluate",
    "export",
    "load",
    "report",
    "resume",
    "train",
    "video",
]

# Each is imported when it is first used, since torch takes seconds.
_HOMES = {
    "api.data": ("check", "dataset"),
    "api.models": ("load",),
    "api.runs": ("demo", "resume", "train"),
    "api.scores": ("evaluate", "report"),
    "api.sharing": ("export", "video"),
    "timing.suite": ("benchmark",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"samewise.{home}"), name)
    raise AttributeError(f"module 'samewise' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

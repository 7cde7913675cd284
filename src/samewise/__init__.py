"""Learn what stays the same across image domains."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from samewise.errors import SamewiseError

if TYPE_CHECKING:
    from samewise.api import check, dataset, demo, evaluate, load, report, resume, train
    from samewise.timing.suite import benchmark

__all__ = ["SamewiseError", "benchmark", "check", "dataset", "demo", "evaluate", "load", "report", "resume", "train"]


def __getattr__(name: str) -> Any:
    """The API is imported on first use, which keeps `samewise --help` quick."""
    if name not in __all__:
        raise AttributeError(f"module 'samewise' has no attribute {name!r}")
    return getattr(import_module("samewise.timing.suite" if name == "benchmark" else "samewise.api"), name)

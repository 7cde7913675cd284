"""Learn what stays the same across image domains."""

from typing import TYPE_CHECKING, Any

from samewise.errors import SamewiseError

if TYPE_CHECKING:
    from samewise.api import check, dataset, demo, evaluate, load, report, resume, train

__all__ = ["SamewiseError", "check", "dataset", "demo", "evaluate", "load", "report", "resume", "train"]


def __getattr__(name: str) -> Any:
    """The API is imported on first use, which keeps `samewise --help` quick."""
    if name not in __all__:
        raise AttributeError(f"module 'samewise' has no attribute {name!r}")
    from samewise import api

    return getattr(api, name)

"""Learn what stays the same across image domains."""

from samewise.errors import SamewiseError
lazy from samewise.api import check, dataset, demo, evaluate, load, report, resume, train
lazy from samewise.timing.suite import benchmark

__all__ = ["SamewiseError", "benchmark", "check", "dataset", "demo", "evaluate", "load", "report", "resume", "train"]

"""Failures that a user can act on. The command line prints them as one sentence, without a traceback."""

from importlib.util import find_spec


class SamewiseError(Exception):
    """The message names the cause and the fix."""


class Unwritable(SamewiseError):
    """The disk is full, or the place is read-only."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped training, after its state was saved."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


class PeerLost(SamewiseError):
    def __init__(self) -> None:
        super().__init__("Another process of this run has ended or stopped answering; go on with `samewise resume`.")


def require_extra(extra: str, *modules: str) -> None:
    for module in modules:
        if not find_spec(module):
            raise SamewiseError(f'{module} is not installed; run `pip install ".[{extra}]"` in the samewise folder.')

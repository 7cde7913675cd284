"""The command line: parses, calls the API, prints. A user's mistake ends in one sentence."""

import signal
import sys

import tyro

from samewise.cli import commands, flow_commands
from samewise.errors import Interrupted, SamewiseError


def main(arguments: list[str] | None = None) -> None:
    # A file's name need not fit the terminal's encoding.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        tyro.extras.subcommand_cli_from_dict(
            {command.__name__: command for command in (*commands.ALL, *flow_commands.ALL)},
            prog="samewise",
            description="Learn what stays the same across image domains.",
            args=arguments,
            config=(tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone),
        )
    except SamewiseError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error}; check the path, its permissions and the free space.")
    except KeyboardInterrupt as stop:
        print(str(stop) or "Stopped.", file=sys.stderr)
        sys.exit(128 + (stop.signal_number if isinstance(stop, Interrupted) else signal.SIGINT))

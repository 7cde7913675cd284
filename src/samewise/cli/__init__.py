"""The command line: parses, calls the API, prints. A user's mistake ends in one sentence."""

import signal
import sys

import tyro

from samewise.cli import data_commands, flow_commands, model_commands, run_commands, score_commands
from samewise.errors import Interrupted, SamewiseError

# A command is a function. Its signature gives the options, and its docstring the help.
GROUPS = run_commands, data_commands, model_commands, score_commands, flow_commands


def main(arguments: list[str] | None = None) -> None:
    # A file's name need not fit the terminal's encoding.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        tyro.extras.subcommand_cli_from_dict(
            {command.__name__: command for group in GROUPS for command in group.ALL},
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

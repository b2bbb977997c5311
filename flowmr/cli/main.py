"""The `flowmr` command: it finds the subcommand, runs it, and chooses the exit status.

A subcommand is a module of this package with `main(arguments) -> int`. Only the chosen one is
imported.
"""

import argparse
import importlib
import os
import select
import shlex
import signal
import sys

from flowmr.cli.user_errors import print_error
from flowmr.errors import ConfigError

_COMMANDS = {
    "run": "run a script as python would, under the options given",
    "explain": "print the plan of a script's first action, and stop",
    "tune": "try option values on a script, and print the best flags",
    "sql": "print or write the rows of a query over files",
    "streaming": "run a Hadoop Streaming job",
}
_EXAMPLES = """\
examples:
  flowmr run --parallelism 4 --stats wordcount.py books/
  flowmr run --report run.html wordcount.py books/
  flowmr explain wordcount.py books/
  flowmr tune wordcount.py books/
  flowmr sql 'select ip, count(*) from logs group by ip' --table logs=logs.csv
  flowmr streaming -input books -output counts -mapper ./map.py -reducer ./reduce.py

`flowmr COMMAND --help` lists a command's flags."""


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        try:
            return _dispatch(arguments)
        finally:
            if sys.stdout and not sys.stdout.closed:
                sys.stdout.flush()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Exception as error:
        if _is_closed_pipe(error):
            # What is still buffered would fail again as the interpreter exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            return 128 + signal.SIGPIPE
        print_error(error)
        return 2 if isinstance(error, ConfigError) else 1


def _dispatch(arguments: list[str]) -> int:
    listing = "".join(f"  {name:<11}{meaning}\n" for name, meaning in _COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="flowmr",
        usage="flowmr [--version] COMMAND [ARGS...]",
        description=f"MapReduce for Python that makes one machine enough.\n\ncommands:\n{listing}",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    parser.add_argument("COMMAND", nargs="?", choices=_COMMANDS, help=argparse.SUPPRESS)
    if arguments and arguments[0].endswith(".py"):
        parser.error(f"name a command before the script: flowmr run {shlex.join(arguments)}")
    parsed = parser.parse_args(arguments[:1])
    if parsed.version:
        print(f"flowmr {_version()}")
        return 0
    if parsed.COMMAND is None:
        parser.print_help(sys.stderr)
        return 2
    status: int = importlib.import_module(f"flowmr.cli.{parsed.COMMAND}").main(arguments[1:])
    return status


def _version() -> str:
    from importlib import metadata

    try:
        return metadata.version("flowmr")
    except metadata.PackageNotFoundError:
        return "(a checkout that is not installed)"


def _is_closed_pipe(error: BaseException | None) -> bool:
    """Whether the reader of standard output has left. Any other broken pipe is a real error."""
    while error and not isinstance(error, BrokenPipeError):
        error = error.__cause__
    output = select.poll()
    output.register(1, select.POLLOUT)
    return bool(error) and any(event & ~select.POLLOUT for _, event in output.poll(0))

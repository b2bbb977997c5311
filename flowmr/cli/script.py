"""A user's script: how a command names it, and running it as `python` would."""

from __future__ import annotations

import argparse
import builtins
import os
import sys
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import NoReturn

from flowmr.cli.flags import add_flags, apply_flags
from flowmr.errors import ConfigError
from flowmr.working_directory import make_absolute


def stop_script() -> NoReturn:
    """End the script from inside an action, once the command needs no more of it."""
    import logging

    # asyncio would log the SystemExit of each task as an exception that was never retrieved.
    logging.getLogger("asyncio").disabled = True
    sys.exit()


@dataclass(frozen=True)
class Script:
    """A file, a directory with a `__main__.py`, or "-" for standard input; then its arguments."""

    argv: list[str]

    @property
    def name(self) -> str:
        return self.argv[0]

    def run(self) -> None:
        """The script becomes `__main__` for good: its threads and exit hooks outlive this call."""
        module = ModuleType("__main__")
        if self.name == "-":
            path, directory, source = "<stdin>", "", sys.stdin.buffer.read()
        else:
            path = os.path.normpath(make_absolute(self.name))
            path = os.path.join(path, "__main__.py") if os.path.isdir(path) else path
            directory, source = os.path.dirname(os.path.realpath(path)), self._read(path)
            module.__loader__ = SourceFileLoader("__main__", path)
        vars(module).update(__file__=path, __cached__=None, __builtins__=builtins)
        sys.argv[:] = self.argv
        if not sys.flags.safe_path:
            sys.path[0] = directory
        sys.modules["__main__"] = module
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))

    def run_until_stopped(self) -> None:
        """Run the script, and return normally if it exits with status 0, as `stop_script` does."""
        try:
            self.run()
        except SystemExit as error:
            if error.code:
                raise

    def no_action_error(self) -> ConfigError:
        return ConfigError(
            f"{self.name} ran no action. A flow is lazy: end it with one, such as .collect() or "
            ".write_text(path)."
        )

    def _read(self, path: str) -> bytes:
        try:
            with open(path, "rb") as file:
                return file.read()
        except OSError as error:
            raise ConfigError(f"cannot open the script {path}: {error.strerror}") from None


def script_parser(command: str, description: str, examples: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        prog=f"flowmr {command}",
        usage="%(prog)s [options] SCRIPT [ARGS...]",
        description=f"{description}\nWhatever follows SCRIPT is the script's own.",
        epilog=f"examples:\n{examples}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )


def parse_arguments(
    parser: argparse.ArgumentParser, arguments: list[str]
) -> tuple[Script, argparse.Namespace]:
    """Read a command's own flags and its script, and apply the options."""
    add_flags(parser)
    parser.add_argument("argv", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    parsed = parser.parse_args(arguments)
    argv = parsed.argv[1:] if parsed.argv[:1] == ["--"] else parsed.argv
    if not argv:
        parser.error("name the script to run")
    apply_flags(parsed)
    return Script(argv), parsed

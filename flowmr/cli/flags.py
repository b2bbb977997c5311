"""Every option as a flag, for any command's parser."""

import argparse
from dataclasses import fields

from flowmr.config.options import Options, parse_bool
from flowmr.config.precedence import set_flags


def add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("flowmr's options (each is also a FLOWMR_ variable)")
    for option in fields(Options):
        metadata = option.metadata
        if metadata["parse"] is parse_bool:
            action = argparse.BooleanOptionalAction
            group.add_argument(flag(option.name), action=action, help=metadata["help"])
        else:
            group.add_argument(
                flag(option.name), metavar=metadata["metavar"], help=metadata["help"]
            )


def apply_flags(parsed: argparse.Namespace) -> None:
    """Apply the flags that were given. A bad value is a ConfigError."""
    given = {option.name: getattr(parsed, option.name) for option in fields(Options)}
    set_flags({name: value for name, value in given.items() if value is not None})


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")

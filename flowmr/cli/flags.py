"""Every option as a flag, for any command's parser."""

import argparse
from dataclasses import fields

from flowmr.config.options import Options, switch
from flowmr.config.precedence import set_flags


def add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("flowmr's options (each is also a FLOWMR_ variable)")
    for option in fields(Options):
        about = option.metadata
        if about["parse"] is switch:
            action = argparse.BooleanOptionalAction
            group.add_argument(flag(option.name), action=action, help=about["meaning"])
        else:
            group.add_argument(flag(option.name), metavar=about["takes"], help=about["meaning"])


def apply_flags(parsed: argparse.Namespace) -> None:
    """Put the flags that were given in force. A bad value is a ConfigError."""
    given = {option.name: getattr(parsed, option.name) for option in fields(Options)}
    set_flags({name: value for name, value in given.items() if value is not None})


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")

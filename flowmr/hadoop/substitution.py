"""`${name}` in a property's value, as Hadoop's Configuration expands it."""

from __future__ import annotations

import getpass
import os
import re
from collections.abc import Callable

from flowmr.errors import ConfigError

# It holds no `$`, so of nested references the inner one is found first.
_REFERENCE = re.compile(r"\$\{([^}$ ]+)\}")
_VARIABLE = re.compile(r"env\.(.+?)(?:(:?-)(.*))?", re.DOTALL)
_JAVA_PROPERTIES: dict[str, Callable[[], str]] = {
    "user.name": getpass.getuser,
    "user.home": lambda: os.path.expanduser("~"),
    "user.dir": os.getcwd,
}
_MAX_SUBSTITUTIONS = 1000


def substitute(text: str, look_up: Callable[[str], str | None]) -> str:
    """From the left. An unknown name, or one that refers to itself, ends the substitutions."""
    expanded = text
    for _ in range(_MAX_SUBSTITUTIONS):
        if not (reference := _REFERENCE.search(expanded)):
            return expanded
        value = _find_value(reference[1], look_up)
        if value is None:
            return expanded
        if reference[0] in value:
            return text
        expanded = expanded[: reference.start()] + value + expanded[reference.end() :]
    raise ConfigError(f"{text:.200} cannot be expanded: its properties refer to one another")


def _find_value(name: str, look_up: Callable[[str], str | None]) -> str | None:
    if variable := _VARIABLE.fullmatch(name):
        # As in a shell, `:-` gives the default for an empty variable too, and `-` does not.
        value = os.environ.get(variable[1], variable[3])
        return (value or variable[3]) if variable[2] == ":-" else value
    return _JAVA_PROPERTIES[name]() if name in _JAVA_PROPERTIES else look_up(name)

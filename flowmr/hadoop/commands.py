"""`-mapper`, `-combiner` and `-reducer`: from a line of text to a program that can be started."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Mapping
from typing import NamedTuple

from flowmr.errors import ConfigError, StepError

_WORD = re.compile(r"""'([^']*)'?|"([^"]*)"?|([^ '"]+)""")
_JAVA_CLASS = re.compile(r"(?:org|com|net|edu|io)\.(?:[a-z_0-9]+\.)+([A-Z][\w$]*)")
_IDENTITIES = ("IdentityMapper", "IdentityReducer")


class Command(NamedTuple):
    # "mapper", "combiner" or "reducer".
    role: str
    words: tuple[str, ...]


AGGREGATE = Command(
    "reducer", (sys.executable, "-I", os.path.join(os.path.dirname(__file__), "aggregate.py"))
)


def parse_command(
    role: str, text: str | None, links: Mapping[str, str], search_path: str | None
) -> Command | None:
    """None for the identity. There is no shell: only spaces and quotes mean anything."""
    if text is None:
        return None
    if java := _JAVA_CLASS.fullmatch(text):
        if java[1] in _IDENTITIES:
            return None
        raise ConfigError(f"-{role} {text} is a Java class. Only programs can be run.")
    words = [word for match in _WORD.findall(text) if (word := "".join(match))]
    if not words:
        raise ConfigError(f"-{role} needs a command")
    program = _local_program(words[0], links) or shutil.which(words[0], path=search_path)
    if not program:
        raise StepError(
            f"-{role}: there is no program {words[0]} among -files, in the current directory or "
            "on PATH. Commands run without a shell; for its syntax, write \"sh -c '...'\".",
            role,
        )
    return Command(role, (*_with_interpreter(os.path.abspath(program)), *words[1:]))


def named_files(text: str | None) -> dict[str, str]:
    """What a command names in the current directory, such as the script in `python map.py`."""
    words = (os.path.normpath("".join(match)) for match in _WORD.findall(text or ""))
    names = {word.partition("/")[0] for word in words if os.path.exists(word)} - {"", ".", ".."}
    return {name: os.path.abspath(name) for name in sorted(names)}


def make_executable(path: str) -> None:
    os.chmod(path, os.stat(path).st_mode | 0o111)


def _local_program(word: str, links: Mapping[str, str]) -> str | None:
    name, slash, rest = os.path.normpath(word).partition("/")
    path = links[name] + slash + rest if name in links else word
    if not os.path.isfile(path):
        return None
    if not os.access(path, os.X_OK) and not os.path.isabs(word):
        make_executable(path)
    return path


def _with_interpreter(program: str) -> tuple[str, ...]:
    """As in Java, a script with no `#!` line is run by the shell."""
    if os.access(program, os.R_OK):
        with open(program, "rb") as file:
            head = file.read(256)
        if not head.startswith(b"#!") and b"\0" not in head:
            return "/bin/sh", program
    return (program,)

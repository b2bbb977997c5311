"""Hadoop's glob syntax, translated to the shell globs that `Paths` takes.

Hadoop adds `{a,b}`, which may nest, `[^a]` and backslash escapes. Stars are left as they
are, so a whole `**` matches any depth, although Hadoop takes it for `*`.
"""

from __future__ import annotations

import glob
import re
from collections.abc import Iterator
from itertools import product

from flowmr.errors import ConfigError

# An escape, a character class, or any other character.
_TOKEN = re.compile(r"\\.|\[[!^]?+\]?+(?:\\.|[^\]\\/])*\]|.", re.DOTALL)
_MAX_ALTERNATIVES = 100_000


def split_patterns(argument: str) -> Iterator[str]:
    """The patterns of a comma list. A comma within braces does not end one."""
    return filter(None, map("".join, _split_at_commas(_TOKEN.findall(argument))))


def translate_glob(pattern: str) -> list[str]:
    """Shell globs that together match what `pattern` does."""
    return list(dict.fromkeys(_translate(_TOKEN.findall(pattern))))


def _translate(tokens: list[str]) -> list[str]:
    closers, pieces, position, count = _pair_braces(tokens), [], 0, 1
    while position < len(tokens):
        end = closers.get(position, position)
        if end > position:
            branches = _split_at_commas(tokens[position + 1 : end])
            pieces.append([text for branch in branches for text in _translate(branch)])
        else:
            pieces.append(_translate_token(tokens[position]))
        position, count = end + 1, count * len(pieces[-1])
        if count > _MAX_ALTERNATIVES:
            raise ConfigError(
                f"-input: braces may give {_MAX_ALTERNATIVES:,} alternatives at most. "
                "Write some of them as *, ? or [...]."
            )
    return list(map("".join, product(*pieces)))


def _pair_braces(tokens: list[str]) -> dict[int, int]:
    """Where each `{` closes. A brace that has no partner is an ordinary character."""
    opened, closers = [], {}
    for position, token in enumerate(tokens):
        if token == "{":
            opened.append(position)
        elif token == "}" and opened:
            closers[opened.pop()] = position
    return closers


def _split_at_commas(tokens: list[str]) -> Iterator[list[str]]:
    closers, start, position = _pair_braces(tokens), 0, 0
    while position < len(tokens):
        if tokens[position] == ",":
            yield tokens[start:position]
            start = position + 1
        position = closers.get(position, position) + 1
    yield tokens[start:]


def _translate_token(token: str) -> list[str]:
    if len(token) == 1:
        return [token]
    return [glob.escape(token[1])] if token[0] == "\\" else _translate_class(token[1:-1])


def _translate_class(body: str) -> list[str]:
    """A shell's class has no escapes: `]`, `!` and `-` are members only in certain places."""
    negation = "!" * body.startswith(("!", "^"))
    members = re.findall(r"\\.|.", body[len(negation) :], re.DOTALL)
    bracket, bang, dash = (each * (f"\\{each}" in members) for each in "]!-")
    rest = "".join(each[-1] for each in members if each not in (r"\]", r"\!", r"\-"))
    if head := negation + bracket + rest:
        return [f"[{head}{bang}{dash}]"]
    return list(bang + dash)

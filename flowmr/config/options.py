"""The options: what each means, and how its value is read and checked."""

import os
import re
from collections.abc import Callable
from dataclasses import field
from typing import Any

from flowmr.structs import struct
from flowmr.working_directory import make_absolute

_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
_BOOLEANS = {"1": True, "true": True, "yes": True, "on": True}
_BOOLEANS |= {"0": False, "false": False, "no": False, "off": False}


# A parser raises ValueError with what it expected, which completes "NAME must be ...".
def _count(least: int) -> Callable[[object], int]:
    def parse(value: object) -> int:
        if not re.fullmatch(r"\d+", str(value).strip()) or int(str(value)) < least:
            raise ValueError(f"a whole number, {least} or more")
        return int(str(value))

    return parse


def _size(value: object) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([kmgt])i?)?b?", str(value).strip().lower())
    size = int(float(match[1]) * _UNITS[match[2] or ""]) if match else 0
    if size < 1:
        raise ValueError('a number of bytes, or a size such as "32MB" (B, KB, MB, GB or TB)')
    return size


def _one_of(*choices: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        if str(value).lower() not in choices:
            raise ValueError("one of " + ", ".join(map(repr, choices)))
        return str(value).lower()

    return parse


def parse_bool(value: object) -> bool:
    if str(value).lower() not in _BOOLEANS:
        raise ValueError("True or False")
    return _BOOLEANS[str(value).lower()]


def _directory(value: object) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ValueError("the path of a directory")
    return os.path.normpath(make_absolute(os.fspath(value)))


def _option(default: Any, parse: Callable[[object], object], metavar: str, help: str) -> Any:
    """`metavar` and `help` are what `--help` shows."""
    return field(default=default, metadata={"parse": parse, "metavar": metavar, "help": help})


@struct(frozen=True)
class Options:
    """The options of one run. `precedence` fills in those that depend on the machine."""

    parallelism: int = _option(1, _count(1), "N", "worker processes (default: the usable CPUs)")
    mappers: int = _option(1, _count(1), "N", "mapper actors (default: one for each worker)")
    reducers: int = _option(1, _count(1), "N", "reducer actors (default: one for each worker)")
    buffer: int = _option(
        4096, _count(1), "N", "records that a channel holds before its sender waits (default: 4096)"
    )
    chunk_size: int = _option(
        32 << 20, _size, "SIZE", "the most that a reader takes as one piece of work (default: 32MB)"
    )
    reader: str = _option(
        "parallel",
        _one_of("parallel", "multiplex"),
        "KIND",
        "parallel (default): each mapper has a reader; multiplex: one reader feeds them all",
    )
    memory: int = _option(
        1 << 30,
        _size,
        "SIZE",
        "for the job's buffers and state; past it, state spills (default: half of what is usable)",
    )
    temp_dir: str | None = _option(
        None, _directory, "DIR", "where state spills (default: the system's)"
    )
    worker_retries: int = _option(
        2, _count(0), "N", "worker deaths that a run survives (default: 2)"
    )
    checkpoint: str | None = _option(
        None, _directory, "DIR", "save progress here; the same job, run again, goes on from it"
    )
    engine: str = _option(
        "local",
        _one_of("local", "inline", "ray"),
        "KIND",
        "local (default), inline (in this process, for pdb and coverage) or ray",
    )
    native: bool = _option(
        True, parse_bool, "", "run functions as vector kernels where they compile (default: yes)"
    )
    progress: bool | None = _option(
        None, parse_bool, "", "show progress bars (default: on a terminal or in Jupyter)"
    )

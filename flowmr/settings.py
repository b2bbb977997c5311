"""The options: what each means, and how its value is read and checked."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
_TRUTHS = {"1": True, "true": True, "yes": True, "on": True}
_TRUTHS |= {"0": False, "false": False, "no": False, "off": False}


def _whole(least: int) -> Callable[[object], int]:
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


def switch(value: object) -> bool:
    if str(value).lower() not in _TRUTHS:
        raise ValueError("True or False")
    return _TRUTHS[str(value).lower()]


def _directory(value: object) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ValueError("the path of a directory")
    return os.path.abspath(os.path.expanduser(value))


def _about(parse: Callable[[object], object], meaning: str) -> dict[str, Any]:
    return {"parse": parse, "meaning": meaning}


@dataclass(frozen=True)
class Options:
    """The options of one run. `flowmr.configuration` fills in those that depend on the machine."""

    parallelism: int = field(default=1, metadata=_about(_whole(1), "worker processes"))
    mappers: int = field(default=1, metadata=_about(_whole(1), "mapper actors"))
    reducers: int = field(default=1, metadata=_about(_whole(1), "reducer actors"))
    buffer: int = field(
        default=4096,
        metadata=_about(_whole(1), "records that a channel holds before its sender waits"),
    )
    chunk_size: int = field(
        default=32 << 20,
        metadata=_about(_size, "the most that a reader takes as one piece of work"),
    )
    reader: str = field(
        default="parallel",
        metadata=_about(
            _one_of("parallel", "multiplex"),
            "parallel: each mapper has a reader; multiplex: one reader deals to all",
        ),
    )
    memory: int = field(
        default=1 << 30,
        metadata=_about(_size, "for the whole job's buffers and state; past it, state spills"),
    )
    temp_dir: str | None = field(default=None, metadata=_about(_directory, "where state spills"))
    worker_retries: int = field(
        default=2, metadata=_about(_whole(0), "worker deaths that a run survives")
    )
    checkpoint: str | None = field(
        default=None,
        metadata=_about(_directory, "a directory; the same job, run again, goes on from there"),
    )
    engine: str = field(
        default="local",
        metadata=_about(_one_of("local", "inline", "ray"), "local, inline (for pdb) or ray"),
    )
    native: bool = field(
        default=True, metadata=_about(switch, "run functions as vector kernels where they compile")
    )
    progress: bool | None = field(
        default=None, metadata=_about(switch, "show progress bars (default: on a terminal)")
    )

"""Which value an option has. From the highest precedence: a flag, code, a variable, the default."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import fields
from functools import cache
from typing import Any

from flowmr.config.options import Options
from flowmr.errors import ConfigError

_FIELDS = {field.name: field for field in fields(Options)}

# Set by the command line, by `configure` and by `options`.
_flags: dict[str, Any] = {}
_process: dict[str, Any] = {}
_block: ContextVar[Mapping[str, Any] | None] = ContextVar("flowmr.options", default=None)


def configure(**options: Any) -> None:
    """Set options for the whole process. `None` gives an option its default.

    >>> import flowmr as fm
    >>> fm.configure(chunk_size="8MB")
    >>> fm.configure(chunk_size=None)
    """
    _process.update(_parse(options))


@contextmanager
def options(**options: Any) -> Iterator[None]:
    """Set options for a block, in this thread or task alone.

    >>> import flowmr as fm
    >>> with fm.options(engine="inline"):
    ...     fm.from_iterable("abc").count()
    3
    """
    token = _block.set({**(_block.get() or {}), **_parse(options)})
    try:
        yield
    finally:
        _block.reset(token)


def set_flags(flags: Mapping[str, Any]) -> None:
    _flags.update(_parse(flags, lambda name: "--" + name.replace("_", "-")))


def current_options(cpus: int = 0, memory: int = 0) -> Options:
    """Defaults are fitted to this machine, unless a cluster's `cpus` and `memory` are given."""
    chosen = _chosen_options()
    parallelism = chosen.get("parallelism") or cpus or _usable_cpus()
    chosen = {"parallelism": parallelism, "mappers": parallelism, "reducers": parallelism} | chosen
    if "memory" not in chosen:
        chosen["memory"] = (memory or _usable_memory()) // 2
    if "temp_dir" in chosen and not os.path.isdir(chosen["temp_dir"]):
        try:
            os.makedirs(chosen["temp_dir"], exist_ok=True)
        except OSError as error:
            raise ConfigError(f"temp_dir cannot be used: {error}") from None
    return Options(**chosen)


def is_chosen(name: str) -> bool:
    """Whether an option has been set, if only to its default."""
    return name in _chosen_options()


def _chosen_options() -> dict[str, Any]:
    variables = {name: os.environ.get(_variable_name(name)) or None for name in _FIELDS}
    code = {**_process, **(_block.get() or {})}
    chosen: dict[str, Any] = {}
    for layer in (_parse(variables, _variable_name), code, _flags):
        chosen |= {name: value for name, value in layer.items() if value is not None}
    return chosen


def _variable_name(name: str) -> str:
    return f"FLOWMR_{name.upper()}"


def _parse(given: Mapping[str, Any], format_name: Callable[[str], str] = str) -> dict[str, Any]:
    parsed = {}
    for name, value in given.items():
        if name not in _FIELDS:
            raise ConfigError(f"There is no option {name!r}. The options are {', '.join(_FIELDS)}.")
        try:
            parsed[name] = None if value is None else _FIELDS[name].metadata["parse"](value)
        except ValueError as error:
            raise ConfigError(f"{format_name(name)} must be {error}, not {value!r}") from None
    return parsed


def _usable_cpus() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    limits = [len(affinity(0)) if affinity else os.cpu_count() or 1]
    quotas = [text.split() for text in _cgroup_files("", "cpu.max")]
    cgroup_v1 = (_cgroup_files("cpu", f"cpu.cfs_{each}_us") for each in ("quota", "period"))
    quotas += map(list, zip(*cgroup_v1, strict=False))
    limits += [math.ceil(int(quota) / int(period)) for quota, period in quotas if quota.isdigit()]
    return min(limits)


def _usable_memory() -> int:
    limits = _cgroup_files("", "memory.max") + _cgroup_files("memory", "memory.limit_in_bytes")
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *(int(limit) for limit in limits if limit.isdigit())])


def _cgroup_files(controller: str, name: str) -> list[str]:
    """A file's text in this process's control group and in each above it, where there is one."""
    texts = []
    for path in _find_cgroup_files(controller, name):
        with suppress(OSError), open(path, "rb", buffering=0) as file:
            texts.append(file.read().decode().strip())
    return texts


@cache
def _find_cgroup_files(controller: str, name: str) -> list[str]:
    """Every action reads the limits, which may change, but a process stays in its group."""
    paths = []
    with suppress(OSError), open("/proc/self/cgroup") as memberships:
        for _, controllers, group in (line.strip().split(":", 2) for line in memberships):
            parts = group.rstrip("/").split("/") if controller in controllers.split(",") else []
            for depth in range(1, len(parts) + 1):
                paths.append(f"/sys/fs/cgroup/{controller}{'/'.join(parts[:depth])}/{name}")
    return list(filter(os.path.exists, paths))

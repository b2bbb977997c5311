"""`on_error`: skipping a record that fails, and describing it for a dead-letter file.

Workers only count the records and format the lines. The driver writes the lines and warns, once the
records' split is committed, so a crash repeats neither.
"""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from flowmr.batch import Location
from flowmr.errors import ConfigError, format_error, short_repr
from flowmr.operators.context import Context
from flowmr.working_directory import make_absolute


@dataclass(frozen=True)
class DeadLetter:
    """An `on_error` that skips a record and writes it to `path`."""

    path: str

    def __repr__(self) -> str:
        return f"dead_letter({self.path!r})"


OnError: TypeAlias = Literal["raise", "skip"] | DeadLetter


def dead_letter(path: str | os.PathLike[str]) -> DeadLetter:
    """For `on_error`: skip the records that fail, and write them to `path` as JSON Lines.

    Each line holds `step`, `path`, `line`, `record` and `error`. A record that JSON cannot hold
    is written as its `repr`.
    """
    name = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not isinstance(name, str) or not name:
        raise ConfigError(f"dead_letter takes the path of a file, not {path!r}")
    if "://" in name:
        raise ConfigError(
            "dead_letter adds to its file as the run goes, which a URL does not allow. "
            "Give it a local path (on a cluster, the driver writes it), and copy the file after."
        )
    if name == "-":
        return DeadLetter(name)
    return DeadLetter(os.path.normpath(make_absolute(name)))


def check_on_error(step: object, on_error: object) -> None:
    if not isinstance(on_error, DeadLetter) and on_error not in ("raise", "skip"):
        raise ConfigError(
            f'{step}: on_error must be "raise", "skip" or fm.dead_letter(path), not {on_error!r}'
        )


def skip_record(
    context: Context,
    on_error: OnError,
    step: str,
    record: Any,
    error: BaseException | str,
    location: Location | None = None,
) -> None:
    """Count a skipped record. The last three arguments are used only for a `DeadLetter`."""
    context.counters.skipped[step] += 1
    if isinstance(on_error, DeadLetter):
        path, line = location or (None, None)
        cause = error if isinstance(error, str) else format_error(error)
        entry = {"step": step, "path": path, "line": line, "record": record, "error": cause}
        context.counters.dead_letters.append((on_error.path, _format_line(entry)))


def _format_line(entry: dict[str, Any]) -> bytes:
    # Unlike orjson, this keeps huge integers and lone surrogates, and refuses NaN.
    import json

    try:
        text = json.dumps(entry, ensure_ascii=False, allow_nan=False, default=repr)
    except Exception:
        text = json.dumps(entry | {"record": _safe_repr(entry["record"])}, ensure_ascii=False)
    return text.encode("utf-8", "backslashreplace") + b"\n"


def _safe_repr(record: Any) -> str:
    try:
        return repr(record)
    except Exception:  # It is nested too deeply, or its `__repr__` is broken.
        return short_repr(record)

"""How far each node of a plan has come, as typed records that every epoch saves.

A checkpoint holds each field that has been set, under the name `key:field`. So the fields' names
are part of the checkpoint format, and a field that is added needs a default.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar


class Progress:
    """The base of the records. A field's default is a class attribute, and its value plain data."""


class NodeProgress(Progress):
    # All of the node's output has been scheduled.
    done: bool = False


class ScanProgress(Progress):
    # The cursor's position after the last split, and the total size of the splits so far.
    position: Any = None
    size: int = 0
    # A source that cannot rewind has given its last record.
    ended: bool = False


class StageProgress(Progress):
    # How many splits have been numbered. Records are ranked by these numbers.
    splits: int = 0
    # How many more records a limit wants, once it has had some.
    left: int | None = None
    # The stage has sent all of its input to the reducers.
    filled: bool = False


class RelayProgress(Progress):
    # How many records have been cut into splits.
    position: int = 0


class StoreProgress(Progress):
    # The spool of the same key is complete.
    stored: bool = False
    # For a table of a query: an Arrow schema that fits all of its records.
    shape: Any = None


class ExchangeProgress(Progress):
    # The number of reducers that the keys were routed to. A resumed run must keep it.
    count: int = 0
    # How many times their state has been saved. The number names the latest spool.
    saved: int = 0


class JoinProgress(Progress):
    # The side that is read first, and whether it proved small enough to broadcast.
    first: int | None = None
    broadcast: bool | None = None


class SortProgress(Progress):
    # The fields of each `Summary` from which the ranges are chosen.
    summaries: list[dict[str, Any]] | None = None


class WindowProgress(Progress):
    # The numbers of the highest window that is closed, and of the highest that has a record.
    windows: tuple[int, ...] = ()


class WatermarkProgress(Progress):
    # One for each live input of a windowed exchange.
    watermarks: list[float] | None = None


class OutputProgress(Progress):
    """The run as a whole. Its key is empty."""

    # What the sink gave when it prepared the last epoch.
    sink: Any = None
    # The length of each dead-letter file.
    letters: Mapping[str, int] | None = None
    # Every record has reached the sink, and only its commit remains.
    finished: bool = False


P = TypeVar("P", bound=Progress)


class ProgressTable:
    def __init__(self, saved: Mapping[str, Any]) -> None:
        self._fields: dict[str, dict[str, Any]] = {}
        for name, value in saved.items():
            key, _, field = name.rpartition(":")
            self._fields.setdefault(key, {})[field] = value

    def get(self, kind: type[P], key: str = "") -> P:
        """A view of the fields under `key`. Setting a field changes the table."""
        record = kind()
        record.__dict__ = self._fields.setdefault(key, {})
        return record

    def to_saved(self) -> dict[str, Any]:
        """Called on the sink's thread, so it copies what the event loop might add to."""
        return {
            f"{key}:{field}" if key else field: value
            for key, fields in self._fields.copy().items()
            for field, value in fields.copy().items()
        }

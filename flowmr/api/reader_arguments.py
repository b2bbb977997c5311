"""The keywords that the overloads of each reader share. Only type checkers import this."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, TypedDict

from flowmr.io.files.storage_options import StorageArgument
from flowmr.operators.calls.on_error import OnError


class TextArguments(TypedDict, total=False):
    encoding: str
    errors: str
    storage_options: StorageArgument


class FollowArguments(TextArguments, total=False):
    start: Literal["beginning", "end"]
    idle_timeout: float | timedelta | None


class JsonArguments(TypedDict, total=False):
    encoding: str
    on_error: OnError
    partitions: bool
    storage_options: StorageArgument


class CsvArguments(JsonArguments, total=False):
    types: Mapping[str, Callable[[str], Any]] | None
    names: Sequence[str] | None
    delimiter: str | None
    quote: str | None
    comment: str | None
    skip_rows: int
    decimal: str
    thousands: str | None
    null_values: str | Iterable[str]
    escape: str | None
    pad: bool


class ParquetArguments(TypedDict, total=False):
    columns: Sequence[str] | None
    storage_options: StorageArgument

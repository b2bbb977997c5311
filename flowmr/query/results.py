"""A query's rows as records. Types that Arrow lacks are converted after they are read."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeAlias

from flowmr.batch import Records
from flowmr.errors import PlanError
from flowmr.formats.arrow.convert import BATCH_ROWS, pa, to_rows, to_values

ValueConversion: TypeAlias = Callable[[Any], Any]


def _convert_interval(value: Any) -> Any:
    """A month has no fixed length, so an interval that has one stays a `pyarrow.MonthDayNano`."""
    return value if value.months else timedelta(value.days, microseconds=value.nanoseconds // 1000)


_CONVERSIONS: dict[str, ValueConversion] = {
    "hugeint": int,
    "uhugeint": lambda value: int(value) % (1 << 128),
    "uuid": uuid.UUID,
    "interval": _convert_interval,
}
# Through Arrow, these come in DuckDB's private encoding, or lose a part.
_UNSUPPORTED = {"bignum", "bit", "time with time zone", "variant"}


def fetch_records(relation: Any, names: list[str]) -> Iterator[Records]:
    """The rows of a DuckDB relation, with only the columns `names`."""
    if len(set(names)) < len(names):
        raise PlanError(
            f"two columns have one name, so rows cannot be dicts: {names!r:.300}. "
            "Rename one with AS, or join with USING."
        )
    indices = list(map(relation.columns.index, names))
    kinds = relation.types
    conversions = [
        _find_conversion(name, kinds[index]) for name, index in zip(names, indices, strict=True)
    ]
    with relation.to_arrow_reader(BATCH_ROWS) as reader:
        for batch in filter(len, reader):
            yield to_rows(
                names,
                list(map(_convert_column, map(batch.column, indices), conversions)),
                len(batch),
            )


def _convert_column(array: Any, convert: ValueConversion | None) -> Records:
    if convert is int:
        with suppress(pa.ArrowInvalid):
            return to_values(array.cast(pa.int64()))
    if convert is None:
        return to_values(array)
    return [_apply(convert, value) for value in array.to_pylist()]


def _apply(convert: ValueConversion | None, value: Any) -> Any:
    return value if convert is None or value is None else convert(value)


def _find_conversion(column: str, kind: Any) -> ValueConversion | None:
    if kind.id in _UNSUPPORTED:
        raise PlanError(f"Python has no type for the {kind} in column {column!r}. Cast it.")
    if kind.id in ("list", "array"):
        item = _find_conversion(column, kind.children[0][1])
        return item and (lambda values: [_apply(item, value) for value in values])
    if kind.id not in ("struct", "tuple", "map"):
        return _CONVERSIONS.get(kind.id)
    parts = [_find_conversion(column, child) for _, child in kind.children]
    if not any(parts):
        return None
    if kind.id == "map":
        return lambda pairs: [tuple(map(_apply, parts, pair)) for pair in pairs]
    return lambda fields: dict(zip(fields, map(_apply, parts, fields.values()), strict=True))

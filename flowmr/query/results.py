"""A query's rows as records. Arrow has no type for some of DuckDB's, so those are mended."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeAlias

from flowmr.batch import Records
from flowmr.errors import PlanError
from flowmr.formats.arrow.convert import BATCH_ROWS, pa, rows_of, to_values

Mend: TypeAlias = Callable[[Any], Any]


def _interval(value: Any) -> Any:
    """A month has no fixed length, so an interval that has one stays a `pyarrow.MonthDayNano`."""
    return value if value.months else timedelta(value.days, microseconds=value.nanoseconds // 1000)


_MENDS: dict[str, Mend] = {
    "hugeint": int,
    "uhugeint": lambda value: int(value) % (1 << 128),
    "uuid": uuid.UUID,
    "interval": _interval,
}
# Arrow gives their private encoding, or drops a part of them.
_GARBLED = {"bignum", "bit", "time with time zone", "variant"}


def records_of(relation: Any, names: list[str]) -> Iterator[Records]:
    """The rows, with only these of their columns."""
    if len(set(names)) < len(names):
        raise PlanError(
            f"two columns have one name, so rows cannot be dicts: {names!r:.300}. "
            "Rename one with AS, or join with USING."
        )
    places = list(map(relation.columns.index, names))
    kinds = relation.types
    mends = [_mend_for(name, kinds[place]) for name, place in zip(names, places, strict=True)]
    with relation.to_arrow_reader(BATCH_ROWS) as reader:
        for batch in filter(len, reader):
            yield rows_of(names, list(map(_values, map(batch.column, places), mends)), len(batch))


def _values(array: Any, mend: Mend | None) -> Records:
    if mend is int:
        with suppress(pa.ArrowInvalid):
            return to_values(array.cast(pa.int64()))
    if mend is None:
        return to_values(array)
    return [_mended(mend, value) for value in array.to_pylist()]


def _mended(mend: Mend | None, value: Any) -> Any:
    return value if mend is None or value is None else mend(value)


def _mend_for(column: str, kind: Any) -> Mend | None:
    if kind.id in _GARBLED:
        raise PlanError(f"Python has no type for the {kind} in column {column!r}. Cast it.")
    if kind.id in ("list", "array"):
        item = _mend_for(column, kind.children[0][1])
        return item and (lambda values: [_mended(item, value) for value in values])
    if kind.id not in ("struct", "tuple", "map"):
        return _MENDS.get(kind.id)
    parts = [_mend_for(column, child) for _, child in kind.children]
    if not any(parts):
        return None
    if kind.id == "map":
        return lambda pairs: [tuple(map(_mended, parts, pair)) for pair in pairs]
    return lambda fields: dict(zip(fields, map(_mended, parts, fields.values()), strict=True))

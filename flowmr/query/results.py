"""A query's rows as records. A value is either right in Python, or refused by its column's name."""

from __future__ import annotations

import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeAlias

from flowmr.batch import Records
from flowmr.errors import PlanError
from flowmr.formats.arrow.convert import BATCH_ROWS, pa, to_rows, to_values

ValueConversion: TypeAlias = Callable[[Any], Any]

# Arrow counts an interval's time in nanoseconds, which overflow at 292 years. So it comes as text.
_INTERVAL_TYPE = re.compile(r"""("[^"]*"|'[^']*')|\bINTERVAL\b""")
_INTERVAL_TEXT = re.compile(
    r"(?:(-?\d+) years? ?)?(?:(-?\d+) months? ?)?(?:(-?\d+) days? ?)?"
    r"(?:(-?)(\d+):(\d+):(\d+)\.?(\d*))?"
)
_DAY_MICROSECONDS = 86_400_000_000
_INT64_MAX = (1 << 63) - 1


def _parse_interval(text: str) -> Any:
    """A month has no fixed length, so an interval that has one is a `pyarrow.MonthDayNano`."""
    parts = _INTERVAL_TEXT.fullmatch(text)
    assert parts, text
    *counts, sign, hours, minutes, seconds, fraction = parts.groups("0")
    years, months, days = map(int, counts)
    whole = (int(hours) * 60 + int(minutes)) * 60 + int(seconds)
    micros = (whole * 1_000_000 + int(fraction.ljust(6, "0"))) * (-1 if sign == "-" else 1)
    if not (months := years * 12 + months):
        return timedelta(days, microseconds=micros)
    if abs(micros) * 1000 > _INT64_MAX:
        more_days, micros = divmod(micros, _DAY_MICROSECONDS)
        days += more_days
    return pa.MonthDayNano([months, days, micros * 1000])


_CONVERSIONS: dict[str, ValueConversion] = {
    "hugeint": int,
    "uhugeint": lambda value: int(value) % (1 << 128),
    "uuid": uuid.UUID,
    "interval": _parse_interval,
}
# Through Arrow, these come in DuckDB's private encoding, lose a part, or do not come at all.
_UNSUPPORTED = {"bignum", "bit", "time with time zone", "type", "variant"}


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
    with _cast_intervals_to_text(relation).to_arrow_reader(BATCH_ROWS) as reader:
        for batch in filter(len, reader):
            columns = map(_read_column, names, map(batch.column, indices), conversions)
            yield to_rows(names, list(columns), len(batch))


def _cast_intervals_to_text(relation: Any) -> Any:
    given = list(map(str, relation.types))
    wanted = [_INTERVAL_TYPE.sub(lambda found: found[1] or "VARCHAR", kind) for kind in given]
    if wanted == given:
        return relation
    outputs = (
        f"#{number}" if old == new else f"CAST(#{number} AS {new})"
        for number, (old, new) in enumerate(zip(given, wanted, strict=True), 1)
    )
    return relation.project(", ".join(outputs))


def _read_column(name: str, array: Any, convert: ValueConversion | None) -> Records:
    try:
        _check_times(array)
        return _convert_column(array, convert)
    except (OverflowError, ValueError) as error:
        raise ValueError(
            f"Python cannot hold a value in column {name!r}: {error}. "
            "Cast the column to VARCHAR, or leave such rows out."
        ) from None


def _check_times(array: Any) -> None:
    """Refuse the times that pyarrow would turn into others."""
    kind = array.type
    if pa.types.is_struct(kind):
        children = array.flatten()
    elif pa.types.is_union(kind):
        children = list(map(array.field, range(kind.num_fields)))
    else:
        children = [array.values] if kind.num_fields else []
    for child in children:
        _check_times(child)
    if kind == pa.time64("ns"):
        try:
            array = array.cast(pa.time64("us"))
        except pa.ArrowInvalid:
            raise ValueError("a time has nanoseconds") from None
    if array.type == pa.time64("us") and _holds(array, _DAY_MICROSECONDS):
        raise ValueError("a time is 24:00:00")
    in_nanoseconds = pa.types.is_timestamp(kind) and kind.unit == "ns"
    if in_nanoseconds and (_holds(array, _INT64_MAX) or _holds(array, -_INT64_MAX)):
        raise ValueError("a timestamp is infinite")


def _holds(array: Any, number: int) -> bool:
    return bool(array.view(pa.int64()).index(number).as_py() >= 0)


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
    if kind.id not in ("struct", "tuple", "map", "union"):
        return _CONVERSIONS.get(kind.id)
    parts = [_find_conversion(column, child) for _, child in kind.children]
    if not any(parts):
        return None
    if kind.id == "union":
        # Its values come without their tags, so nothing says which conversion each needs.
        raise PlanError(f"Python has no type for the {kind} in column {column!r}. Cast it.")
    if kind.id == "map":
        return lambda pairs: [tuple(map(_apply, parts, pair)) for pair in pairs]
    return lambda fields: dict(zip(fields, map(_apply, parts, fields.values()), strict=True))

"""`partitions`: the `name=value` directories above a file of rows become columns, as for Parquet.

A record keeps its own value for such a name. So a directory's value lets a filter pass over some
text only if no record in it can have that key.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from copy import deepcopy
from typing import Any

from flowmr.batch import Batch
from flowmr.errors import InputError
from flowmr.io.files.hive import infer_value, parse_partition_path
from flowmr.io.lines.bad_records import BadRecord
from flowmr.io.lines.rows import RowParser
from flowmr.io.lines.segments import TextSegment
from flowmr.kernels._native import Vector, add_missing_keys
from flowmr.operators.calls.on_error import DeadLetter, skip_record
from flowmr.operators.context import Context
from flowmr.pushdown import Pushdown

_NO_OBJECT = (
    "this value is no object, so it cannot take the columns of its directories. Leave out "
    'partitions=True, or pass over such records with on_error="skip".'
)


class PartitionedFile:
    """Parses one file's segments, and adds the columns of its directories."""

    def __init__(
        self, parser: RowParser, path: str, text_partitions: frozenset[str], context: Context
    ) -> None:
        self._parser, self._path, self._context = parser, path, context
        self._values = {
            name: self._convert(name, text, text_partitions)
            for name, text in parse_partition_path(path).items()
            if name not in (parser.columns or ())
        }

    def parse(self, segments: Iterable[TextSegment], pushdown: Pushdown) -> Iterator[Batch]:
        parser, columns = self._parser, pushdown.columns
        if parser.columns is not None and self._can_skip(self._values, pushdown):
            return
        wanted = {k: value for k, value in self._values.items() if columns is None or k in columns}
        looked_at = wanted.keys() & (columns or {each.column for each in pushdown.conditions})
        for segment in segments:
            only_in_path = {k: wanted[k] for k in looked_at if not parser.may_have_key(k, segment)}
            if self._can_skip(only_in_path, pushdown):
                continue
            # A None for a missing key would hide the directory's value.
            optional = pushdown.optional.difference(wanted)
            stored = Pushdown(columns and columns.difference(only_in_path), (), optional)
            for batch in parser.parse(segment, self._context, stored):
                yield from self._add_columns(batch, wanted) if self._values else [batch]

    def _convert(self, name: str, text: str | None, text_partitions: frozenset[str]) -> Any:
        convert = self._parser.find_converter(name, self._context)
        if text is None or convert is None:
            return infer_value(name, text, text_partitions)
        try:
            return convert(text)
        except BadRecord as error:
            raise InputError(f"in a directory's name, {error}", self._path) from error.__cause__

    def _can_skip(self, values: dict[str, Any], pushdown: Pushdown) -> bool:
        if not (values and pushdown.conditions):
            return False
        from flowmr.io.bounds import Bounds, can_skip_group

        bounds = {name: Bounds.of_constant(value) for name, value in values.items()}
        keeps_bad_records = isinstance(self._parser.bad_records.on_error, DeadLetter)
        return not keeps_bad_records and can_skip_group(pushdown.conditions, bounds.get)

    def _add_columns(self, batch: Batch, values: dict[str, Any]) -> Iterator[Batch]:
        if isinstance(batch.records, Vector) and (records := _add_natively(batch.records, values)):
            yield batch.derive(records)
            return
        rows, kept, policy = batch.objects(), list[int](), self._parser.bad_records
        error = None
        for number, row in enumerate(rows):
            if isinstance(row, dict):
                kept.append(number)
                for name, value in values.items():
                    row.setdefault(name, value if isinstance(value, Hashable) else deepcopy(value))
            elif policy.on_error == "raise":
                error = InputError(_NO_OBJECT, *batch.origin(number) or ())
                break
            else:
                place = batch.origin(number) if isinstance(policy.on_error, DeadLetter) else None
                skip_record(self._context, policy.on_error, policy.step, row, _NO_OBJECT, place)
        if kept:
            yield batch.derive([rows[number] for number in kept], kept.__getitem__)
        if error:
            raise error


def _add_natively(records: Vector, values: dict[str, Any]) -> Vector | None:
    if records.kind != "dict" or records.has_nulls:
        return add_missing_keys(records, values)
    added = [name for name in values if name not in records.names]
    constants = (Vector.constant(values[name], len(records)) for name in added)
    columns = [column for column in constants if column is not None]
    if len(columns) < len(added):
        return None
    if not added:
        return records
    return Vector.dict_of([*records.names, *added], [*records.children, *columns])

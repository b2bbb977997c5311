"""One open Parquet file: its columns, its row groups and their statistics, and its rows."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any, NamedTuple

from flowmr.batch import Batch, Location, Records
from flowmr.demand import Demand
from flowmr.errors import InputError
from flowmr.extras import require
from flowmr.formats.arrow import BATCH_ROWS, pa, rows_of, to_values
from flowmr.formats.bounds import Bounds, rule_out
from flowmr.formats.parquet_partitions import restore
from flowmr.formats.paths import File, reading
from flowmr.kernels._native import Vector

pq = require("pyarrow.parquet", "arrow")

# Each column is read through a buffer of this size, however large its row group.
_LOCAL_BUFFER = 256 << 10
_REMOTE_BUFFER = 4 << 20
# Wide rows make shorter batches.
_BATCH_BYTES = 4 << 20


class Group(NamedTuple):
    number: int
    rows: range


class ParquetFile(ExitStack):
    def __init__(
        self, file: File, textual: frozenset[str], content: bytes | None = None, footer: Any = None
    ) -> None:
        super().__init__()
        self._name = file.name
        with reading(file.name), ExitStack() as exits:
            stream = exits.enter_context(_open(file, content))
            buffer = _REMOTE_BUFFER if file.remote else _LOCAL_BUFFER
            try:
                self._reader = pq.ParquetFile(
                    stream, metadata=footer, buffer_size=buffer, pre_buffer=False
                )
            except pa.ArrowInvalid as error:
                raise InputError(
                    f"this is no Parquet file, or it is cut short ({error}). If other files lie "
                    'beside the data, choose with a glob such as "*.parquet".',
                    file.name,
                ) from None
            self.footer = self._reader.metadata
            self._schema = self._reader.schema_arrow
            self._names, self._partitions = restore(file.name, self._schema, textual)
            self.push(exits.pop_all())
        self.groups: list[Group] = []
        self.rows = 0
        for number in range(self.footer.num_row_groups):
            start, self.rows = self.rows, self.rows + self.footer.row_group(number).num_rows
            self.groups.append(Group(number, range(start, self.rows)))

    def choose(self, columns: Sequence[str] | None, demand: Demand) -> list[str]:
        """The keys of the records: the user's columns, less those that the flow never looks at."""
        if len(set(self._names)) < len(self._names):
            raise InputError(f"two columns have one name: {self._names!r:.300}", self._name)
        for name in columns or ():
            if name not in self._names and self.rows:
                raise InputError(
                    f"columns= names {name!r}, but the columns are {self._names!r:.500}", self._name
                )
        wanted = demand.columns
        return [name for name in columns or self._names if wanted is None or name in wanted]

    def rules_out(self, group: Group, demand: Demand, names: Sequence[str]) -> bool:
        return rule_out(
            demand.conditions, lambda name: self._bounds(group, name) if name in names else None
        )

    def read(self, group: Group, rows: range, names: Sequence[str]) -> Iterator[Batch]:
        """Some or all of a group's rows."""
        stored = [name for name in names if name not in self._partitions]
        place = Location(self._name, None)
        with reading(self._name):
            for length, arrays in self._slices(group, rows, stored):
                columns = [
                    _repeated(self._partitions[name], length)
                    if name in self._partitions
                    else to_values(arrays[name])
                    for name in names
                ]
                yield Batch(rows_of(names, columns, length), lambda row: place)

    def _slices(self, group: Group, rows: range, stored: list[str]) -> Iterator[tuple[int, Any]]:
        if not stored:
            for start in range(0, len(rows), BATCH_ROWS):
                yield len(rows[start : start + BATCH_ROWS]), None
            return
        row_bytes = self.footer.row_group(group.number).total_byte_size // len(group.rows)
        size = max(1, min(BATCH_ROWS, _BATCH_BYTES // max(1, row_bytes)))
        start = group.rows.start
        # The workers are the parallelism, and pyarrow's threads would only compete with them.
        for batch in self._reader.iter_batches(size, [group.number], stored, use_threads=False):
            first, last = max(rows.start - start, 0), min(rows.stop - start, len(batch))
            if first < last:
                yield last - first, batch.slice(first, last - first)
            start += len(batch)
            if start >= rows.stop:
                return
        raise InputError("a row group has fewer rows than its footer says", self._name)

    def _bounds(self, group: Group, name: str) -> Bounds | None:
        if name in self._partitions:
            value = self._partitions[name]
            return Bounds(value, value, has_nulls=value is None)
        if name not in self._comparable:
            return None
        found = self.footer.row_group(group.number).column(self._comparable[name]).statistics
        if found is None or not found.has_null_count:
            return None
        if found.null_count == len(group.rows):
            return Bounds(None, None, has_nulls=True)
        try:
            return Bounds(found.min, found.max, found.null_count > 0) if found.has_min_max else None
        except UnicodeDecodeError:
            # A writer may cut a long bound short, in the middle of a character.
            return None

    @cached_property
    def _comparable(self) -> dict[str, int]:
        """Where the footer lists each column whose bounds are ordered as Python orders them."""
        paths = [self.footer.schema.column(index).path for index in range(self.footer.num_columns)]
        places = {path: index for index, path in enumerate(paths) if paths.count(path) == 1}
        ordered = (pa.float32(), pa.float64(), pa.string(), pa.large_string(), pa.string_view())
        return {
            field.name: places[field.name]
            for field in self._schema
            if field.name in places and (pa.types.is_integer(field.type) or field.type in ordered)
        }


def _open(file: File, content: bytes | None) -> Any:
    if content is not None:
        return pa.BufferReader(content)
    if file.remote:
        return file.open() if file.streamed else file.open(cache_type="none")
    stream = pa.OSFile(os.fsencode(file.path))
    if stream.size() != file.size:
        stream.close()
        raise InputError("this file changed while it was being read. Run again.", file.name)
    return stream


def _repeated(value: object, length: int) -> Records:
    return Vector.constant(value, length) or [value] * length

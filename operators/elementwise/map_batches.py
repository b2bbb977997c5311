"""`map_batches`: records are gathered into chunks, and each chunk is mapped as one row."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from flowmr.batch import Batch, Records
from flowmr.batch_limits import split_batch
from flowmr.errors import ConfigError
from flowmr.operators.arguments import check_positive_int
from flowmr.operators.calls.caller import Caller
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.context import Context
from flowmr.operators.elementwise.function_step import FunctionStep
from flowmr.operators.protocols import Operator
from flowmr.operators.records import compact, concat, objects
from flowmr.operators.sync_core import Stateless


class ArrowConversions(NamedTuple):
    """Convert between records and Arrow. They are passed in, since operators know no format."""

    to_arrow: Callable[[Records], Any]
    # Takes anything with `__arrow_c_stream__`.
    from_arrow: Callable[[Any], Iterable[Records]]


@dataclass(frozen=True, init=False)
class MapBatches(FunctionStep):
    result_use = None

    size: int | None = field(kw_only=True)
    format: str = field(kw_only=True)
    arrow: ArrowConversions | None = field(kw_only=True)

    def __init__(
        self,
        label: Label,
        function: Function,
        size: int | None = None,
        format: str = "list",
        concurrency: int | None = None,
        arrow: ArrowConversions | None = None,
    ) -> None:
        super().__init__(label, function, concurrency=concurrency)
        check_positive_int(label, "size", size)
        if format not in ("list", "arrow"):
            raise ConfigError(f'{label}: format must be "list" or "arrow", not {format!r}')
        vars(self).update(size=size, format=format, arrow=arrow)

    def operators(self, context: Context) -> list[Operator[Batch]]:
        return [_Chunker(self.size), *super().operators(context), Stateless(_flatten)]

    def make_caller(self, context: Context) -> Caller:
        caller = super().make_caller(context)
        function = caller.function
        prepare = self.arrow.to_arrow if self.arrow and self.format == "arrow" else objects

        def call(chunk: Records) -> Any:
            result = function(prepare(chunk))
            # Run a generator here, so that it runs on the call's thread and counts as its time.
            plain = isinstance(result, Iterator) and not hasattr(result, "__arrow_c_stream__")
            return list(result) if plain else result

        caller.function = call
        return caller

    def make_output(self, batch: Batch, results: Records) -> Batch:
        return Batch([part for result in objects(results) for part in self._to_records(result)])

    def _to_records(self, result: Any) -> Iterable[Records]:
        if self.arrow and hasattr(result, "__arrow_c_stream__"):
            return self.arrow.from_arrow(result)
        if isinstance(result, str | bytes | Mapping) or not isinstance(result, Iterable):
            raise TypeError(
                "the function must return a list of records or a RecordBatch, "
                f"not {type(result).__name__}"
            )
        return [list(result)]


class _Chunker(Operator[Batch]):
    """Gives batches of one row, which is a chunk. Only a split's last has fewer than `size`."""

    def __init__(self, size: int | None) -> None:
        self._size = size
        self._parts: list[Batch] = []
        self._rows = 0

    def for_split(self) -> _Chunker:
        return _Chunker(self._size)

    def process(self, batch: Batch) -> Iterator[Batch]:
        size, start = self._size, 0
        while start < len(batch):
            stop = len(batch) if size is None else min(len(batch), start + size - self._rows)
            self._parts.append(batch.slice(start, stop))
            self._rows, start = self._rows + stop - start, stop
            if size is None or self._rows == size:
                yield self._take_chunk()
            else:
                # A few rows that wait must not keep the buffers of their whole batch alive.
                waiting = self._parts[-1]
                self._parts[-1] = waiting.derive(compact(waiting.records))

    def flush(self) -> Iterable[Batch]:
        return [self._take_chunk()] if self._parts else []

    def _take_chunk(self) -> Batch:
        parts, self._parts, self._rows = self._parts, [], 0
        if len(parts) == 1:
            return parts[0].derive([parts[0].records])
        return parts[0].derive([concat([part.records for part in parts])])


def _flatten(batch: Batch) -> Iterator[Batch]:
    """Each row holds the records that the function gave for a chunk."""
    return (part for rows in batch.objects() if len(rows) for part in split_batch(Batch(rows)))

"""`map_batches`: records are gathered into chunks, and each chunk is mapped as one row."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from flowmr.batch import Batch, Records
from flowmr.errors import ConfigError, FlowError
from flowmr.operators.async_iterators import closed_after
from flowmr.operators.calls.caller import Caller
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.context import Context
from flowmr.operators.elementwise.function_step import FunctionStep, check_count
from flowmr.operators.protocols import Transform
from flowmr.operators.records import objects


class ArrowConversions(NamedTuple):
    """Between records and Arrow. They are passed in, since operators know no format."""

    to_arrow: Callable[[Records], Any]
    # Takes anything with `__arrow_c_stream__`.
    from_arrow: Callable[[Any], Iterable[Records]]


@dataclass(frozen=True, init=False)
class MapBatches(FunctionStep):
    use = None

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
        check_count(label, "size", size)
        if format not in ("list", "arrow"):
            raise ConfigError(f'{label}: format must be "list" or "arrow", not {format!r}')
        vars(self).update(size=size, format=format, arrow=arrow)

    def open(self, context: Context) -> Transform:
        transform = super().open(context)
        return lambda batches: _flatten(transform(_chunks(batches, self.size)))

    def caller(self, context: Context) -> Caller:
        caller = super().caller(context)
        function = caller.function
        prepare = self.arrow.to_arrow if self.arrow and self.format == "arrow" else objects

        def call(chunk: Records) -> Any:
            result = function(prepare(chunk))
            # A generator does its work here, on the function's own thread and clock.
            plain = isinstance(result, Iterator) and not hasattr(result, "__arrow_c_stream__")
            return list(result) if plain else result

        caller.function = call
        return caller

    def combine(self, batch: Batch, results: Records) -> Batch:
        return Batch([part for result in objects(results) for part in self._records(result)])

    def _records(self, result: Any) -> Iterable[Records]:
        if self.arrow and hasattr(result, "__arrow_c_stream__"):
            return self.arrow.from_arrow(result)
        if isinstance(result, str | bytes | Mapping) or not isinstance(result, Iterable):
            raise TypeError(
                "the function must return a list of records or a RecordBatch, "
                f"not {type(result).__name__}"
            )
        return [list(result)]


async def _chunks(batches: AsyncIterator[Batch], size: int | None) -> AsyncIterator[Batch]:
    """Batches of one row, which is a chunk. Only the last of a split has fewer than `size`."""
    held: list[Batch] = []
    count = 0
    async with closed_after(batches):
        try:
            async for batch in batches:
                start = 0
                while start < len(batch):
                    stop = len(batch) if size is None else min(len(batch), start + size - count)
                    held.append(batch.slice(start, stop))
                    count, start = count + stop - start, stop
                    if size is None or count == size:
                        chunk, held, count = _chunk(held), [], 0
                        yield chunk
        except FlowError:
            if held:
                yield _chunk(held)
            raise
    if held:
        yield _chunk(held)


def _chunk(parts: list[Batch]) -> Batch:
    if len(parts) == 1:
        return parts[0].derive([parts[0].records])
    return parts[0].derive([[record for part in parts for record in part.objects()]])


async def _flatten(batches: AsyncIterator[Batch]) -> AsyncIterator[Batch]:
    async with closed_after(batches):
        async for batch in batches:
            for records in filter(len, batch.objects()):
                yield Batch(records)

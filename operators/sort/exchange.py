"""`sort_by`: materialize the records, cut a sample of their keys into ranges, and sort each range.

Bounds are keys with their ranks, so even records that all tie are spread over the reducers.
Reducer 0 has the first range, and the sorted flow is the reducers' output end to end.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import accumulate
from typing import Any

from flowmr.batch import Batch, Records
from flowmr.config.options import Options
from flowmr.operators.calls.caller import Caller
from flowmr.operators.calls.describe import describe_key
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.context import Context
from flowmr.operators.memory.materialize import Materialize, Summary
from flowmr.operators.protocols import Combiner, Route
from flowmr.operators.records import objects, take
from flowmr.operators.sort.external_merge import Sorter
from flowmr.operators.sort.key_order import SortOrder
from flowmr.operators.sort.rows import SortRows
from flowmr.structs import struct

_MAX_QUANTILES = 1024


@struct(frozen=True)
class SortBy:
    label: Label
    function: Function | None = None
    reverse: bool = False

    def materialize(self) -> Materialize:
        """The first exchange: it computes the keys, and samples them."""
        return Materialize(self.label, self)

    def ranges(self, summaries: Iterable[Summary]) -> RangeSort:
        """The second exchange, for what the first one stored."""
        order = SortOrder(self.label, self.reverse)
        sample = [(*row, each.weight) for each in summaries for row in each.sample]
        if not sample:
            return RangeSort(order, [])
        rows = SortRows.from_entries(sample)
        sample = [sample[number] for number in objects(order.argsort(rows))]
        totals = list(accumulate(weight for _, _, weight in sample))
        count = min(len(sample), _MAX_QUANTILES)
        steps = (totals[-1] * (step + 1) // count for step in range(count))
        return RangeSort(order, [sample[bisect_left(totals, step)][:2] for step in steps])

    def open(self, context: Context) -> Callable[[Batch], Records]:
        caller = Caller(self.label, self.function, context) if self.function else None

        def entries(batch: Batch) -> Records:
            # The next stage gives its batches new ranks, so the original ones go in the records.
            rows = SortRows.ranked(
                batch.rank, batch.records, caller.call_on_all(batch) if caller else None
            )
            return (rows.vectorise() if context.options.native else rows).entries()

        return entries

    def key_of(self, stored: Any) -> Any:
        return stored[1]

    def explain(self, options: Options) -> str:
        return f"{self.label}  [sorted in ranges]{describe_key(self.function, options)}"


@struct(frozen=True)
class RangeSort:
    order: SortOrder
    # Ranks and keys, in order, that cut the records into parts of equal size.
    quantiles: list[tuple[int, Any]]

    @property
    def label(self) -> Label:
        return self.order.label

    def combiner(self, context: Context, side: int) -> Combiner:
        return _PassThrough()

    def route(self, context: Context) -> Route:
        @cache
        def bounds(reducers: int) -> SortRows:
            ends = (len(self.quantiles) * partition for partition in range(1, reducers))
            return _to_rows([self.quantiles[(end - 1) // reducers] for end in ends], context)

        def by_range(batch: Batch, reducers: int) -> Iterator[tuple[int, Batch]]:
            if reducers == 1 or not self.quantiles or not len(batch):
                yield 0, batch
                return
            partitions = self.order.split_at(
                _to_rows(batch.records, context, fields=2), bounds(reducers)
            )
            for reducer, numbers in enumerate(partitions):
                if len(numbers):
                    yield reducer, Batch(take(batch.records, numbers), rank=batch.rank)

        return by_range

    def reducer(self, context: Context) -> _RangeReducer:
        return _RangeReducer(self.order, context)

    def explain(self, options: Options) -> str:
        return f"{self.label}  [sorted in ranges]"


class _PassThrough(Combiner):
    def add(self, batch: Batch) -> Iterable[Batch]:
        return [batch]


class _RangeReducer:
    def __init__(self, order: SortOrder, context: Context) -> None:
        self._context = context
        self._sorter = Sorter(order, context)

    def add(self, batch: Batch) -> None:
        if len(batch):
            self._sorter.add(_to_rows(batch.records, self._context))

    def drain(self) -> Iterator[Batch]:
        return (Batch(rows.records) for rows in self._sorter.drain())

    def save(self) -> Iterator[Batch]:
        return (Batch(rows.entries()) for rows in self._sorter)


def _to_rows(entries: Records, context: Context, fields: int = 3) -> SortRows:
    rows = SortRows(SortRows.from_entries(entries).columns[:fields])
    return rows.vectorise() if context.options.native else rows

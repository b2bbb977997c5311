"""The element-wise verbs: what each makes of a batch, given its function's results."""

from __future__ import annotations

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import accumulate, compress
from typing import Any

from flowmr.batch import Batch, Records
from flowmr.config.options import Options
from flowmr.errors import StepError
from flowmr.kernels._native import Vector, rows_of_items, rows_where
from flowmr.operators.async_iterators import closed_after
from flowmr.operators.calls.function import Label
from flowmr.operators.calls.native_path import Use
from flowmr.operators.context import Context
from flowmr.operators.elementwise.function_step import FunctionStep
from flowmr.operators.keys.pairs import check_pairs, keys_of, values_of, zipped
from flowmr.operators.protocols import Step, Transform
from flowmr.operators.records import objects


class Map(FunctionStep):
    use = Use.RECORD
    can_skip = True

    def combine(self, batch: Batch, results: Records) -> Batch:
        return batch.derive(results)


class Filter(FunctionStep):
    use = Use.VERDICT
    can_skip = True

    def combine(self, batch: Batch, results: Records) -> Batch:
        if isinstance(results, Vector) and isinstance(batch.records, Vector):
            rows = rows_where(bytearray(len(results)), results, True)
            if len(rows) == len(batch):
                return batch
            return batch.derive(batch.records.take(rows), rows.__getitem__)
        return select(batch, objects(results))


class FlatMap(FunctionStep):
    use = Use.ITEMS
    can_skip = True

    def combine(self, batch: Batch, results: Records) -> Batch:
        if isinstance(results, Vector):
            return batch.derive(results.flatten(), _Parents(partial(rows_of_items, results)))
        records: list[Any] = []
        for group in results:
            records += group
        ends = list(accumulate(map(len, results)))
        return batch.derive(records, lambda row: bisect_right(ends, row))


class KeyBy(FunctionStep):
    def combine(self, batch: Batch, results: Records) -> Batch:
        return batch.derive(zipped(results, batch.records))


class MapValues(FunctionStep):
    use = Use.RECORD

    def open(self, context: Context) -> Transform:
        transform = super().open(context)
        return lambda batches: transform(_pairs(self.label, batches))

    def arguments(self, batch: Batch) -> Records:
        return values_of(batch.records)

    def combine(self, batch: Batch, results: Records) -> Batch:
        return batch.derive(zipped(keys_of(batch.records), results))


@dataclass(frozen=True)
class _Half(Step, ABC):
    """One side of each pair."""

    label: Label = field()

    @abstractmethod
    def side(self, pairs: Records) -> Records: ...

    def open(self, context: Context) -> Transform:
        return self._transform

    def explain(self, options: Options) -> str:
        return f"{self.label}  [{'native' if options.native else 'Python'}]"

    async def _transform(self, batches: AsyncIterator[Batch]) -> AsyncIterator[Batch]:
        async with closed_after(_pairs(self.label, batches)) as checked:
            async for batch in checked:
                yield batch.derive(self.side(batch.records))


class Keys(_Half):
    def side(self, pairs: Records) -> Records:
        return keys_of(pairs)


class Values(_Half):
    def side(self, pairs: Records) -> Records:
        return values_of(pairs)


def select(batch: Batch, verdicts: list[Any]) -> Batch:
    """The rows whose verdict is true."""
    parents = _Parents(lambda: list(compress(range(len(verdicts)), verdicts)))
    return batch.derive(list(compress(batch.objects(), verdicts)), parents)


class _Parents:
    """The row that each record came from, worked out only if an error asks."""

    def __init__(self, compute: Callable[[], list[int] | Vector]) -> None:
        self._compute = compute

    @cached_property
    def _rows(self) -> list[int] | Vector:
        return self._compute()

    def __call__(self, row: int) -> int:
        return int(self._rows[row])


async def _pairs(label: Label, batches: AsyncIterator[Batch]) -> AsyncIterator[Batch]:
    """The same rows, up to the first that is no pair."""
    async with closed_after(batches):
        async for batch in batches:
            if _are_pairs(label, batch):
                yield batch
                continue
            for row in range(len(batch)):
                single = batch.slice(row, row + 1)
                check_pairs(label, single)
                yield single


def _are_pairs(label: Label, batch: Batch) -> bool:
    try:
        check_pairs(label, batch)
    except StepError:
        return False
    return True

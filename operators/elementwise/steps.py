"""The element-wise verbs: what each makes of a batch, given its function's results."""

from __future__ import annotations

from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import field
from functools import cached_property, partial
from itertools import accumulate, compress
from typing import Any

from flowmr.batch import Batch, Records
from flowmr.config.options import Options
from flowmr.errors import StepError
from flowmr.kernels._native import Vector, rows_of_items, rows_where
from flowmr.operators.calls.describe import describe_function
from flowmr.operators.calls.function import Label
from flowmr.operators.calls.native_path import ResultUse
from flowmr.operators.context import Context
from flowmr.operators.elementwise.function_step import FunctionStep
from flowmr.operators.keys.pairs import check_pairs, keys_of, make_pairs, values_of
from flowmr.operators.protocols import Operator
from flowmr.operators.records import objects
from flowmr.operators.sync_core import Stateless, SyncStep
from flowmr.structs import struct


class Map(FunctionStep):
    result_use = ResultUse.RECORD
    can_skip = True

    def make_output(self, batch: Batch, results: Records) -> Batch:
        return batch.derive(results)


class Filter(FunctionStep):
    result_use = ResultUse.CONDITION
    can_skip = True

    def make_output(self, batch: Batch, results: Records) -> Batch:
        if isinstance(results, Vector) and isinstance(batch.records, Vector):
            rows = rows_where(bytearray(len(results)), results, True)
            if len(rows) == len(batch):
                return batch
            return batch.derive(batch.records.take(rows), rows.__getitem__)
        return select_rows(batch, objects(results))


class FlatMap(FunctionStep):
    result_use = ResultUse.ITEMS
    can_skip = True

    def make_output(self, batch: Batch, results: Records) -> Batch:
        if isinstance(results, Vector):
            return flatten_lists(batch, results)
        records: list[Any] = []
        for group in results:
            records += group
        ends = list(accumulate(map(len, results)))
        return batch.derive(records, lambda row: bisect_right(ends, row))


class KeyBy(FunctionStep):
    def make_output(self, batch: Batch, results: Records) -> Batch:
        return batch.derive(make_pairs(results, batch.records))


class MapValues(FunctionStep):
    result_use = ResultUse.RECORD

    def operators(self, context: Context) -> list[Operator[Batch]]:
        return [Stateless(partial(_pass_pairs, self.label)), *super().operators(context)]

    def arguments(self, batch: Batch) -> Records:
        return values_of(batch.records)

    def make_output(self, batch: Batch, results: Records) -> Batch:
        return batch.derive(make_pairs(keys_of(batch.records), results))


@struct(frozen=True)
class _PairField(SyncStep):
    """Keeps the key or the value of each pair."""

    label: Label = field()

    @abstractmethod
    def select_field(self, pairs: Records) -> Records: ...

    def operators(self, context: Context) -> list[Operator[Batch]]:
        return [Stateless(self._process)]

    def explain(self, options: Options) -> str:
        return f"{self.label}  [{describe_function(None, options)}]"

    def _process(self, batch: Batch) -> Iterator[Batch]:
        for pairs in _pass_pairs(self.label, batch):
            yield pairs.derive(self.select_field(pairs.records))


class Keys(_PairField):
    def select_field(self, pairs: Records) -> Records:
        return keys_of(pairs)


class Values(_PairField):
    def select_field(self, pairs: Records) -> Records:
        return values_of(pairs)


def flatten_lists(batch: Batch, lists: Vector) -> Batch:
    """The items of `lists`, which has a list for each row."""
    items = lists.flatten()
    if len(items) <= len(lists):
        # A stored batch keeps its origin, which must not keep all that a few items were cut from.
        return batch.derive(items, rows_of_items(lists).__getitem__)
    return batch.derive(items, _LazyParents(partial(rows_of_items, lists)))


def select_rows(batch: Batch, keep: list[Any]) -> Batch:
    """The rows for which `keep` is true."""
    parents = _LazyParents(lambda: list(compress(range(len(keep)), keep)))
    return batch.derive(list(compress(batch.objects(), keep)), parents)


class _LazyParents:
    """The row that each record came from, worked out only if an error asks."""

    def __init__(self, compute: Callable[[], list[int] | Vector]) -> None:
        self._compute = compute

    @cached_property
    def _rows(self) -> list[int] | Vector:
        return self._compute()

    def __call__(self, row: int) -> int:
        return int(self._rows[row])


def _pass_pairs(label: Label, batch: Batch) -> Iterator[Batch]:
    """The same rows, up to the first that is not a pair. That one raises a StepError."""
    if _are_pairs(label, batch):
        yield batch
        return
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

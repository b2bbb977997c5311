"""`distinct`: the record of least rank for each key, so that timing cannot change which is kept.

Records cross the shuffle as `(key, (rank, record))`, or as `(record, rank)` if they are the keys.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from flowmr.batch import POSITION_BITS, Batch, Records
from flowmr.config.options import Options
from flowmr.errors import StepError
from flowmr.kernels._native import FirstRows, Vector, count_from, is_typed, shape_bytes
from flowmr.operators.aggregate.hash_aggregate import TableCombiner, TableReducer
from flowmr.operators.calls.caller import Caller
from flowmr.operators.calls.describe import describe_function
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.context import Context
from flowmr.operators.keys.key_columns import check_keys, kernel_keys, new_key_table
from flowmr.operators.keys.pairs import keys_of, make_pairs, values_of
from flowmr.operators.keys.partitioner import ByKey
from flowmr.operators.memory.budget import estimate_bytes
from flowmr.operators.records import coalesce, compact, take, vectorise
from flowmr.structs import struct

# Ranks are 64-bit, which leaves room for this many splits. Only an endless flow has more.
_MAX_SPLITS = 1 << (63 - POSITION_BITS)


@struct(frozen=True)
class Distinct:
    label: Label
    function: Function | None

    def combiner(self, context: Context, side: int) -> TableCombiner:
        key = Caller(self.label, self.function, context) if self.function else None
        return TableCombiner(partial(_FirstRecords, self.label, key, context.options), context)

    def route(self, context: Context) -> ByKey:
        return ByKey(by_value=True)

    def reducer(self, context: Context) -> TableReducer:
        new_table = partial(_FirstPairs, self.label, keyed=self.function is not None)
        return TableReducer(new_table, context, by_value=True)

    def explain(self, options: Options) -> str:
        return f"{self.label}  [{describe_function(self.function, options)}]"


class _FirstPairs:
    """Takes ranked pairs, and keeps each one that is the first of its key so far."""

    def __init__(self, label: Label, *, keyed: bool) -> None:
        self._label = label
        self._keyed = keyed
        self._table = new_key_table()
        self._first_rows = FirstRows()
        # Every pair that was the first of its key when it came. `FirstRows` numbers them in order.
        self._kept: list[Records] = []
        self._native_bytes = self._python_bytes = 0

    def __len__(self) -> int:
        return len(self._table)

    def add(self, batch: Batch) -> None:
        self._offer(batch.records, batch)

    def to_partials(self, batch: Batch) -> Batch:
        return batch

    def pairs(self) -> Iterator[Batch]:
        return map(Batch, coalesce(self._current_firsts()))

    def results(self) -> Iterator[Batch]:
        for pairs in coalesce(self._current_firsts()):
            yield Batch(values_of(values_of(pairs)) if self._keyed else keys_of(pairs))

    def memory_use(self) -> tuple[int, int]:
        return self._table.nbytes + self._first_rows.nbytes + self._native_bytes, self._python_bytes

    def _offer(self, pairs: Records, source: Batch) -> None:
        if not pairs:
            return
        groups, _ = self._table.insert(
            kernel_keys(self._label, source, keys_of(pairs), by_value=True)
        )
        ranks = vectorise(keys_of(values_of(pairs)) if self._keyed else values_of(pairs))
        assert isinstance(ranks, Vector)
        if not (rows := self._first_rows.offer(groups, ranks)):
            return
        self._kept.append(firsts := compact(take(pairs, rows)))
        nbytes = estimate_bytes(firsts) + shape_bytes(firsts)
        if is_typed(firsts):
            self._native_bytes += nbytes
        else:
            self._python_bytes += nbytes

    def _current_firsts(self) -> Iterator[Records]:
        start = 0
        for pairs in self._kept:
            yield take(pairs, self._first_rows.still_first(start, start + len(pairs)))
            start += len(pairs)


class _FirstRecords(_FirstPairs):
    """Takes the verb's input, and ranks it."""

    def __init__(self, label: Label, key: Caller | None, options: Options) -> None:
        super().__init__(label, keyed=key is not None)
        self._key = key
        self._native = options.native

    def add(self, batch: Batch) -> None:
        self._offer(self._rank(batch), batch)

    def to_partials(self, batch: Batch) -> Batch:
        pairs = self._rank(batch)
        check_keys(self._label, batch, keys_of(pairs), by_value=True)
        return batch.derive(pairs)

    def _rank(self, batch: Batch) -> Records:
        if self._key and batch.rank >> POSITION_BITS >= _MAX_SPLITS:
            raise StepError(
                f"{self._label} cannot tell which record is first after {_MAX_SPLITS:,} splits.\n"
                "  Start again with a new checkpoint, or use map_with_state, which has no limit.",
                str(self._label),
            )
        # Records that are their own keys are equal, so past the limit any one of them will do.
        rank = min(batch.rank, (_MAX_SPLITS << POSITION_BITS) - len(batch))
        ranks = count_from(rank, len(batch))
        records = vectorise(batch.records) if self._native else batch.records
        if self._key is None:
            return make_pairs(records, ranks)
        return make_pairs(vectorise(self._key.call_on_all(batch)), make_pairs(ranks, records))

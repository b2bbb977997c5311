"""`join`, after a shuffle of both sides or with one side broadcast."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import field
from functools import cache

from flowmr.batch import Batch
from flowmr.config.options import Options
from flowmr.operators.calls.function import Label
from flowmr.operators.context import Context
from flowmr.operators.join.index import RIGHT, JoinIndex, select_pairs
from flowmr.operators.join.kinds import KINDS
from flowmr.operators.join.reducer import JoinReducer
from flowmr.operators.keys.key_columns import KernelKeys, check_keys, kernel_keys, new_key_table
from flowmr.operators.keys.pairs import check_pairs, keys_of, make_pairs, pair_columns, unzip
from flowmr.operators.keys.partitioner import ByKey
from flowmr.operators.memory.budget import MemoryReservation
from flowmr.operators.protocols import Combiner, Operator
from flowmr.operators.records import repeat_like, vectorise, vectorise_flat
from flowmr.operators.sync_core import Stateless, SyncStep
from flowmr.structs import struct

_Prober = Callable[[Batch], Iterable[Batch]]


def can_broadcast(how: str, small_side: int) -> bool:
    """Whether `small_side` may be broadcast.

    Not if the join outputs that side's unmatched rows (outer, anti) or its matched ones (semi).
    Each worker sees only part of the other side, so it cannot tell which rows those are.
    """
    return small_side not in KINDS[how].keeps


@struct(frozen=True)
class BroadcastJoin(SyncStep):
    """A join without a shuffle: every worker indexes the whole of the small side."""

    label: Label = field()
    how: str
    small: list[Batch] = field(repr=False)
    small_side: int

    def operators(self, context: Context) -> list[Operator[Batch]]:
        # The index is built when the first batch comes, so an idle worker builds none.
        @cache
        def prober() -> _Prober:
            probe = (
                self._build_index(context)
                if KINDS[self.how].matches
                else self._build_key_set(context)
            )
            self.small.clear()  # This worker's copy; the index now holds what it needs.
            return probe

        return [Stateless(lambda batch: prober()(batch))]

    def _build_index(self, context: Context) -> _Prober:
        small = (_vectorise_pairs(batch, context.options) for batch in self.small)
        index = JoinIndex(self.label, self.small_side, small, context)
        return lambda batch: KINDS[self.how].probe(index, batch, 1 - self.small_side)

    def _build_key_set(self, context: Context) -> _Prober:
        """A semi or an anti join asks only whether a key is there."""
        table, reservation = new_key_table(), MemoryReservation(context)

        def keys(batch: Batch) -> KernelKeys:
            return kernel_keys(self.label, batch, unzip(self.label, batch)[0])

        for batch in filter(None, self.small):
            table.insert(keys(batch))

        def probe(batch: Batch) -> list[Batch]:
            reservation.native = table.nbytes
            return [
                select_pairs(batch, table.find(keys(batch)), found=KINDS[self.how].keeps_matched)
            ]

        return probe

    def explain(self, options: Options) -> str:
        side = ("left", "right")[self.small_side]
        return f"{self.label}  [{self.how}; the {side} side is broadcast]"


@struct(frozen=True)
class Join:
    label: Label
    how: str

    def combiner(self, context: Context, side: int) -> _JoinCombiner:
        keys_only = side == RIGHT and not KINDS[self.how].matches
        return _JoinCombiner(self.label, side, keys_only, context.options)

    def route(self, context: Context) -> ByKey:
        return ByKey()

    def reducer(self, context: Context) -> JoinReducer:
        return JoinReducer(self.label, KINDS[self.how], context)

    def explain(self, options: Options) -> str:
        return f"{self.label}  [{self.how}; the smaller side is indexed]"


def _vectorise_pairs(batch: Batch, options: Options) -> Batch:
    records = vectorise(batch.records) if options.native else vectorise_flat(batch.records)
    return batch.derive(records) if pair_columns(records) else batch


@struct(frozen=True)
class _JoinCombiner(Combiner):
    """Checks the pairs, and drops the values that a semi or an anti join does not need."""

    label: Label
    side: int
    keys_only: bool
    options: Options

    def add(self, batch: Batch) -> Iterable[Batch]:
        check_pairs(self.label, batch)
        pairs = _vectorise_pairs(batch, self.options).records
        keys = keys_of(pairs)
        check_keys(self.label, batch, keys)
        if self.keys_only:
            pairs = make_pairs(keys, repeat_like(None, keys))
        return (Batch(pairs, batch.origin, batch.rank, self.side),)

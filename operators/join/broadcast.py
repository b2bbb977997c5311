"""A join without a shuffle: the whole of the small side is indexed, and every worker probes it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import field
from functools import cache
from typing import TypeVar

from flowmr import pickling
from flowmr.batch import Batch
from flowmr.config.options import Options
from flowmr.kernels._native import KeyTable, Vector
from flowmr.kernels.mapped import is_flat
from flowmr.operators.calls.function import Label
from flowmr.operators.context import Context
from flowmr.operators.join.exchange import vectorise_pairs
from flowmr.operators.join.index import JoinIndex, select_pairs
from flowmr.operators.join.kinds import KINDS
from flowmr.operators.keys.key_columns import KernelKeys, kernel_keys, new_key_table
from flowmr.operators.keys.pairs import unzip
from flowmr.operators.memory.budget import MemoryReservation
from flowmr.operators.protocols import Operator, Reducer
from flowmr.operators.records import shape_of
from flowmr.operators.storage.built_once import BuiltOnce
from flowmr.operators.storage.stored_block import AnyBlock
from flowmr.operators.sync_core import Stateless, SyncStep
from flowmr.structs import struct

T = TypeVar("T")

_Prober = Callable[[Batch], Iterable[Batch]]


def can_broadcast(how: str, small_side: int) -> bool:
    """Whether `small_side` may be broadcast.

    Not if the join outputs that side's unmatched rows (outer, anti) or its matched ones (semi).
    Each worker sees only part of the other side, so it cannot tell which rows those are.
    """
    return small_side not in KINDS[how].keeps


def list_flat_shapes(options: Options, reducer: Reducer) -> set[Hashable]:
    """The shapes of the pairs that a reducer holds, with None for any that cannot be mapped."""
    columns = (vectorise_pairs(batch, options).records for batch in reducer.save() if batch)
    return {shape_of(it) if isinstance(it, Vector) and is_flat(it) else None for it in columns}


class SharedSide:
    """A small side that the first worker to need it indexes in shared memory, for all to map."""

    def __init__(self, blocks: Sequence[AnyBlock]) -> None:
        # Even the list of blocks is left for that one worker to read.
        self._index, listing = BuiltOnce(), pickling.dumps(blocks)
        self._listing = self._index.file.append(listing), len(listing)

    def index(self, build: Callable[[Iterable[Batch]], T]) -> T:
        return self._index.get("index", lambda: build(self._read()))

    def close(self) -> None:
        self._index.close()

    def _read(self) -> Iterator[Batch]:
        return (block.decode() for block in pickling.loads(self._index.file.read(*self._listing)))


@struct(frozen=True)
class BroadcastJoin(SyncStep):
    label: Label = field()
    how: str
    # A list is this process's own, and is emptied once it has been indexed.
    small: SharedSide | list[Batch] = field(repr=False)
    small_side: int

    def operators(self, context: Context) -> list[Operator[Batch]]:
        # The index is built or mapped when the first batch comes, so an idle worker does neither.
        @cache
        def prober() -> _Prober:
            return (self._open_index if KINDS[self.how].matches else self._open_key_set)(context)

        return [Stateless(lambda batch: prober()(batch))]

    def _index(self, build: Callable[[Iterable[Batch]], T]) -> T:
        if isinstance(self.small, SharedSide):
            return self.small.index(build)
        index = build(self.small)
        self.small.clear()
        return index

    def _count_sharers(self, context: Context) -> int:
        return context.workers if isinstance(self.small, SharedSide) else 1

    def _open_index(self, context: Context) -> _Prober:
        def build(batches: Iterable[Batch]) -> JoinIndex:
            pairs = (vectorise_pairs(batch, context.options) for batch in batches)
            return JoinIndex(self.label, self.small_side, pairs, context)

        index = self._index(build)
        index.reserve(context, self._count_sharers(context))
        return lambda batch: KINDS[self.how].probe(index, batch, 1 - self.small_side)

    def _open_key_set(self, context: Context) -> _Prober:
        """A semi or an anti join asks only whether a key is there."""

        def keys(batch: Batch) -> KernelKeys:
            return kernel_keys(self.label, batch, unzip(self.label, batch)[0])

        def build(batches: Iterable[Batch]) -> KeyTable:
            table = new_key_table()
            for batch in filter(None, batches):
                table.insert(keys(batch))
            return table

        table, reservation = self._index(build), MemoryReservation(context)

        def probe(batch: Batch) -> list[Batch]:
            reservation.native = table.nbytes // self._count_sharers(context)
            groups = table.find(keys(batch))
            return [select_pairs(batch, groups, found=KINDS[self.how].keeps_matched)]

        return probe

    def explain(self, options: Options) -> str:
        side = ("left", "right")[self.small_side]
        return f"{self.label}  [{self.how}; the {side} side is broadcast]"

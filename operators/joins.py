"""`join`, after a shuffle of both sides or with one side broadcast."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field
from functools import cache

from flowmr.batch import Batch
from flowmr.operators.context import Context
from flowmr.operators.function import Label
from flowmr.operators.join_index import RIGHT, JoinIndex
from flowmr.operators.join_kinds import KINDS
from flowmr.operators.join_reducer import JoinReducer
from flowmr.operators.pairs import (
    check_keys,
    check_pairs,
    columns,
    keys_of,
    repeated,
    vectorised,
    zipped,
)
from flowmr.operators.protocols import Transform
from flowmr.operators.routing import ByKey
from flowmr.settings import Options


def can_broadcast(how: str, small_side: int) -> bool:
    """No one worker knows whether a pair of the small side has a match, so none may be chosen."""
    return small_side not in KINDS[how].chooses


@dataclass(frozen=True)
class BroadcastJoin:
    """A join without a shuffle: every worker indexes the whole of the small side."""

    label: Label
    how: str
    small: list[Batch] = field(repr=False)
    small_side: int

    def open(self, context: Context) -> Transform:
        kind = KINDS[self.how]

        @cache
        def index() -> JoinIndex:
            small = (_prepared(batch, context.options) for batch in self.small)
            return JoinIndex(self.label, self.small_side, small, context)

        async def join(batches: AsyncIterator[Batch]) -> AsyncIterator[Batch]:
            async for batch in batches:
                for result in kind.probe(index(), batch, 1 - self.small_side):
                    yield result

        return join

    def explain(self, options: Options) -> str:
        side = ("left", "right")[self.small_side]
        return f"{self.label}  [{self.how}; the {side} side is broadcast]"


@dataclass(frozen=True)
class Join:
    label: Label
    how: str

    def combiner(self, context: Context, side: int) -> _Checker:
        keys_only = side == RIGHT and not KINDS[self.how].matches
        return _Checker(self.label, side, keys_only, context.options)

    def route(self, context: Context) -> ByKey:
        return ByKey()

    def reducer(self, context: Context) -> JoinReducer:
        return JoinReducer(self.label, KINDS[self.how], context)

    def explain(self, options: Options) -> str:
        return f"{self.label}  [{self.how}; the smaller side is indexed]"


def _prepared(batch: Batch, options: Options) -> Batch:
    records = vectorised(batch.records) if options.native else batch.records
    return batch.derive(records) if columns(records) else batch


@dataclass(frozen=True)
class _Checker:
    label: Label
    side: int
    keys_only: bool
    options: Options

    def add(self, batch: Batch) -> Iterable[Batch]:
        check_pairs(self.label, batch)
        pairs = _prepared(batch, self.options).records
        keys = keys_of(pairs)
        check_keys(self.label, batch, keys)
        if self.keys_only:
            pairs = zipped(keys, repeated(None, keys))
        return (Batch(pairs, batch.origin, batch.rank, self.side),)

    def flush(self) -> Iterable[Batch]:
        return ()

"""`join`, after a shuffle of both sides."""

from __future__ import annotations

from collections.abc import Iterable

from flowmr.batch import Batch
from flowmr.config.options import Options
from flowmr.operators.calls.function import Label
from flowmr.operators.context import Context
from flowmr.operators.join.index import RIGHT
from flowmr.operators.join.kinds import KINDS
from flowmr.operators.join.reducer import JoinReducer
from flowmr.operators.keys.key_columns import check_keys
from flowmr.operators.keys.pairs import check_pairs, keys_of, make_pairs, pair_columns
from flowmr.operators.keys.partitioner import ByKey
from flowmr.operators.protocols import Combiner
from flowmr.operators.records import repeat_like, vectorise, vectorise_flat
from flowmr.structs import struct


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


def vectorise_pairs(batch: Batch, options: Options) -> Batch:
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
        pairs = vectorise_pairs(batch, self.options).records
        keys = keys_of(pairs)
        check_keys(self.label, batch, keys)
        if self.keys_only:
            pairs = make_pairs(keys, repeat_like(None, keys))
        return (Batch(pairs, batch.origin, batch.rank, self.side),)

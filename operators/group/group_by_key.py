"""The verbs that give each key's values as a list: `group_by_key` and `cogroup`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from flowmr.batch import Batch, Records
from flowmr.config.options import Options
from flowmr.kernels._native import (
    Vector,
    count_from,
    cut_lists,
    order_by_group,
    rows_by_partition,
    rows_of_items,
)
from flowmr.operators.calls.function import Label
from flowmr.operators.context import Context
from flowmr.operators.group.grouper import Grouper
from flowmr.operators.group.groups import Groups, LongGroup
from flowmr.operators.keys.key_columns import check_keys
from flowmr.operators.keys.pairs import check_pairs, keys_of, make_pairs, values_of
from flowmr.operators.keys.partitioner import ByKey
from flowmr.operators.memory.budget import estimate_bytes
from flowmr.operators.protocols import Combiner, Route
from flowmr.operators.records import cut, repeat_like, split_large, take, vectorise, vectorise_flat
from flowmr.structs import struct

_ADVICE = "Use map_groups(fn), which gives fn the values one at a time; or raise memory=."


@struct(frozen=True)
class Grouping:
    """An exchange that sends every pair, as it is, to the reducer of its key."""

    label: Label

    def combiner(self, context: Context, side: int) -> Combiner:
        return _GroupingCombiner(self.label, side, context.options.native)

    def route(self, context: Context) -> Route:
        return ByKey()

    def explain(self, options: Options) -> str:
        return f"{self.label}  [grouped by sorting]"


@struct(frozen=True)
class _GroupingCombiner(Combiner):
    """Only checks the pairs and their keys."""

    label: Label
    side: int
    native: bool

    def add(self, batch: Batch) -> Iterable[Batch]:
        check_pairs(self.label, batch)
        pairs = vectorise(batch.records) if self.native else vectorise_flat(batch.records)
        check_keys(self.label, batch, keys_of(pairs))
        return [Batch(pairs, batch.origin, batch.rank, self.side)]


class GroupByKey(Grouping):
    def reducer(self, context: Context) -> _GroupReducer:
        return _GroupReducer(self.label, context)


class Cogroup(Grouping):
    def reducer(self, context: Context) -> _CogroupReducer:
        return _CogroupReducer(self.label, context)


class _GroupReducer:
    def __init__(self, label: Label, context: Context) -> None:
        self._label = label
        self._limit = context.options.memory
        self._grouper = Grouper(label, context)

    def add(self, batch: Batch) -> None:
        self._grouper.add(batch.records)

    def drain(self) -> Iterator[Batch]:
        for each in self._grouper.drain():
            groups = each if isinstance(each, Groups) else self._read_whole(each)
            yield from map(Batch, split_large(make_pairs(groups.keys, self._make_lists(groups))))

    def save(self) -> Iterator[Batch]:
        return map(Batch, self._grouper.pairs())

    def _make_lists(self, groups: Groups) -> Records:
        return groups.lists()

    def _measure(self, values: Records) -> int:
        return estimate_bytes(values)

    def _read_whole(self, group: LongGroup) -> Groups:
        parts, is_whole = group.read_up_to(self._limit, self._measure)
        if not is_whole:
            error = MemoryError(
                f"the values of key {group.key[0]!r:.200} take more than the memory limit"
                f" of {self._limit:,} bytes"
            )
            raise self._label.failure(error, advice=_ADVICE)
        return group.join(parts)


class _CogroupReducer(_GroupReducer):
    """Groups `(key, (side, (left, right)))`, then splits each group by side.

    The other side's value is None, which fits any column, so each side's columns keep their types.
    """

    def add(self, batch: Batch) -> None:
        values = values_of(batch.records)
        nones = repeat_like(None, values)
        both = make_pairs(nones, values) if batch.side else make_pairs(values, nones)
        tagged = make_pairs(repeat_like(batch.side, values), both)
        self._grouper.add(make_pairs(keys_of(batch.records), tagged))

    def save(self) -> Iterator[Batch]:
        for pairs in self._grouper.pairs():
            for side, (rows, values) in enumerate(_split_by_side(values_of(pairs))):
                if rows:
                    yield Batch(make_pairs(take(keys_of(pairs), rows), values), side=side)

    def _make_lists(self, groups: Groups) -> Records:
        keys, bounds = groups.keys, groups.bounds
        numbers = rows_of_items(cut_lists(count_from(0, len(groups.values)), bounds))
        tagged = cut(groups.values, bounds[0], bounds[len(keys)])
        left, right = (
            Groups(keys, values, order_by_group(numbers.take(rows), 0, len(keys))[1]).lists()
            for rows, values in _split_by_side(tagged)
        )
        return make_pairs(left, right)

    def _measure(self, values: Records) -> int:
        return sum(estimate_bytes(each) for _, each in _split_by_side(values))


def _split_by_side(tagged: Records) -> Iterator[tuple[Vector, Records]]:
    """For each side, the numbers of its rows, and their values."""
    sides, both = vectorise(keys_of(tagged)), values_of(tagged)
    assert isinstance(sides, Vector)
    columns = keys_of(both), values_of(both)
    for rows, values in zip(rows_by_partition(sides, 2), columns, strict=True):
        yield rows, take(values, rows)

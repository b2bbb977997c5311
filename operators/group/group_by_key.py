"""The verbs that give each key's values as a list: `group_by_key` and `cogroup`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from flowmr.batch import Batch
from flowmr.config.options import Options
from flowmr.operators.calls.function import Label
from flowmr.operators.context import Context
from flowmr.operators.group.sort_grouper import Grouper
from flowmr.operators.keys.key_columns import check_keys
from flowmr.operators.keys.pairs import check_pairs, keys_of, make_pairs, values_of
from flowmr.operators.keys.partitioner import ByKey
from flowmr.operators.memory.budget import estimate_bytes
from flowmr.operators.protocols import Combiner, Route
from flowmr.operators.records import objects, repeat_like, vectorise

# A list of values for each input.
_ValuesBySide = Sequence[list[Any]]

_ADVICE = "Use map_groups(fn), which gives fn the values one at a time; or raise memory=."


@dataclass(frozen=True)
class Grouping:
    """An exchange that sends every pair, as it is, to the reducer of its key."""

    label: Label

    def combiner(self, context: Context, side: int) -> Combiner:
        return _GroupingCombiner(self.label, side, context.options.native)

    def route(self, context: Context) -> Route:
        return ByKey()

    def explain(self, options: Options) -> str:
        return f"{self.label}  [grouped by sorting]"


@dataclass(frozen=True)
class _GroupingCombiner(Combiner):
    """Only checks the pairs and their keys."""

    label: Label
    side: int
    native: bool

    def add(self, batch: Batch) -> Iterable[Batch]:
        check_pairs(self.label, batch)
        pairs = vectorise(batch.records) if self.native else batch.records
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
        for keys, lists, more in self._grouper.drain():
            self._extend_group(keys[-1], [lists[-1]], ([values] for values in more))
            yield Batch(list(zip(keys, lists, strict=True)))

    def save(self) -> Iterator[Batch]:
        return map(Batch, self._grouper.pairs())

    def _extend_group(self, key: Any, group: _ValuesBySide, more: Iterable[_ValuesBySide]) -> None:
        """Extend a group's lists with the rest of its values, unless they would not fit."""
        nbytes = 0
        for sides in more:
            for group_values, values in zip(group, sides, strict=True):
                group_values.extend(values)
                nbytes += estimate_bytes(values)
            if nbytes > self._limit:
                error = MemoryError(
                    f"the values of key {key!r:.200} take more than the memory limit"
                    f" of {self._limit:,} bytes"
                )
                raise self._label.failure(error, advice=_ADVICE)


class _CogroupReducer(_GroupReducer):
    """Groups `(key, (side, value))`, then splits each group by side."""

    def add(self, batch: Batch) -> None:
        keys, values = keys_of(batch.records), values_of(batch.records)
        self._grouper.add(make_pairs(keys, make_pairs(repeat_like(batch.side, values), values)))

    def drain(self) -> Iterator[Batch]:
        for keys, lists, more in self._grouper.drain():
            groups = list(map(_split_by_side, lists))
            self._extend_group(keys[-1], groups[-1], map(_split_by_side, more))
            yield Batch(list(zip(keys, groups, strict=True)))

    def save(self) -> Iterator[Batch]:
        for pairs in self._grouper.pairs():
            tagged = [(side, (key, value)) for key, (side, value) in objects(pairs)]
            for side, records in enumerate(_split_by_side(tagged)):
                yield Batch(records, side=side)


def _split_by_side(tagged: Iterable[tuple[int, Any]]) -> tuple[list[Any], list[Any]]:
    sides: tuple[list[Any], list[Any]] = [], []
    for side, value in tagged:
        sides[side].append(value)
    return sides

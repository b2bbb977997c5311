"""Folds in the kernels: a table numbers the keys, and an accumulator keeps their values.

A batch is taken whole or not at all, so what Python must fold instead is never counted twice.
"""

from __future__ import annotations

from collections.abc import Iterator

from flowmr.batch import Records
from flowmr.kernels._native import Vector
from flowmr.operators.aggregate.accumulators import make_accumulator
from flowmr.operators.aggregate.fold_plans import FoldPlan
from flowmr.operators.keys.key_columns import new_key_table
from flowmr.operators.keys.pairs import make_pairs
from flowmr.operators.records import coalesce


class NativeFold:
    def __init__(self, plan: FoldPlan) -> None:
        self._table = new_key_table()
        self._accumulator = make_accumulator(plan)
        # Each key as it first came, in the order of the groups.
        self._keys: list[Vector] = []
        self._key_bytes = 0

    def __len__(self) -> int:
        return len(self._table)

    @property
    def nbytes(self) -> int:
        return self._table.nbytes + self._accumulator.nbytes + self._key_bytes

    def accepts(self, values: Vector) -> bool:
        return self._accumulator.accepts(values)

    def add(self, keys: Vector, values: Vector) -> bool:
        """Fold all of these rows, or else none."""
        if not self.accepts(values):
            return False
        groups, fresh = self._table.insert(keys)
        self._accumulator.add(groups, values)
        if fresh:
            self._keys.append(keys.take(fresh).compact())
            self._key_bytes += self._keys[-1].nbytes
        return True

    def pairs(self) -> Iterator[Records]:
        start = 0
        for keys in coalesce(self._keys):
            yield make_pairs(keys, self._accumulator.values(start, start + len(keys)))
            start += len(keys)

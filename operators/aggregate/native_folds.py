"""Folds in the kernels: a table numbers the keys, and an accumulator keeps their values.

A batch is taken whole or not at all, so what Python must fold instead is never counted twice.
"""

from __future__ import annotations

from collections.abc import Iterator

from flowmr.batch import Records
from flowmr.kernels._native import Vector
from flowmr.operators.aggregate.accumulators import make_accumulator
from flowmr.operators.aggregate.fold_plans import FoldPlan
from flowmr.operators.keys.group_keys import GroupKeys
from flowmr.operators.keys.pairs import make_pairs


class NativeFold:
    def __init__(self, plan: FoldPlan) -> None:
        self._keys = GroupKeys()
        self._accumulator = make_accumulator(plan)

    def __len__(self) -> int:
        return len(self._keys)

    @property
    def nbytes(self) -> int:
        return self._keys.nbytes + self._accumulator.nbytes

    def accepts(self, values: Vector) -> bool:
        return self._accumulator.accepts(values)

    def add(self, keys: Vector, values: Vector) -> bool:
        """Fold all of these rows, or else none."""
        if not self.accepts(values):
            return False
        self._accumulator.add(self._keys.insert(keys), values)
        return True

    def pairs(self) -> Iterator[Records]:
        for start, keys in self._keys.batches(self._accumulator.nbytes):
            yield make_pairs(keys, self._accumulator.values(start, start + len(keys)))

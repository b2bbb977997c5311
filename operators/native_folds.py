"""Folds in the kernels: a table numbers the keys, and each item of the value has an accumulator.

A batch is taken whole or not at all, so what Python must fold instead is never counted twice.
"""

from __future__ import annotations

from collections.abc import Iterator

from flowmr.batch import Records
from flowmr.kernels._native import Accumulator, Vector
from flowmr.operators.fold_plans import Items, Plan
from flowmr.operators.pairs import objects, zipped
from flowmr.operators.tables import new_key_table, rebatched


class Accumulators:
    """The accumulators for the items of a tuple, with the methods of a single one."""

    def __init__(self, plan: Items) -> None:
        self._named = plan.named
        self._items = [accumulator_for(item) for item in plan.plans]

    @property
    def nbytes(self) -> int:
        return sum(item.nbytes for item in self._items)

    def accepts(self, values: Vector) -> bool:
        # A key with one value keeps it as it is, so values must already look like results.
        return (
            values.kind == "tuple"
            and values.record_class is self._named
            and len(values.children) == len(self._items)
            and not values.has_nulls
            and all(item.accepts(field) for item, field in self._with_fields(values))
        )

    def add(self, groups: Vector, values: Vector) -> None:
        for item, field in self._with_fields(values):
            item.add(groups, field)

    def values(self, start: int, stop: int) -> Records:
        fields = [item.values(start, stop) for item in self._items]
        vectors = [field for field in fields if isinstance(field, Vector)]
        if len(vectors) == len(fields):
            return Vector.tuple_of(vectors, self._named)
        rows = zip(*map(objects, fields), strict=True)
        return [tuple.__new__(self._named or tuple, row) for row in rows]

    def _with_fields(self, values: Vector) -> Iterator[tuple[Accumulator | Accumulators, Vector]]:
        return zip(self._items, values.children, strict=True)


def accumulator_for(plan: Plan) -> Accumulator | Accumulators:
    return Accumulators(plan) if isinstance(plan, Items) else Accumulator(plan)


class NativeFold:
    def __init__(self, plan: Plan) -> None:
        self._table = new_key_table()
        self._accumulator = accumulator_for(plan)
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
        for keys in rebatched(self._keys):
            yield zipped(keys, self._accumulator.values(start, start + len(keys)))
            start += len(keys)

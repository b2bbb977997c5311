"""The running values of numbered groups, for each kind of plan. Tuples are kept field by field.

A key with one value keeps it as it is, so only values that already look like results are accepted.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from flowmr.batch import Records
from flowmr.kernels._native import Accumulator, Vector, keep_extremes
from flowmr.operators.aggregate.fold_plans import Choice, Items, Plan
from flowmr.operators.records import objects


class Accumulating(Protocol):
    @property
    def nbytes(self) -> int: ...

    def accepts(self, values: Vector, /) -> bool: ...

    def add(self, groups: Vector, values: Vector, /) -> None:
        """Fold in accepted values. New groups must come in the order of their numbers."""

    def values(self, start: int, stop: int, /) -> Records: ...


def accumulator_for(plan: Plan) -> Accumulating:
    if isinstance(plan, Items):
        return _EachItem(plan)
    return _Chosen(plan) if isinstance(plan, Choice) else Accumulator(sums=True)


class _EachItem:
    def __init__(self, plan: Items) -> None:
        self._named = plan.named
        self._items = [accumulator_for(item) for item in plan.plans]

    @property
    def nbytes(self) -> int:
        return sum(item.nbytes for item in self._items)

    def accepts(self, values: Vector) -> bool:
        return _accept_fields(self._items, self._named, values)

    def add(self, groups: Vector, values: Vector) -> None:
        for item, field in zip(self._items, values.children, strict=True):
            item.add(groups, field)

    def values(self, start: int, stop: int) -> Records:
        return _tuples([item.values(start, stop) for item in self._items], self._named)


class _Chosen:
    """Keeps scalars, or flat tuples. The first values that it is given settle their shape."""

    def __init__(self, plan: Choice) -> None:
        self._plan = plan
        self._kept: list[Accumulator] = []
        self._of_tuples = False
        self._named: type | None = None

    @property
    def nbytes(self) -> int:
        return sum(field.nbytes for field in self._kept)

    def accepts(self, values: Vector) -> bool:
        if not self._kept:
            fields = values.children if values.kind == "tuple" else (values,)
            usable = all(map(Accumulator(sums=False).accepts, fields)) and not values.has_nulls
            return usable and bool(self._compared(values))
        if self._of_tuples:
            return _accept_fields(self._kept, self._named, values)
        return self._kept[0].accepts(values)

    def add(self, groups: Vector, values: Vector) -> None:
        fields = values.children or (values,)
        if not self._kept:
            self._kept = [Accumulator(sums=False) for _ in fields]
            self._of_tuples, self._named = values.kind == "tuple", values.record_class
        compared = self._compared(values)
        order = sorted(range(len(fields)), key=lambda place: place not in compared)
        keep_extremes(
            tuple(self._kept[place] for place in order),
            groups,
            tuple(fields[place] for place in order),
            len(compared),
            self._plan.greatest,
            self._plan.takes_ties,
        )

    def values(self, start: int, stop: int) -> Records:
        fields = [field.values(start, stop) for field in self._kept]
        return _tuples(fields, self._named) if self._of_tuples else fields[0]

    def _compared(self, values: Vector) -> Sequence[int]:
        """The places of the fields that decide; none if the values lack the item that is named."""
        by, places = self._plan.by, range(len(values.children))
        if by is None:
            return places if values.kind == "tuple" else (0,)
        if isinstance(by, int):
            return places[by:][:1] if by >= -len(places) else ()
        names = getattr(values.record_class, "_fields", ())
        return [place for place, name in enumerate(names) if name == by]


def _accept_fields(items: Sequence[Accumulating], named: type | None, values: Vector) -> bool:
    return (
        values.kind == "tuple"
        and values.record_class is named
        and len(values.children) == len(items)
        and not values.has_nulls
        and all(item.accepts(field) for item, field in zip(items, values.children, strict=True))
    )


def _tuples(fields: Sequence[Records], named: type | None) -> Records:
    vectors = [field for field in fields if isinstance(field, Vector)]
    if len(vectors) == len(fields):
        return Vector.tuple_of(vectors, named)
    return [tuple.__new__(named or tuple, row) for row in zip(*map(objects, fields), strict=True)]

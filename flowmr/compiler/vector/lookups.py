"""Looks values up in a dict, set, list or tuple that the function captured.

The container is copied into vectors and a hash table when it is first needed. If it has a key that
no vector can hold, that key might equal anything, so every row falls back. If it has such a value,
only the rows that look that value up fall back.
"""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Collection
from functools import cached_property
from typing import Any, NamedTuple

from flowmr.compiler.ir.tree import CapturedTable
from flowmr.compiler.kept_tables import StandIn, kind_of, share
from flowmr.compiler.vector.scope import Scope
from flowmr.kernels._native import KeyTable, Vector, can_encode, merge_order
from flowmr.kernels.mapped import MappedVector


class _Values(NamedTuple):
    column: MappedVector
    # If the values differ in type, this marks those that `column` has None for.
    left_out: MappedVector | None


class TableLookup:
    def __init__(self, table: CapturedTable) -> None:
        self._container = table.value
        self._kind = kind_of(table.value)
        # Each `share` of a stand-in loads its container, so a dict's two parts are built together.
        self._builds_both = isinstance(table.value, StandIn) and self._kind is dict

    def apply(
        self, operation: str, scope: Scope, keys: Vector, default: Vector | None = None
    ) -> Vector:
        if operation == "getitem" and self._kind in (list, tuple):
            return self._items_at(scope, keys)
        if operation != "contains" and self._kind is not dict:
            return scope.fall_back()
        if self._index is None or not can_encode(keys):
            return scope.fall_back()
        indexes = self._index.find(keys)
        found = scope.run("ge", indexes, scope.constant(0))
        if operation == "contains":
            return found

        def when_missing(branch: Scope) -> Vector:
            if operation == "getitem":
                return branch.fall_back()
            return branch.constant(None) if default is None else branch.narrow(default, scope)

        return scope.branch(
            found,
            lambda branch: self._values_at(branch, branch.narrow(indexes, scope)),
            when_missing,
        )

    def _items_at(self, scope: Scope, subscripts: Vector) -> Vector:
        if self._values is None or subscripts.kind not in ("int", "bool"):
            return scope.fall_back()
        length = len(self._values.column)

        def add(branch: Scope, offset: int) -> Vector:
            return branch.run("add", branch.narrow(subscripts, scope), branch.constant(offset))

        scope.fall_back_where(scope.truth(scope.run("ge", subscripts, scope.constant(length))))
        scope.fall_back_where(scope.truth(scope.run("lt", subscripts, scope.constant(-length))))
        is_negative = scope.run("lt", subscripts, scope.constant(0))
        indexes = scope.branch(is_negative, lambda it: add(it, length), lambda it: add(it, 0))
        return self._values_at(scope, indexes)

    def _values_at(self, scope: Scope, indexes: Vector) -> Vector:
        if self._values is None:
            return scope.fall_back()
        column, left_out = self._values
        if left_out is not None:
            scope.fall_back_where(scope.truth(_take_live(scope, left_out, indexes)))
        return _take_live(scope, column, indexes)

    @cached_property
    def _index(self) -> KeyTable | None:
        if self._builds_both:
            return share(self._container, _build_both)[0]
        return share(self._container, _build_index)

    @cached_property
    def _values(self) -> _Values | None:
        if self._builds_both:
            return share(self._container, _build_both)[1]
        return share(self._container, _build_values)


def _take_live(scope: Scope, column: MappedVector, indexes: Vector) -> Vector:
    """Only the live rows' indexes are in range."""
    rows = None if scope.all_live else scope.live_rows()
    if rows is None:
        return column.take(indexes)
    if not rows:
        return scope.constant(None)
    return column.take(indexes.take(rows)).take(merge_order(scope.length, rows))


def _group_by_type(keys: Collection[Any]) -> list[list[Any]]:
    if len(set(map(type, keys))) == 1:
        return [list(keys)]
    groups = defaultdict(list)
    for key in keys:
        groups[type(key)].append(key)
    return list(groups.values())


def _build_both(container: Collection[Any]) -> tuple[KeyTable | None, _Values | None]:
    index = _build_index(container)
    return index, None if index is None else _build_values(container)


def _build_index(container: Collection[Any]) -> KeyTable | None:
    """Numbers the keys in the order of `_group_by_type`."""
    index = KeyTable(os.urandom(16))
    for keys in _group_by_type(container):
        vector = Vector.from_list(keys)
        if vector is None or not can_encode(vector) or _may_hold_nan(vector):
            return None
        index.insert(vector)
    return index


def _build_values(container: Collection[Any]) -> _Values | None:
    """A sequence's items, or a dict's values in the order of its index."""
    if not isinstance(container, dict):
        values = list(container)
    elif len(groups := _group_by_type(container)) == 1:
        values = list(container.values())
    else:
        values = [container[key] for keys in groups for key in keys]
    whole = _make_column(values)
    if whole is not None and whole.kind != "mixed":
        return _Values(MappedVector(whole), None)
    usual = Counter(map(type, values)).most_common(1)[0][0]
    column = _make_column([value if type(value) is usual else None for value in values])
    left_out = _make_column([type(value) is not usual for value in values])
    if column is None or left_out is None:
        return None
    return _Values(MappedVector(column), MappedVector(left_out))


def _make_column(values: list[Any]) -> Vector | None:
    whole = Vector.constant(values, 1)
    return None if whole is None else whole.children[0]


def _may_hold_nan(vector: Vector) -> bool:
    """A NaN is found by its identity, which a vector does not keep."""
    if vector.kind == "float":
        return any(value != value for value in vector.to_list())
    return vector.kind == "mixed" or any(map(_may_hold_nan, vector.children))

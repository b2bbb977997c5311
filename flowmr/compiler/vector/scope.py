"""The rows that an expression is evaluated for, their variables, and what becomes of each row.

A branch or a comprehension has a frame of its own, whose rows each stand for a row of the outer
frame. It copies an outer variable only when that is first read.
"""

from __future__ import annotations

from collections.abc import Callable

from flowmr.kernels._native import Vector, merge_order, propagate_status, rows_where, run_kernel

# A row's fate, as kernel.h has it. A skipped row is an item that a comprehension leaves out.
LIVE, TRIPPED, SKIPPED = 0, 1, 2
_ENDS = (TRIPPED, SKIPPED, TRIPPED | SKIPPED)

Evaluator = Callable[["Frame"], Vector]


class Frame:
    """A frame's vectors have a value for each row, which means nothing unless the row lives."""

    def __init__(self, length: int) -> None:
        self.length = length
        self.fates = bytearray(length)
        self.slots: dict[int, Vector | None] = {}

    def read(self, slot: int) -> Vector:
        vector = self.slots.get(slot)
        if vector is None:
            vector = self.slots[slot] = self._inherit(slot)
        return vector

    def _inherit(self, slot: int) -> Vector:
        raise KeyError(slot)

    def run(self, operation: str, *operands: Vector) -> Vector:
        return run_kernel(operation, self.fates, *operands)

    def constant(self, value: object) -> Vector:
        vector = Vector.constant(value, self.length)
        return self.trip() if vector is None else vector

    def trip(self) -> Vector:
        """Give up on every row."""
        self.fates[:] = bytes([TRIPPED]) * self.length
        return self.constant(None)

    def skip(self) -> Vector:
        self.fates[:] = self.fates.replace(bytes([LIVE]), bytes([SKIPPED]))
        return self.constant(None)

    def trip_where(self, condition: Vector) -> None:
        rows = rows_where(self.fates, condition, True)
        propagate_status(self.fates, bytearray([TRIPPED]) * len(rows), rows, TRIPPED)

    def trip_nulls(self, vector: Vector) -> None:
        if vector.has_nulls:
            self.trip_where(self.run("is_none", vector))

    def truth(self, vector: Vector) -> Vector:
        settled = vector.kind == "bool" and not vector.has_nulls
        return vector if settled else self.run("bool", vector)

    @property
    def all_live(self) -> bool:
        return self.fates == bytes(self.length)

    def live_rows(self) -> Vector:
        return rows_where(self.fates, self.constant(True), True)

    def live_values(self, vector: Vector) -> Vector:
        return vector if self.all_live else vector.take(self.live_rows())

    def tripped_rows(self) -> list[int]:
        rows, row = [], -1
        while (row := self.fates.find(TRIPPED, row + 1)) >= 0:
            rows.append(row)
        return rows

    def branch(self, condition: Vector, then: Evaluator, otherwise: Evaluator) -> Vector:
        """Evaluate each branch for the live rows that take it, and merge their values."""
        condition = self.truth(condition)
        true_rows = rows_where(self.fates, condition, True)
        false_rows = rows_where(self.fates, condition, False)
        if not false_rows:
            return then(self)
        if not true_rows:
            return otherwise(self)
        sides = (
            InnerFrame(self, len(true_rows), lambda: true_rows),
            InnerFrame(self, len(false_rows), lambda: false_rows),
        )
        return self._merge({sides[0]: then(sides[0]), sides[1]: otherwise(sides[1])})

    def _merge(self, values: dict[InnerFrame, Vector]) -> Vector:
        living = [side for side in values if LIVE in side.fates]
        merged = Vector.concat([values[side] for side in living]) if living else None
        if living and merged is None:
            # One vector cannot hold both shapes, such as floats and the int 0: the rarer gives way.
            living.sort(key=lambda side: side.fates.count(LIVE), reverse=True)
            living.pop().trip()
            merged = values[living[0]]
        for side in values:
            side.report(TRIPPED | SKIPPED)
        if merged is None:
            return self.constant(None)
        return merged.take(merge_order(self.length, *[side.rows for side in living]))

    def choose(self, condition: Vector, then: Vector, otherwise: Vector) -> Vector:
        """Each row's value from one of two vectors."""
        return self.branch(
            condition,
            lambda rows: rows.narrow(then, self),
            lambda rows: rows.narrow(otherwise, self),
        )

    def narrow(self, vector: Vector, owner: Frame) -> Vector:
        """This frame's rows of a vector of `owner`, which is this frame or the one around it."""
        return vector


class InnerFrame(Frame):
    def __init__(self, outer: Frame, length: int, find_rows: Callable[[], Vector]) -> None:
        super().__init__(length)
        self._outer = outer
        self._find_rows = find_rows
        self._rows: Vector | None = None

    @property
    def rows(self) -> Vector:
        """The outer row that each row stands for."""
        if self._rows is None:
            self._rows = self._find_rows()
        return self._rows

    def _inherit(self, slot: int) -> Vector:
        return self._outer.read(slot).take(self.rows)

    def narrow(self, vector: Vector, owner: Frame) -> Vector:
        return vector if owner is self else vector.take(self.rows)

    def report(self, fates: int) -> None:
        """Let the outer rows share these fates of the rows that stand for them."""
        if any(fate in self.fates for fate in _ENDS if fate & fates):
            propagate_status(self._outer.fates, self.fates, self.rows, fates)

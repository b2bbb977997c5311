"""The rows that an expression is evaluated for, their variables, and what becomes of each row.

A branch or a comprehension has a frame of its own, whose rows each stand for a row of the outer
frame. It copies an outer variable only when that is first read.
"""

from __future__ import annotations

from collections.abc import Callable

from flowmr.compiler.tree import Argument, Variable
from flowmr.kernels._native import Vector, merging_order, pass_fates, rows_where, run_kernel

# A row's fate, as kernel.h has it. A skipped row is an item that a comprehension leaves out.
LIVE, TRIPPED, SKIPPED = 0, 1, 2

Branch = Callable[["Frame"], Vector]


class Frame:
    """A frame's vectors have a value for each row, which means nothing unless the row lives."""

    def __init__(self, length: int) -> None:
        self.length = length
        self.fates = bytearray(length)
        self.variables: dict[Argument | Variable, Vector] = {}

    def read(self, name: Argument | Variable) -> Vector:
        return self.variables[name]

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
        pass_fates(self.fates, bytearray([TRIPPED]) * len(rows), rows, TRIPPED)

    def trip_nulls(self, vector: Vector) -> None:
        if vector.has_nulls:
            self.trip_where(self.run("is_none", vector))

    def truth(self, vector: Vector) -> Vector:
        return (
            vector if vector.kind == "bool" and not vector.has_nulls else self.run("bool", vector)
        )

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

    def branch(self, condition: Vector, then: Branch, otherwise: Branch) -> Vector:
        """Evaluate each branch for the live rows that take it, and merge their values."""
        true_rows = rows_where(self.fates, condition, True)
        false_rows = rows_where(self.fates, condition, False)
        if not false_rows:
            return then(self)
        if not true_rows:
            return otherwise(self)
        frames = (
            InnerFrame(self, len(true_rows), lambda: true_rows),
            InnerFrame(self, len(false_rows), lambda: false_rows),
        )
        values = [then(frames[0]), otherwise(frames[1])]
        while (merged := Vector.concat(values)) is None:
            # One vector cannot hold both shapes, such as floats and the int 0: the rarer gives way.
            rarer = min((1, 0), key=lambda side: frames[side].fates.count(LIVE))
            values[rarer] = frames[rarer].trip()
        for frame in frames:
            frame.report(TRIPPED | SKIPPED)
        return merged.take(merging_order(self.length, true_rows, false_rows))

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

    def read(self, name: Argument | Variable) -> Vector:
        if name not in self.variables:
            self.variables[name] = self._outer.read(name).take(self.rows)
        return self.variables[name]

    def narrow(self, vector: Vector, owner: Frame) -> Vector:
        return vector if owner is self else vector.take(self.rows)

    def report(self, fates: int) -> None:
        """Let the outer rows share these fates of the rows that stand for them."""
        if any(
            fate & fates and fate in self.fates for fate in (TRIPPED, SKIPPED, TRIPPED | SKIPPED)
        ):
            pass_fates(self._outer.fates, self.fates, self.rows, fates)

"""The native way through a step: when to take it, and how Python's rows get their places back."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, TypeVar

from flowmr.batch import Records
from flowmr.compiler.compile import compile_function
from flowmr.compiler.ir.tree import CompiledFunction, Expression, NotCompilable, children
from flowmr.compiler.vector.function import VectorFunction, VectorResult
from flowmr.kernels._native import Vector

# After repeated disappointments, the native way is tried on one batch in about this many.
_LONGEST_REST = 64

# Types whose truth can be taken without running anyone's code.
_PLAIN_VERDICTS = {bool, int, float, str, type(None)}

R = TypeVar("R", list[Any], Vector)


class Use(Enum):
    """What a verb wants of its function."""

    KEY = auto()  # A value, while the record goes on.
    RECORD = auto()  # A value in the record's place.
    VERDICT = auto()
    ITEMS = auto()

    @property
    def consumes(self) -> bool:
        return self in (Use.RECORD, Use.ITEMS)


def read_for(function: object, use: Use) -> CompiledFunction | NotCompilable:
    return compile_function(function, owns_record=use.consumes)


class NativePath:
    """A compiled function. It rests, for longer each time, while the records do not suit it."""

    def __init__(self, reading: CompiledFunction, use: Use) -> None:
        program = VectorFunction(reading.tree)
        self._run = {Use.VERDICT: program.map_to_bools, Use.ITEMS: program.map_to_lists}.get(
            use, program.map
        )
        self._use = use
        # A path that only Python runs could change a record that goes on.
        self.may_change_records = not (reading.complete or use.consumes)
        # Converting a field costs about half of what Python takes for an operation.
        self._widest = 2 * _size(reading.tree) + 2
        self._rest = self._last_rest = 0

    def vector_of(self, records: Records) -> Vector | None:
        """The records as a vector, if the native way is worth trying on them."""
        if self._rest:
            self._rest -= 1
            return None
        if isinstance(records, Vector):
            return records
        narrow = records and _width(records[0]) <= self._widest
        vector = Vector.from_list(records) if narrow else None
        if vector is None:
            self._disappoint()
        return vector

    def evaluate(self, arguments: Vector) -> VectorResult | None:
        """The results of the rows that do not trip, unless most of them do."""
        outcome = self._run(arguments)
        if 2 * len(outcome.fallback_rows) > len(arguments):
            self._disappoint()
            return None
        self._last_rest = 0
        return outcome

    def weave(self, native: Vector, places: list[int], results: list[Any]) -> Vector | None:
        """One vector with `results` at `places` and `native` around them, if they are alike."""
        if self._use is Use.VERDICT and set(map(type, results)) <= _PLAIN_VERDICTS:
            results = list(map(bool, results))
        patch = Vector.from_list(results)
        if patch is None:
            return None
        return Vector.concat([part for part, _ in interleave(native, places, patch)])

    def _disappoint(self) -> None:
        self._rest = self._last_rest
        self._last_rest = min(2 * self._last_rest + 1, _LONGEST_REST)


def interleave(native: Vector, places: list[int], patch: R) -> Iterator[tuple[Vector | R, int]]:
    """Runs of `native` and single rows of `patch`, each with its place. `patch` has the last."""
    start = 0
    for index, place in enumerate(places):
        if start < place:
            yield native.slice(start - index, place - index), start
        yield [patch[index]] if isinstance(patch, list) else patch.slice(index, index + 1), place
        start = place + 1


def is_mutable(vector: Vector) -> bool:
    if vector.kind == "tuple":
        return any(map(is_mutable, vector.children))
    return vector.kind in ("dict", "list")


def _size(tree: Expression) -> int:
    return 1 + sum(map(_size, children(tree)))


def _width(record: object) -> int:
    return len(record) if isinstance(record, tuple | list | dict) else 1

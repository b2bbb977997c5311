"""A function that is compiled for the machine, ready to run over vectors."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from threading import Lock

from flowmr.compiler.ir.tree import NotCompilable
from flowmr.compiler.machine.columns import find_columns
from flowmr.compiler.machine.linker import Linker, Stale
from flowmr.compiler.machine.obstacles import is_blocked, list_obstacles
from flowmr.compiler.machine.program import Program
from flowmr.compiler.result import FoldResult, NativeResult, ResultForm
from flowmr.kernels._native import MachineFold, Vector, has_operation

# A stale program is compiled again with fewer assumptions. After this many tries, Python runs it.
_MAX_ATTEMPTS = 8
_TOO_LONG = "it calls too many functions, or too deeply"
# A row that stops with one of these has met a limit of the machine, and Python may go further.
_NO_EXCEPTION = None, MemoryError, RecursionError


class MachineFunction:
    def __init__(self, function: object, arity: int, owns_record: bool) -> None:
        self._source = function, arity, owns_record
        self._owns_record = owns_record
        self._attempts = 0
        # The machine has one set of registers, and lets other threads run.
        self._lock = Lock()
        self._linker = linker = self._compile(None)
        self.obstacles = list_obstacles(linker.program, linker.entry)
        self.is_blocked = bool(self.obstacles) and is_blocked(linker.program, linker.entry)
        self.may_change_record = linker.may_change_record

    def _compile(self, earlier: Program | None) -> Linker:
        while self._attempts < _MAX_ATTEMPTS:
            self._attempts += 1
            linker = Linker(*self._source, earlier)
            if not linker.is_stale:
                return linker
            earlier = linker.program
        raise RecursionError

    @cached_property
    def columns(self) -> dict[str, bool] | None:
        """The keys that it reads from its record, as `find_columns` gives them."""
        is_plain = self._source[1] == 1 and not self.obstacles
        return find_columns(self._linker.program, self._linker.entry) if is_plain else None

    @cached_property
    def python_calls(self) -> tuple[str, ...]:
        """The pure functions that it calls in Python; or if there are none, the methods."""
        program = self._linker.program
        steps = [
            step
            for routine in program.examined
            for step in routine.steps
            if step.opcode == "operation"
        ]
        names = dict.fromkeys([*(step.name for step in steps), *program.pure_values])
        others = {
            "exception",
            "dataclasses.replace",
            "._replace()",
            "._asdict()",
            *self._linker.user_operations,
        }
        names_in_python = [name for name in names if not has_operation(name) and name not in others]
        functions = [name for name in names_in_python if not name.startswith(".")]
        return tuple(functions or names_in_python)

    def run(self, form: ResultForm, arguments: tuple[Vector, ...]) -> NativeResult:
        arguments = self._drop_unused_columns(arguments[0]), *arguments[1:]
        with self._lock:
            for linker in self._fresh_linkers():
                try:
                    entry = linker.define(linker.entry)
                    outcome = linker.machine.run(linker, entry, arguments, form, self._owns_record)
                except Stale:
                    continue
                if not linker.is_stale:
                    values, rows, stops, seconds, increments = outcome
                    raised = sum(n for stop, n in stops.items() if stop[2] not in _NO_EXCEPTION)
                    reasons = _describe_stops(stops)
                    return NativeResult(values, rows, reasons, seconds, increments, raised)
        count = len(arguments[0])
        return NativeResult(arguments[0].slice(0, 0), list(range(count)), {_TOO_LONG: count})

    def fold(
        self, fold: MachineFold, groups: Vector, count: int, values: Vector
    ) -> FoldResult | None:
        """A call that finds the program stale falls back, since the batch cannot be undone."""
        with self._lock:
            for linker in self._fresh_linkers():
                try:
                    entry = linker.define(linker.entry)
                except Stale:
                    continue
                rows, calls, stops, seconds, increments = fold.add(
                    linker.machine, linker, Stale, entry, groups, count, values
                )
                return FoldResult(rows, calls, _describe_stops(Counter(stops)), seconds, increments)
        return None

    def _fresh_linkers(self) -> Iterator[Linker]:
        """A linker for each try at a batch. A stale one is replaced, until the attempts run out."""
        self._linker.check_snapshots()
        while True:
            if self._linker.is_stale:
                try:
                    self._linker = self._compile(self._linker.program)
                except RecursionError:
                    return
            yield self._linker

    def _drop_unused_columns(self, records: Vector) -> Vector:
        """The machine makes a dict of each row, with every column that it is given."""
        if records.kind != "dict" or records.has_nulls or not self.columns:
            return records
        used = {
            name: child
            for name, child in zip(records.names, records.children, strict=True)
            if name in self.columns
        }
        if 0 < len(used) < len(records.names):
            return Vector.dict_of(list(used), list(used.values()))
        return records


def compile_for_machine(
    function: object, arity: int, owns_record: bool
) -> MachineFunction | NotCompilable:
    try:
        compiled = MachineFunction(function, arity, owns_record)
    except RecursionError:
        return NotCompilable(_TOO_LONG)
    return NotCompilable("; ".join(compiled.obstacles)) if compiled.is_blocked else compiled


def _describe_stops(stops: dict[tuple[str, str, type | None], int]) -> dict[str, int]:
    reasons: Counter[str] = Counter()
    for (where, operation, error), count in stops.items():
        if error is MemoryError:
            what = "a row or a batch that needs too much memory"
        elif error:
            what = error.__name__
        elif operation:
            name = "a call" if operation == "()" else operation
            what = f"{name} on values that only Python handles"
        elif ": " in where or (where and not where.startswith("line ")):
            what = ""  # An obstacle's `where` already includes its reason.
        else:
            what = "a value that only Python handles"
        reasons[": ".join(filter(None, (where, what)))] += count
    return dict(reasons)

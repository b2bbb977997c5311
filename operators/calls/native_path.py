"""Running a compiled function on a batch, and merging in the rows that fall back to Python."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from enum import Enum, auto
from time import perf_counter
from typing import Any

from flowmr.batch import Batch, Records
from flowmr.batch_limits import count_fitting, extra_bytes
from flowmr.compiler.ir.tree import NotCompilable
from flowmr.compiler.native_function import NativeFunction, compile_native, compile_with_stand_ins
from flowmr.compiler.result import BATCH_TOO_LARGE, NativeResult, order_with
from flowmr.config.options import Options
from flowmr.kernels._native import Vector
from flowmr.operators.calls.cost_choice import CostChoice
from flowmr.operators.calls.function import Function
from flowmr.operators.context import Context
from flowmr.operators.records import take

# Why a compiled function ran in Python, when no single row caused it.
NO_VECTOR = "its records do not fit in vectors"
NO_NATIVE_FOLD = "the native fold does not take its keys or values"
PYTHON_FASTER = "Python measured faster"
PYTHON_TIMED = "to time Python against native"

# A step that is given vectors is timed against Python only if this share of its rows fall back, or
# most of its time goes in calls to Python.
MANY_FALLBACKS = 0.1

# A step that Python may well run faster is timed on slices of this many rows.
_TRIAL_ROWS = 512
# After a batch needs too much memory, batches have this many times fewer rows. After this many of
# those, they have twice as many again.
_SHRINK_FACTOR, _BATCHES_BEFORE_GROWING = 8, 32

# `bool` of these types runs none of the user's code.
_PLAIN_TRUTH_TYPES = {bool, int, float, str, type(None)}


class BatchTooLarge(Exception):
    """Native code gave up on a batch, to no effect. It must be given at most `max_rows` at once."""


class ResultUse(Enum):
    """What a verb does with its function's result."""

    KEY = auto()  # The result is used beside the record, which is passed on too.
    RECORD = auto()  # The result replaces the record.
    CONDITION = auto()  # Only its truth matters, and the record may be passed on.
    ITEMS = auto()  # Its items replace the record.

    @property
    def replaces_record(self) -> bool:
        return self in (ResultUse.RECORD, ResultUse.ITEMS)


def compile_for_use(function: object, use: ResultUse) -> NativeFunction | NotCompilable:
    return compile_native(function, owns_record=use.replaces_record)


def compile_frozen(
    function: Function, use: ResultUse, load: Callable[[], object]
) -> NativeFunction | NotCompilable:
    """`load` gives the function. It is put off if the function only looks keys up in its tables."""
    if (outline := function.load_with_stand_ins()) is not None and (
        native := compile_with_stand_ins(outline, load, owns_record=use.replaces_record)
    ):
        return native
    return compile_for_use(load(), use)


def may_choose_by_time(options: Options) -> bool:
    """Not on Ray, where a task that runs again must give the same batches, in the same form."""
    return options.engine != "ray"


class NativePath:
    """One worker's compiled function, and the choice of whether to use it."""

    def __init__(
        self, step: str, function: NativeFunction, use: ResultUse, context: Context
    ) -> None:
        special: dict[ResultUse, Callable[[Vector], NativeResult]] = {
            ResultUse.CONDITION: function.map_to_bools,
            ResultUse.ITEMS: function.map_to_lists,
        }
        self._run = special.get(use, function.map)
        self._step = step
        self._use = use
        self._counters = context.counters
        self.may_change_records = function.may_change_record and not use.replaces_record
        # To time Python, every worker would have to load the tables that have stand-ins.
        self.is_timed = may_choose_by_time(context.options) and not function.has_stand_ins
        self.choice = CostChoice(2 if self.is_timed else 1)
        # These describe the last batch that was tried natively.
        self._has_vector, self._python_may_be_faster = True, False
        self.ran_without_python = self.gave_mixed_column = False
        self._has_untimed_calls = bool(function.python_calls)
        # Set once a batch has needed too much memory.
        self._row_limit: int | None = None
        self._batches_at_limit = 0

    @property
    def max_rows(self) -> int:
        """The most rows to `evaluate` at once."""
        return self._row_limit or sys.maxsize

    @property
    def slice_rows(self) -> int:
        """The most rows to `choose` a way for. Whole batches would put off a trial."""
        if self.choice.is_settled:
            return sys.maxsize if self.choice.best and self._python_may_be_faster else self.max_rows
        python_may_win = self._has_untimed_calls or self._python_may_be_faster
        needs_trial = self.choice.ways > 1 and python_may_win
        return min(self.max_rows, _TRIAL_ROWS) if needs_trial else self.max_rows

    def choose(self, batch: Batch) -> AbstractContextManager[int]:
        """The way to run this batch, which is 0 for natively. The block is timed."""
        if isinstance(batch.records, Vector) and not self._python_may_be_faster:
            return nullcontext(0)
        return self.choice.choose(len(batch))

    def check_vector(self, arguments: Records) -> Vector | None:
        """The arguments, if they became a vector."""
        self._has_vector = isinstance(arguments, Vector)
        return arguments if isinstance(arguments, Vector) else None

    def evaluate(self, arguments: Vector) -> NativeResult:
        """The native results. The caller must `apply_increments` of those that it keeps."""
        started = perf_counter()
        result, counters = self._run_or_shrink(arguments), self._counters
        is_mostly_python = 2 * result.python_seconds > perf_counter() - started
        counters.add_native_work(self._step, len(result.values))
        for reason, rows in result.reasons.items():
            counters.fallbacks[self._step, reason] += rows
        if result.python_seconds:
            counters.add_python_work(self._step, 0, result.python_seconds)
        falls_back_often = len(result.fallback_rows) > MANY_FALLBACKS * len(arguments)
        self._python_may_be_faster = falls_back_often or is_mostly_python or bool(self._row_limit)
        self._has_untimed_calls = False
        if is_mostly_python:
            self.choice.shorten_warm_up()
        self.ran_without_python = not (result.fallback_rows or result.python_seconds)
        self.gave_mixed_column = result.values.kind == "mixed"
        return result

    def _run_or_shrink(self, arguments: Vector) -> NativeResult:
        rows, result = len(arguments), self._run(arguments)
        if BATCH_TOO_LARGE in result.reasons:
            self._row_limit, self._batches_at_limit = max(1, rows // _SHRINK_FACTOR), 0
            self.choice.shorten_warm_up(0)
            if rows > 1:
                raise BatchTooLarge
        elif rows == self._row_limit:
            self._batches_at_limit += 1
            wanted = rows if self._batches_at_limit % _BATCHES_BEFORE_GROWING else 2 * rows
            self._row_limit = min(wanted, count_fitting(rows, extra_bytes(result.values)))
        return result

    def apply_increments(self, result: NativeResult, arguments: Vector, kept: int) -> None:
        """Apply the `fm.increment` calls that were made natively for the first `kept` rows."""
        if result.increments and kept < len(arguments):
            result = self._run(arguments.slice(0, kept))
        for name, by in result.increments.items():
            self._counters.increment(name, by)

    def count_python_calls(self, calls: int, is_trial: bool) -> None:
        """Note why whole batches ran in Python."""
        chosen = PYTHON_TIMED if is_trial else PYTHON_FASTER
        self._counters.fallbacks[self._step, chosen if self._has_vector else NO_VECTOR] += calls

    def merge(
        self, native: Vector, positions: list[int], results: list[Any], *, as_list: bool
    ) -> Records:
        """`results` at `positions`, and `native` around them: as one vector, if they fit one."""
        if not len(native):
            return results
        if self._use is ResultUse.CONDITION:
            as_list = not set(map(type, results)) <= _PLAIN_TRUTH_TYPES
            results = results if as_list else list(map(bool, results))
        others = None if as_list else Vector.from_list(results)
        both = Vector.concat_mixed([native, others]) if others else native.to_list() + results
        if self._use is ResultUse.ITEMS and isinstance(both, Vector) and both.kind != "list":
            both = both.to_list()
        return take(both, order_with(positions, len(both)))

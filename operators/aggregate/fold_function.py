"""A fold's function in one worker: the ways in which it can run, and the counts of its calls."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from time import perf_counter
from typing import Any

from flowmr.batch import Records
from flowmr.compiler.compile import compile_function
from flowmr.compiler.ir.tree import NotCompilable
from flowmr.compiler.native_function import NativeFunction, compile_fold
from flowmr.compiler.result import FoldResult
from flowmr.config.options import Options
from flowmr.kernels._native import Vector
from flowmr.operators.aggregate.fold_plans import FoldPlan, plan_fold
from flowmr.operators.calls.cost_choice import CostChoice
from flowmr.operators.calls.describe import describe_compiled
from flowmr.operators.calls.function import Label
from flowmr.operators.calls.native_path import may_choose_by_time
from flowmr.operators.calls.speculation import guard_calls
from flowmr.operators.context import Context

Add = Callable[[Any, Any], Any]
Zero = Callable[[], Any]


def describe_fold(add: Add, zero: Zero | None, options: Options) -> str:
    if not options.native:
        return "Python: native=False"
    if zero is None and not isinstance(plan_fold(add, options), NotCompilable):
        return "native"
    return describe_compiled(compile_fold(add, zero))


def _has_no_effect(zero: Zero) -> bool:
    if isinstance(zero, type):
        return zero.__module__ in ("builtins", "collections", "decimal")
    compiled = compile_function(zero, 0)
    return not isinstance(compiled, NotCompilable) and compiled.complete


class FoldFunction:
    """`add` takes an accumulator and a value. With no `zero`, a first value is taken as it is."""

    def __init__(
        self,
        label: Label,
        add: Add,
        context: Context,
        zero: Zero | None = None,
        *,
        plan: FoldPlan | None = None,
    ) -> None:
        """Pass a `plan` that is known already, to save importing the compiler."""
        self.label, self.context, self._source = label, context, (add, zero)
        self._step, self._counters = str(label), context.counters
        found = None
        if context.options.native and not zero:
            found = plan or plan_fold(add, context.options)
        # What the kernels do in place of `add`, if anything.
        self.plan = None if isinstance(found, NotCompilable) else found
        # The functions to call in Python. One that has a plan has no effect.
        self.add = add if self.plan else guard_calls(add, context)
        self.zero = zero
        if zero and context.speculative and not _has_no_effect(zero):
            self.zero = guard_calls(zero, context)
        self.choice = CostChoice(2 if may_choose_by_time(context.options) else 1)
        # Whether much of the last batch that went to the machine ran in Python.
        self.python_may_be_faster = False

    @cached_property
    def compiled(self) -> NativeFunction | None:
        """`add` for the machine. It is compiled late, since a fold with a plan seldom needs it."""
        compiled = compile_fold(*self._source) if self.context.options.native else None
        return None if isinstance(compiled, NotCompilable) else compiled

    def choose(self, values: Records) -> AbstractContextManager[int]:
        """The way to fold these values, which is 0 unless Python may be faster than the machine."""
        if not self.compiled or (isinstance(values, Vector) and not self.python_may_be_faster):
            return nullcontext(0)
        return self.choice.choose(len(values))

    def count_native_calls(self, calls: int, python_seconds: float = 0.0) -> None:
        self._counters.add_native_work(self._step, calls)
        if python_seconds:
            self._counters.add_python_work(self._step, 0, python_seconds)

    def count_machine_work(self, result: FoldResult) -> None:
        self.count_native_calls(result.calls, result.python_seconds)
        for flat in result.increments:
            for name, by in zip(flat[::2], flat[1::2], strict=True):
                self._counters.increment(name, by)

    def count_python_calls(self, calls: int, started: float, reason: str) -> None:
        self._counters.add_python_work(self._step, calls, perf_counter() - started)
        if calls and (self.plan or self.compiled):
            self._counters.fallbacks[self._step, reason] += calls

"""Calling a user's function on the rows of a batch: natively where it can, else in Python."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Iterator
from contextlib import suppress
from dataclasses import field
from functools import cache, cached_property
from itertools import pairwise
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from flowmr.batch import Batch, Records
from flowmr.compiler.ir.tree import NotCompilable
from flowmr.compiler.result import NativeResult
from flowmr.compiler.vector.aliases import count_mutable
from flowmr.kernels._native import Vector
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.calls.native_path import BatchTooLarge, NativePath, ResultUse, compile_frozen
from flowmr.operators.calls.speculation import give_up_if_speculative
from flowmr.operators.context import Context
from flowmr.operators.records import concat, objects, take, vectorise
from flowmr.structs import struct

if TYPE_CHECKING:
    from flowmr.operators.calls.python_loop.loop import Loop, LoopSlice


@struct(slots=True)
class CallResults:
    """What a function gave for the rows of `batch` from `start` on: a result for each."""

    batch: Batch
    start: int
    results: Records
    # The calls that raised, by position in `results`, in order. `results` has a placeholder there.
    failures: dict[int, BaseException] = field(default_factory=dict)
    has_awaitables: bool = False

    @property
    def stop(self) -> int:
        return self.start + len(self.results)


class Caller:
    """One worker's copy of a function. Unless `skipping`, it stops at the first failure.

    With no `result_use`, it is never compiled. With `ITEMS`, each result is a list of records, and
    a long iterable comes as several `CallResults` for the same row.
    """

    def __init__(
        self,
        label: Label,
        function: Function,
        context: Context,
        result_use: ResultUse | None = ResultUse.KEY,
        *,
        skipping: bool = False,
    ) -> None:
        self.label = label
        self._load = cache(function.load)
        self.context = context
        self.skipping = skipping
        self.flattens = result_use is ResultUse.ITEMS
        self.native_path: NativePath | None = None
        if result_use and context.options.native:
            compiled = compile_frozen(function, result_use, self._load)
            if not isinstance(compiled, NotCompilable):
                self.native_path = NativePath(str(label), compiled, result_use, context)
        if not self.native_path:
            give_up_if_speculative(context)

    @cached_property
    def function(self) -> Any:
        """Loaded on first use, since a step that stays native may never need its tables."""
        return self._load()

    def call_on_all(self, batch: Batch) -> Records:
        """The function's result for each row, or a StepError. For callers that cannot wait."""
        parts = []
        for calls in self.call_in_slices(batch, attrgetter("records")):
            if calls.has_awaitables:
                discard_awaitables(objects(calls.results))
                error = TypeError("this verb cannot await its function's result")
                raise self.label.failure(error, advice="Await it in a map(...) before this step.")
            for row, failure in calls.failures.items():
                raise self.label.failure(failure, batch, calls.start + row)
            parts.append(calls.results)
        return parts[0] if len(parts) == 1 else concat(parts)

    def call_in_slices(
        self, batch: Batch, arguments: Callable[[Batch], Records]
    ) -> Iterator[CallResults]:
        """The function's results for the `arguments` of a batch's rows, a slice at a time."""
        if not self.native_path:
            yield from self._call_on_objects(batch, arguments)
            return
        with self.native_path.choose(batch) as way:
            is_trial, slices = not self.native_path.choice.is_settled, None
            if not way:
                with suppress(BatchTooLarge):
                    slices = self.call_natively(batch, arguments)
            if not slices:
                self.native_path.count_python_calls(len(batch), is_trial)
            yield from slices or self._call_on_objects(batch, arguments)

    def call_natively(
        self, batch: Batch, arguments: Callable[[Batch], Records]
    ) -> Iterator[CallResults] | None:
        """As `call_in_slices`, but None unless the arguments fit in a vector.

        It raises `BatchTooLarge` before it gives anything.
        """
        assert self.native_path
        records = vectorise(batch.records)
        columnar = batch if records is batch.records else batch.derive(records)
        inputs = self.native_path.check_vector(vectorise(arguments(columnar)))
        if inputs is None:
            return None
        native = self.native_path.evaluate(inputs)
        if not native.fallback_rows:
            self.native_path.apply_increments(native, inputs, len(batch))
            return iter([CallResults(columnar, 0, native.values)])
        # A row that raised has run natively to its end, so Python only repeats that to skip it.
        if not self.skipping or native.raised < len(native.fallback_rows):
            give_up_if_speculative(self.context)
        may_change = self.native_path.may_change_records and count_mutable(inputs) > 0
        if may_change or not len(native.values):
            batch = columnar = as_objects(batch)
        # A list's own objects are given, which saves making them again.
        source = batch if isinstance(batch.records, list) else columnar
        rows = objects(take(arguments(source), native.fallback_rows))
        return self._keep_native(columnar, inputs, native, rows)

    def skips(self, error: BaseException) -> bool:
        return self._loop.steps[0].skips(error)

    def _keep_native(
        self, batch: Batch, inputs: Vector, native: NativeResult, rows: list[Any]
    ) -> Iterator[CallResults]:
        """Merge, and apply the increments of the rows that are used.

        Those after a result that must be awaited are not: the async wrapper calls them again.
        """
        assert self.native_path
        kept = 0
        try:
            for calls in self._merge_fallback_rows(batch, native, rows):
                kept = max(kept, calls.stop)
                if calls.has_awaitables:
                    break
                yield calls
            else:
                return
        finally:
            self.native_path.apply_increments(native, inputs, kept)
        yield calls

    def _merge_fallback_rows(
        self, batch: Batch, native: NativeResult, rows: list[Any]
    ) -> Iterator[CallResults]:
        """Call the function in Python on `rows`, the arguments of those that fell back.

        Its results are merged, in row order, with the native values of all the other rows.
        """
        assert self.native_path
        values, fallback_rows, start = native.values, native.fallback_rows, 0
        for part in self._call_in_python(batch, rows):
            if not part.results:
                yield CallResults(batch, start, [])
                continue
            # A row whose generator is long is in several parts, so `start` may have to go back.
            start, stop = min(start, fallback_rows[part.start]), fallback_rows[part.stop - 1] + 1
            positions = [row - start for row in fallback_rows[part.start : part.stop]]
            merged = self.native_path.merge(
                values.slice(start - part.start, stop - part.stop),
                positions,
                objects(part.results),
                as_list=part.has_awaitables,
            )
            failures = {positions[index]: error for index, error in part.failures.items()}
            yield CallResults(batch, start, merged, failures, part.has_awaitables)
            start = stop
        if start < len(batch):
            yield CallResults(batch, start, values.slice(start - len(fallback_rows), len(values)))

    @cached_property
    def _loop(self) -> Loop:
        from flowmr.operators.calls.python_loop.loop import Loop, LoopStep
        from flowmr.operators.calls.python_loop.loop_source import StepShape, Verb

        shape = StepShape(Verb.FLAT_MAP if self.flattens else Verb.MAP, self.skipping)
        return Loop([LoopStep(str(self.label), shape, self.function)], self.context.counters)

    def _call_on_objects(
        self, batch: Batch, arguments: Callable[[Batch], Records]
    ) -> Iterator[CallResults]:
        give_up_if_speculative(self.context)
        batch = as_objects(batch)
        return self._call_in_python(batch, objects(arguments(batch)))

    def _call_in_python(self, batch: Batch, rows: list[Any]) -> Iterator[CallResults]:
        for part in self._loop.run(rows):
            start, results = _lists_by_row(part) if self.flattens else _results_by_row(part)
            failures = {failure.row - start: failure.error for failure in part.failures}
            if part.handover:
                results[part.handover.row - start :] = [part.handover.result]
            yield CallResults(batch, start, results, failures, part.handover is not None)


def _results_by_row(part: LoopSlice) -> tuple[int, list[Any]]:
    """The slice's first row, and a result or a placeholder for each row from there."""
    for failure in part.failures:
        part.records.insert(failure.row - part.start, None)
    return part.start, part.records


def _lists_by_row(part: LoopSlice) -> tuple[int, list[Any]]:
    """As `_results_by_row`, for `flat_map`. The slice may begin in the middle of a row."""
    bounds = [*part.starts, len(part.records)]
    continues = bounds[0] > 0 or any(failure.row < part.start for failure in part.failures[:1])
    lists = [part.records[a:b] for a, b in pairwise([0, *bounds] if continues else bounds)]
    return (part.start - 1 if continues else part.start), lists


def as_objects(batch: Batch) -> Batch:
    """The batch as a list, so that changes that a function makes to its records are kept."""
    return batch if isinstance(batch.records, list) else batch.derive(batch.objects())


def discard_awaitables(results: list[Any]) -> None:
    """Close or cancel results that nobody will await, so that none runs on or warns."""
    from asyncio import isfuture

    for result in results:
        if isinstance(result, Coroutine):
            result.close()
        elif isfuture(result):
            result.cancel()

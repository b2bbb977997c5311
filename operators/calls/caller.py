"""Calling a user's function on the rows of a batch: natively where it can, else in Python."""

from __future__ import annotations

from asyncio import isfuture
from collections.abc import Callable, Coroutine, Iterator
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter
from time import perf_counter
from typing import Any, ClassVar

from flowmr.batch import Batch, Records
from flowmr.compiler.ir.tree import NotCompilable
from flowmr.kernels._native import Vector, has_awaitable
from flowmr.operators.calls.batch_size import BatchSizer
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.calls.native_path import (
    NativePath,
    ResultUse,
    compile_for_use,
    interleave,
    is_mutable,
)
from flowmr.operators.context import Context
from flowmr.operators.records import concat, objects, take

# When Python's results do not fit in the native vector, the native results between them stay
# vectors only if their runs are this long on average. Otherwise all become one list.
_SHORTEST_NATIVE_RUN = 128


@dataclass(slots=True)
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

    With no `result_use`, it is never compiled.
    """

    # Each result is a list of records, as for `flat_map`.
    flattens: ClassVar[bool] = False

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
        self.function = function.load()
        self.context = context
        self.skipping = skipping
        self._step_name = str(label)
        self._sizer = BatchSizer()
        self._native_path: NativePath | None = None
        if result_use and context.options.native:
            compiled = compile_for_use(self.function, result_use)
            if not isinstance(compiled, NotCompilable):
                self._native_path = NativePath(compiled, result_use)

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
        native_path = self._native_path
        if native_path and (vector := native_path.vector_of(batch.records)):
            columnar = batch if vector is batch.records else batch.derive(vector)
            inputs = arguments(columnar)
            if isinstance(inputs, Vector) and (native := native_path.evaluate(inputs)):
                self.context.counters.native_calls += len(native.values)
                if not native.fallback_rows:
                    return iter([CallResults(columnar, 0, native.values)])
                if native_path.may_change_records and is_mutable(vector):
                    columnar = as_objects(batch)
                rows = objects(take(arguments(columnar), native.fallback_rows))
                return self._merge_fallback_rows(
                    native_path, columnar, native.values, native.fallback_rows, rows
                )
        batch = as_objects(batch)
        return self._call_in_python(batch, objects(arguments(batch)))

    def _merge_fallback_rows(
        self,
        native_path: NativePath,
        batch: Batch,
        values: Vector,
        fallback_rows: list[int],
        rows: list[Any],
    ) -> Iterator[CallResults]:
        """Call the function in Python on `rows`, the arguments of the `fallback_rows`.

        Its results are merged, in row order, with the native `values` of all the other rows.
        """
        start = 0
        for part in self._call_in_python(batch, rows):
            if not part.results:
                yield CallResults(batch, start, [])
                continue
            # A row whose generator is long is in several parts, so `start` may have to go back.
            start, stop = min(start, fallback_rows[part.start]), fallback_rows[part.stop - 1] + 1
            positions = [row - start for row in fallback_rows[part.start : part.stop]]
            native = values.slice(start - part.start, stop - part.stop)
            results = objects(part.results)
            failures = {positions[index]: error for index, error in part.failures.items()}
            merged = None if part.has_awaitables else native_path.merge(native, positions, results)
            runs = interleave(native, positions, results)
            if merged is not None:
                yield CallResults(batch, start, merged, failures)
            elif len(native) >= _SHORTEST_NATIVE_RUN * len(positions) and not part.has_awaitables:
                for run, position in runs:
                    failure = {0: failures[position]} if position in failures else {}
                    yield CallResults(batch, start + position, run, failure)
            else:
                mixed = list(chain.from_iterable(objects(run) for run, _ in runs))
                yield CallResults(batch, start, mixed, failures, part.has_awaitables)
            start = stop
        if start < len(batch):
            yield CallResults(batch, start, values.slice(start - len(fallback_rows), len(values)))

    def _call_in_python(self, batch: Batch, rows: list[Any]) -> Iterator[CallResults]:
        start = 0
        while start < len(rows):
            calls = self._call_slice(batch, start, rows[start : start + self._sizer.size])
            start = calls.stop
            yield calls

    def _call_slice(self, batch: Batch, start: int, rows: list[Any]) -> CallResults:
        function, remaining = self.function, iter(rows)
        results: list[Any] = []
        failures: dict[int, BaseException] = {}
        started = perf_counter()
        while len(results) < len(rows):
            try:
                # Faster than `map`, which would also take a StopIteration for the end of the rows.
                for row in remaining:
                    results.append(function(row))
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                failures[len(results)] = error
                results.append(None)
                if not self.skips(error):
                    break
        self._record_slice(len(results), len(results), started)
        return CallResults(batch, start, results, failures, has_awaitable(results))

    def skips(self, error: BaseException) -> bool:
        """Whether `on_error` skips this error. `sys.exit` and the like always end the step."""
        return self.skipping and isinstance(error, Exception)

    def _record_slice(self, calls: int, records: int, started: float) -> None:
        seconds = perf_counter() - started
        self._sizer.adjust(records, seconds)
        self.context.counters.add_python_work(self._step_name, calls, seconds)


def as_objects(batch: Batch) -> Batch:
    """The batch as a list, so that changes that a function makes to its records are kept."""
    return batch if isinstance(batch.records, list) else batch.derive(batch.objects())


def discard_awaitables(results: list[Any]) -> None:
    """Close or cancel results that nobody will await, so that none runs on or warns."""
    for result in results:
        if isinstance(result, Coroutine):
            result.close()
        elif isfuture(result):
            result.cancel()

"""Calling a user's function on the rows of a batch: natively where it can, else in turn."""

from __future__ import annotations

from asyncio import isfuture
from collections.abc import Callable, Coroutine, Iterator
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter
from time import perf_counter
from typing import Any

from flowmr.batch import Batch, Records
from flowmr.compiler.ir.tree import NotCompilable
from flowmr.kernels._native import Vector, has_awaitable
from flowmr.operators.calls.batch_size import BatchSizer
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.calls.native_path import (
    NativePath,
    Use,
    interleave,
    is_mutable,
    read_for,
)
from flowmr.operators.context import Context
from flowmr.operators.records import objects

# Native rows between two that no vector can hold are worth a batch of their own from this many.
_SHORTEST_RUN = 128


@dataclass(slots=True)
class Outcome:
    """What a function gave for the rows of `batch` from `start` on: a result for each."""

    batch: Batch
    start: int
    results: Records
    # By position in `results`, in order. What `results` holds there means nothing.
    failures: dict[int, BaseException] = field(default_factory=dict)
    # Some results have yet to be awaited.
    pending: bool = False

    @property
    def stop(self) -> int:
        return self.start + len(self.results)


class Caller:
    """One worker's copy of a function. Unless `skipping`, it stops at the first failure.

    With no `use`, it is never compiled.
    """

    def __init__(
        self,
        label: Label,
        function: Function,
        context: Context,
        use: Use | None = Use.KEY,
        *,
        skipping: bool = False,
    ) -> None:
        self.label = label
        self.function = function.load()
        self.is_async = function.is_async
        self.context = context
        self.skipping = skipping
        self._name = str(label)
        self._pace = BatchSizer()
        self._shortcut = None
        if use and context.options.native:
            reading = read_for(self.function, use)
            self._shortcut = (
                None if isinstance(reading, NotCompilable) else NativePath(reading, use)
            )

    def results(self, batch: Batch) -> Records:
        """The function's result for each row, or a StepError. For callers that cannot wait."""
        parts = []
        for outcome in self.outcomes(batch, attrgetter("records")):
            if outcome.pending:
                abandon(objects(outcome.results))
                error = TypeError("this verb cannot await its function's result")
                raise self.label.failure(error, advice="Await it in a map(...) before this step.")
            for row, failure in outcome.failures.items():
                raise self.label.failure(failure, batch, outcome.start + row)
            parts.append(outcome.results)
        if len(parts) == 1:
            return parts[0]
        vectors = [part for part in parts if isinstance(part, Vector)]
        whole = Vector.concat(vectors) if parts and len(vectors) == len(parts) else None
        return list(chain.from_iterable(map(objects, parts))) if whole is None else whole

    def outcomes(self, batch: Batch, arguments: Callable[[Batch], Records]) -> Iterator[Outcome]:
        """The function's results for the `arguments` of a batch's rows, a slice at a time."""
        shortcut = self._shortcut
        if shortcut and (vector := shortcut.vector_of(batch.records)):
            columnar = batch if vector is batch.records else batch.derive(vector)
            inputs = arguments(columnar)
            if isinstance(inputs, Vector) and (native := shortcut.evaluate(inputs)):
                self.context.counters.native_calls += len(native.values)
                if not native.fallback_rows:
                    return iter([Outcome(columnar, 0, native.values)])
                if shortcut.may_change_records and is_mutable(vector):
                    columnar = as_objects(batch)
                rows = objects(take(arguments(columnar), native.fallback_rows))
                return self._mix(shortcut, columnar, native.values, native.fallback_rows, rows)
        batch = as_objects(batch)
        return self._in_python(batch, objects(arguments(batch)))

    def _mix(
        self,
        shortcut: NativePath,
        batch: Batch,
        values: Vector,
        tripped: list[int],
        rows: list[Any],
    ) -> Iterator[Outcome]:
        """Run the `rows` that `tripped` in Python, and put their results among the `values`."""
        start = 0
        for part in self._in_python(batch, rows):
            if not part.results:
                yield Outcome(batch, start, [])
                continue
            # A long generator's row comes more than once.
            start, stop = min(start, tripped[part.start]), tripped[part.stop - 1] + 1
            places = [row - start for row in tripped[part.start : part.stop]]
            native, results = (
                values.slice(start - part.start, stop - part.stop),
                objects(part.results),
            )
            failures = {places[index]: error for index, error in part.failures.items()}
            woven = None if part.pending else shortcut.weave(native, places, results)
            runs = interleave(native, places, results)
            if woven is not None:
                yield Outcome(batch, start, woven, failures)
            elif len(native) >= _SHORTEST_RUN * len(places) and not part.pending:
                for run, place in runs:
                    failure = {0: failures[place]} if place in failures else {}
                    yield Outcome(batch, start + place, run, failure)
            else:
                mixed = list(chain.from_iterable(objects(run) for run, _ in runs))
                yield Outcome(batch, start, mixed, failures, part.pending)
            start = stop
        if start < len(batch):
            yield Outcome(batch, start, values.slice(start - len(tripped), len(values)))

    def _in_python(self, batch: Batch, rows: list[Any]) -> Iterator[Outcome]:
        start = 0
        while start < len(rows):
            outcome = self._call(batch, start, rows[start : start + self._pace.size])
            start = outcome.stop
            yield outcome

    def _call(self, batch: Batch, start: int, rows: list[Any]) -> Outcome:
        function, remaining = self.function, iter(rows)
        results: list[Any] = []
        failures: dict[int, BaseException] = {}
        began = perf_counter()
        while len(results) < len(rows):
            try:
                # This beats `map`, which would also take a StopIteration for the end of the rows.
                for row in remaining:
                    results.append(function(row))
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                failures[len(results)] = error
                results.append(None)
                if not self.passes_over(error):
                    break
        self._account(len(results), len(results), began)
        return Outcome(batch, start, results, failures, has_awaitable(results))

    def passes_over(self, error: BaseException) -> bool:
        """Whether the step goes on after this. A call of `sys.exit` is no fault of one record."""
        return self.skipping and isinstance(error, Exception)

    def _account(self, calls: int, records: int, began: float) -> None:
        seconds = perf_counter() - began
        self._pace.note(records, seconds)
        counters = self.context.counters
        counters.python_calls += calls
        counters.python_seconds[self._name] += seconds  # type: ignore[assignment]


def as_objects(batch: Batch) -> Batch:
    """The batch as a list, so that what a function does to a record stays done."""
    return batch if isinstance(batch.records, list) else batch.derive(batch.objects())


def take(records: Records, rows: list[int]) -> Records:
    return records.take(rows) if isinstance(records, Vector) else [records[row] for row in rows]


def abandon(results: list[Any]) -> None:
    """Let go of results that nobody will await, leaving no work behind and no warning."""
    for result in results:
        if isinstance(result, Coroutine):
            result.close()
        elif isfuture(result):
            result.cancel()

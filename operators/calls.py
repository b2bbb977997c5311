"""Calling a user's function on the rows of a batch, one after another."""

from __future__ import annotations

from asyncio import isfuture
from collections.abc import Coroutine, Iterator
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

from flowmr.batch import Batch, Records
from flowmr.kernels._native import has_awaitable
from flowmr.operators.context import Context
from flowmr.operators.function import Function, Label
from flowmr.operators.pacing import Pace
from flowmr.operators.pairs import objects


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
    """One worker's copy of a function. Unless `skipping`, it stops at the first failure."""

    def __init__(
        self, label: Label, function: Function, context: Context, *, skipping: bool = False
    ) -> None:
        self.label = label
        self.function = function.load()
        self.is_async = function.is_async
        self.context = context
        self.skipping = skipping
        self._name = str(label)
        self._pace = Pace()

    def results(self, batch: Batch) -> Records:
        """The function's result for each row, or a StepError. For callers that cannot wait."""
        outcome = self._call(batch, 0, batch.objects())
        if outcome.pending:
            abandon(objects(outcome.results))
            error = TypeError("this verb cannot await its function's result")
            raise self.label.failure(error, advice="Await it in a map(...) before this step.")
        for row, failure in outcome.failures.items():
            raise self.label.failure(failure, batch, row)
        return outcome.results

    def outcomes(self, batch: Batch, arguments: Records) -> Iterator[Outcome]:
        """Call the function on one argument for each row, a slice at a time."""
        rows, start = objects(arguments), 0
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
        tally = self.context.tally
        tally.python_calls += calls
        tally.python_seconds[self._name] += seconds  # type: ignore[assignment]


def abandon(results: list[Any]) -> None:
    """Let go of results that nobody will await, leaving no work behind and no warning."""
    for result in results:
        if isinstance(result, Coroutine):
            result.close()
        elif isfuture(result):
            result.cancel()

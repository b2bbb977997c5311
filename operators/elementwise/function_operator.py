"""The synchronous core of a step that applies a function: it calls it, and handles its errors."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import field
from itertools import filterfalse
from typing import TYPE_CHECKING, Any

from flowmr.batch import Batch, Records
from flowmr.batch_limits import split_batch
from flowmr.operators.calls.caller import CallResults
from flowmr.operators.calls.on_error import DeadLetter, skip_record
from flowmr.operators.context import Context
from flowmr.operators.protocols import Operator
from flowmr.operators.records import objects, take
from flowmr.structs import struct

if TYPE_CHECKING:
    from flowmr.operators.elementwise.chain import ChainLink
    from flowmr.operators.elementwise.function_step import FunctionStep


class MustAwait(Exception):
    """The function's calls need an event loop, so the async wrapper must make the rest of them.

    The rows of `started.batch` before `started.start` are done. `started` holds the results of the
    calls that have been made since, if any; the function must not be called on those rows again.
    """

    def __init__(self, started: CallResults) -> None:
        self.started = started


@struct(slots=True)
class Ahead(Batch):
    """Records that a loop has already taken through some of the operators that follow it."""

    operators_done: int = 0
    # The next step must try them natively, since the choice of that way has been made and timed.
    goes_native: bool = False
    # The next step's function has been called on the first records, and gave these.
    awaitables: list[Any] = field(default_factory=list)

    def pass_operator(self) -> Batch:
        self.operators_done -= 1
        is_ordinary = not (self.operators_done or self.goes_native or self.awaitables)
        return self.derive(self.records) if is_ordinary else self


class FunctionOperator(Operator[Batch]):
    def __init__(self, step: FunctionStep, context: Context) -> None:
        self.step = step
        self.caller = step.make_caller(context)
        # Its place in a chain, if its verb is one that a loop can run.
        self.link: ChainLink | None = None

    def process(self, batch: Batch) -> Iterator[Batch]:
        if self.step.waits:
            awaitables = batch.awaitables if isinstance(batch, Ahead) else []
            raise MustAwait(CallResults(batch.derive(batch.records), 0, awaitables))
        if self.link:
            return self.link.process(batch)
        return self.emit_all(self.caller.call_in_slices(batch, self.step.arguments))

    def emit_all(self, slices: Iterator[CallResults]) -> Iterator[Batch]:
        for calls in slices:
            if calls.has_awaitables:
                self.step.mark_waiting()
                raise MustAwait(calls)
            yield from self.emit(calls)

    def emit(self, calls: CallResults) -> Iterator[Batch]:
        """The output of the rows that succeeded, up to a failure that ends the step."""
        batch, failures = calls.batch.slice(calls.start, calls.stop), calls.failures
        if not failures:
            yield from self._make_output(batch, calls.results)
            return
        caller = self.caller
        fatal = next((row for row, e in failures.items() if not caller.skips(e)), len(batch))
        good = list(filterfalse(failures.__contains__, range(fatal)))
        if fatal < len(batch) and caller.flattens and not caller.skipping:
            good.append(fatal)  # For the records that a generator gave before it failed.
        succeeded = batch.derive(take(batch.records, good), good.__getitem__)
        yield from self._make_output(succeeded, take(calls.results, good))
        for row, error in failures.items():
            self.skip_or_raise(error, batch, row)

    def _make_output(self, batch: Batch, results: Records) -> Iterator[Batch]:
        """At least one batch, empty if need be. If the verb raises, bisect to find the bad rows."""
        try:
            output = self.step.make_output(batch, results) if batch else batch
        except Exception as error:
            failure = error
        else:
            yield from split_batch(output)
            return
        if len(batch) == 1:
            self.skip_or_raise(failure, batch, 0)
            yield Batch([])
            return
        middle, values = len(batch) // 2, objects(results)
        yield from self._make_output(batch.slice(0, middle), values[:middle])
        yield from self._make_output(batch.slice(middle, len(batch)), values[middle:])

    def skip_or_raise(self, error: BaseException, batch: Batch, row: int) -> None:
        step = self.step
        if isinstance(error, KeyboardInterrupt):
            raise error
        if not self.caller.skips(error):
            advice = f'To pass over such records, use {step.label.verb}(..., on_error="skip").'
            helps = step.can_skip and isinstance(error, Exception)
            raise step.label.failure(error, batch, row, advice if helps else "")
        record, location = None, None
        if isinstance(step.on_error, DeadLetter):
            record, location = batch.slice(row, row + 1).objects()[0], batch.origin(row)
        skip_record(self.caller.context, step.on_error, str(step.label), record, error, location)

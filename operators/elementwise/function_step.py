"""The one mechanism behind every element-wise verb that takes a function.

The function is called on the rows in turn, or, once it proves to wait, on many at a time. Either
way a verb only says what the function is given, and what to make of its results.
"""

from __future__ import annotations

import asyncio
import math
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing
from dataclasses import dataclass, field
from numbers import Integral, Real
from time import perf_counter
from typing import ClassVar, TypeGuard

from flowmr.batch import Batch, Records
from flowmr.compiler.ir.tree import NotCompilable
from flowmr.config.options import Options
from flowmr.errors import ConfigError
from flowmr.operators.async_iterators import closed_after
from flowmr.operators.async_wrapper.call import Launcher
from flowmr.operators.async_wrapper.limits import DEFAULT_CONCURRENCY, Limits
from flowmr.operators.async_wrapper.ordered_calls import Overlap
from flowmr.operators.calls.batch_size import SLICE_SECONDS
from flowmr.operators.calls.caller import Caller, Outcome, take
from flowmr.operators.calls.flat_map import Expander
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.calls.native_path import Use, read_for
from flowmr.operators.calls.on_error import DeadLetter, OnError, check_on_error, skip_record
from flowmr.operators.context import Context
from flowmr.operators.protocols import Step, Transform
from flowmr.operators.records import objects


@dataclass(frozen=True)
class FunctionStep(Step, ABC):
    """A step that applies a function to each record."""

    label: Label = field()
    function: Function
    on_error: OnError = "raise"
    concurrency: int | None = None
    rate: float | None = None
    # A worker's copy sets this when a plain function gives it something to await.
    gave_awaitable: bool = field(default=False, init=False, compare=False)

    # What a compiled function must give. With None, it is never compiled.
    use: ClassVar[Use | None] = Use.KEY
    # Whether the verb has an `on_error` argument to recommend.
    can_skip: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_on_error(self.label, self.on_error)
        check_count(self.label, "concurrency", self.concurrency)
        rate: object = self.rate
        if rate is not None and not (is_number(rate) and 0 < float(rate) < math.inf):
            raise ConfigError(
                f"{self.label}: rate must be a number of calls a second, above 0, not {rate!r}"
            )

    def arguments(self, batch: Batch) -> Records:
        """What the function is given for each row."""
        return batch.records

    @abstractmethod
    def combine(self, batch: Batch, results: Records) -> Batch:
        """The records that these rows and results make. It may be repeated on fewer rows."""

    def caller(self, context: Context) -> Caller:
        kind = Expander if self.use is Use.ITEMS else Caller
        return kind(self.label, self.function, context, self.use, skipping=self.on_error != "raise")

    @property
    def waits(self) -> bool:
        """Whether its calls are known to spend their time waiting."""
        capped = self.concurrency is not None or self.rate is not None
        return self.function.is_async or self.gave_awaitable or capped

    def open(self, context: Context) -> Transform:
        return _Application(self, context).transform

    def explain(self, options: Options) -> str:
        return f"{self.label}  [{self._manner(options)}]"

    def _manner(self, options: Options) -> str:
        if not self.waits:
            if not (options.native and self.use):
                return "Python"
            reading = read_for(self.function.load(), self.use)
            return f"Python: {reading.reason}" if isinstance(reading, NotCompilable) else "native"
        notes = []
        if self.function.is_async:
            notes.append(f"async, {self.concurrency or DEFAULT_CONCURRENCY} at a time")
        elif self.concurrency:
            notes.append(f"{self.concurrency} at a time")
        if self.rate:
            notes.append(f"{self.rate:g} calls a second")
        return "Python: " + ", ".join(notes)


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, Real) and not isinstance(value, bool)


def check_count(label: Label, name: str, value: object) -> None:
    if value is not None and not (isinstance(value, Integral) and is_number(value) and value >= 1):
        raise ConfigError(f"{label}: {name} must be a whole number, 1 or more, not {value!r}")


class _Application:
    """A step at work in one worker."""

    def __init__(self, step: FunctionStep, context: Context) -> None:
        self._step = step
        self._caller = step.caller(context)
        limits = Limits(context, step.concurrency, step.rate)
        self._launcher = Launcher(self._caller, limits, threaded=step.concurrency is not None)

    async def transform(self, batches: AsyncIterator[Batch]) -> AsyncIterator[Batch]:
        due = perf_counter() + SLICE_SECONDS
        async with closed_after(batches), aclosing(self._outcomes(batches)) as outcomes:
            async for outcome in outcomes:
                for batch in self._settle(outcome):
                    if batch:
                        yield batch
                if perf_counter() > due:
                    await asyncio.sleep(0)
                    due = perf_counter() + SLICE_SECONDS

    async def _outcomes(self, batches: AsyncIterator[Batch]) -> AsyncGenerator[Outcome]:
        begun = None
        while not (self._step.waits or begun):
            batch = await anext(batches, None)
            if batch is None:
                return
            for outcome in self._caller.outcomes(batch, self._step.arguments):
                if outcome.pending:
                    begun = outcome
                    object.__setattr__(self._step, "gave_awaitable", True)
                    break
                yield outcome
        overlap = Overlap(self._launcher, self._step.arguments)
        async with aclosing(overlap.outcomes(batches, begun)) as outcomes:
            async for outcome in outcomes:
                yield outcome

    def _settle(self, outcome: Outcome) -> Iterator[Batch]:
        """The records of the rows that succeeded, up to a failure that ends the step."""
        batch, results = outcome.batch.slice(outcome.start, outcome.stop), outcome.results
        if not outcome.failures:
            yield from self._combine(batch, results)
            return
        passes_over = self._caller.passes_over
        fatal = next((row for row, e in outcome.failures.items() if not passes_over(e)), len(batch))
        good = [row for row in range(fatal) if row not in outcome.failures]
        if fatal < len(batch) and self._launcher.expands and not self._caller.skipping:
            good.append(fatal)  # What a generator gave before it failed.
        survivors = batch.derive(take(batch.records, good), good.__getitem__)
        yield from self._combine(survivors, take(results, good))
        for row, error in outcome.failures.items():
            self._fail(error, batch, row)

    def _combine(self, batch: Batch, results: Records) -> Iterator[Batch]:
        if not batch:
            return
        try:
            combined = self._step.combine(batch, results)
        except Exception as error:
            failure = error
        else:
            yield combined
            return
        if len(batch) == 1:
            self._fail(failure, batch, 0)
            return
        middle, values = len(batch) // 2, objects(results)
        yield from self._combine(batch.slice(0, middle), values[:middle])
        yield from self._combine(batch.slice(middle, len(batch)), values[middle:])

    def _fail(self, error: BaseException, batch: Batch, row: int) -> None:
        step = self._step
        if isinstance(error, KeyboardInterrupt):
            raise error
        if not self._caller.passes_over(error):
            advice = f'To pass over such records, use {step.label.verb}(..., on_error="skip").'
            helps = step.can_skip and isinstance(error, Exception)
            raise step.label.failure(error, batch, row, advice if helps else "")
        record, location = None, None
        if isinstance(step.on_error, DeadLetter):
            record, location = batch.slice(row, row + 1).objects()[0], batch.origin(row)
        skip_record(self._caller.context, step.on_error, str(step.label), record, error, location)

"""The base of every element-wise verb that takes a function.

A verb says only what the function is given (`arguments`), and what to make of its results
(`make_output`). Compiling, awaiting, limits and `on_error` are the same for all of them.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

from flowmr.batch import Batch, Records
from flowmr.config.options import Options
from flowmr.errors import ConfigError
from flowmr.operators.arguments import check_positive_int, is_number
from flowmr.operators.calls.caller import Caller
from flowmr.operators.calls.describe import describe_function
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.calls.native_path import ResultUse
from flowmr.operators.calls.on_error import OnError, check_on_error
from flowmr.operators.context import Context
from flowmr.operators.elementwise.function_operator import FunctionOperator
from flowmr.operators.protocols import DEFAULT_CONCURRENCY, Operator
from flowmr.operators.sync_core import SyncStep


@dataclass(frozen=True)
class FunctionStep(SyncStep):
    """A step that applies a function to each record."""

    label: Label = field()
    function: Function
    on_error: OnError = "raise"
    concurrency: int | None = None
    rate: float | None = None
    gave_awaitable: bool = field(default=False, init=False, compare=False)

    # What the verb does with a result. With None, the function is never compiled.
    result_use: ClassVar[ResultUse | None] = ResultUse.KEY
    # Whether the verb has an `on_error` argument, for error messages to recommend.
    can_skip: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_on_error(self.label, self.on_error)
        check_positive_int(self.label, "concurrency", self.concurrency)
        rate: object = self.rate
        if rate is not None and not (is_number(rate) and 0 < float(rate) < math.inf):
            raise ConfigError(
                f"{self.label}: rate must be a number of calls a second, above 0, not {rate!r}"
            )

    def arguments(self, batch: Batch) -> Records:
        """What the function is given for each row."""
        return batch.records

    @abstractmethod
    def make_output(self, batch: Batch, results: Records) -> Batch:
        """The output for these rows and their results. If it raises, it is retried on halves."""

    def make_caller(self, context: Context) -> Caller:
        return Caller(
            self.label, self.function, context, self.result_use, skipping=self.on_error != "raise"
        )

    @property
    def waits(self) -> bool:
        capped = self.concurrency is not None or self.rate is not None
        return self.function.is_async or self.gave_awaitable or capped

    def mark_waiting(self) -> None:
        """In a worker: a plain function has returned something to await."""
        object.__setattr__(self, "gave_awaitable", True)

    def operators(self, context: Context) -> list[Operator[Batch]]:
        return [FunctionOperator(self, context)]

    def explain(self, options: Options) -> str:
        return f"{self.label}  [{self._describe_execution(options)}]"

    def _describe_execution(self, options: Options) -> str:
        if not self.waits:
            if self.result_use is None:
                return "Python: it is given whole batches"
            return describe_function(self.function, options, self.result_use)
        notes = []
        if self.function.is_async:
            notes.append(f"async, {self.concurrency or DEFAULT_CONCURRENCY} at a time")
        elif self.concurrency:
            notes.append(f"{self.concurrency} at a time")
        if self.rate:
            notes.append(f"{self.rate:g} calls a second")
        return "Python: " + ", ".join(notes)

"""A user's function, frozen when its verb is called, and the errors that name it."""

from __future__ import annotations

import inspect
import os
import sys
import traceback
from dataclasses import dataclass
from functools import partial
from typing import Any

from flowmr import pickling
from flowmr.batch import Batch
from flowmr.config.options import SMALL_BYTES
from flowmr.errors import PlanError, StepError, format_error, format_location, short_repr
from flowmr.kernels._native import Vector
from flowmr.operators.calls import capture
from flowmr.operators.calls.self_contained import is_self_contained


@dataclass(frozen=True)
class Label:
    """A verb as the user wrote it: `map(<lambda>) at visits.py:12`."""

    verb: str
    argument: str = ""
    site: str = ""

    @classmethod
    def here(cls, verb: str, argument: object = None) -> Label:
        """Label a call by the nearest frame outside flowmr."""
        frame = sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__", "").startswith("flowmr."):
            frame = frame.f_back
        name = "" if argument is None else getattr(argument, "__name__", type(argument).__name__)
        return cls(verb, name, f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}")

    def __str__(self) -> str:
        return f"{self.verb}({self.argument})" + (f" at {self.site}" if self.site else "")

    def failure(
        self, error: BaseException, batch: Batch | None = None, row: int = 0, advice: str = ""
    ) -> StepError:
        """The error to raise when this step raised `error` on a row of `batch`."""
        lines, record = [f"{self} failed"], None
        if batch is not None:
            record = batch.slice(row, row + 1).objects()[0]
            if isinstance(record, Vector):
                # For `map_batches`, a row is a whole chunk.
                record = record.to_list()
            if location := batch.origin(row):
                lines[0] += f" on {format_location(*location)}"
            lines.append(f"record: {short_repr(record)}")
        lines += [format_error(error), advice]
        _trim_traceback(error)
        text = "".join(traceback.format_exception(error))
        failure = StepError("\n  ".join(filter(None, lines)), str(self), record, text)
        failure.__cause__ = error
        return failure


@dataclass(frozen=True)
class Function:
    """A callable or a Job, with the values that it captured. Each `load` is a separate copy."""

    pickled: bytes
    # Declared with `async def`. Other functions may still turn out to give awaitables.
    is_async: bool = False
    # It is small, and a copy behaves in the caller's process as it would in a worker.
    is_self_contained: bool = False

    @classmethod
    def bind(cls, function: object, label: Label) -> Function:
        """Freeze a callable. Anything else is a PlanError."""
        if not callable(function):
            hint = "Pass the function itself, without calling it."
            if isinstance(function, str):
                hint = f"For a column, write lambda row: row[{function!r}]."
            raise PlanError(f"{label} needs a function, not {short_repr(function)}. {hint}")
        return cls.freeze(function, label)

    @classmethod
    def freeze(cls, value: object, label: Label) -> Function:
        """Freeze a Job, or anything else that holds functions."""
        try:
            return cls(
                capture.freeze(value), _is_async(value), is_self_contained(value, SMALL_BYTES)
            )
        except Exception as error:
            name, part = capture.find_unpicklable(value)
            subject = f"`{name}`" if name else "its function"
            advice = (
                f"{format_error(error)}\n  Let each worker make its own: "
                "handle = fm.resource(lambda: ...), then handle.get() in the function."
            )
            raise PlanError(
                f"{label} cannot be sent to the workers, because of {subject} "
                f"({type(part).__name__})\n  {error if isinstance(error, PlanError) else advice}"
            ) from error

    def load(self) -> Any:
        return pickling.loads(self.pickled)


def _trim_traceback(error: BaseException) -> None:
    """Drop flowmr's own frames from the top, so that it starts at the user's code."""
    entry = error.__traceback__
    while entry and entry.tb_frame.f_globals.get("__name__", "").startswith("flowmr."):
        entry = entry.tb_next
    error.__traceback__ = entry


def _is_async(function: object) -> bool:
    while isinstance(function, partial):
        function = function.func
    return any(
        inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each)
        for each in (function, type(function).__call__)
    )

"""A user's function, frozen when its verb is called, and the errors that name it."""

from __future__ import annotations

import inspect
import os
import sys
import threading
import traceback
from collections.abc import Callable
from dataclasses import field
from functools import partial
from typing import TYPE_CHECKING, Any

from flowmr import pickling
from flowmr.batch import Batch
from flowmr.config import SMALL_BYTES
from flowmr.errors import PlanError, StepError, format_error, format_location, short_repr
from flowmr.kernels._native import Vector
from flowmr.operators.calls import capture
from flowmr.operators.calls.self_contained import is_self_contained
from flowmr.operators.context import current
from flowmr.structs import struct

if TYPE_CHECKING:
    from flowmr.operators.calls.settings.roots import Roots
    from flowmr.operators.calls.tables.copies import Loans
    from flowmr.operators.calls.tables.table import Table

_LOCKS = type(threading.Lock()), type(threading.RLock())


@struct(frozen=True)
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


@struct(frozen=True)
class Function:
    """A callable or a Job, with the values that it captured. Each `load` is a separate copy."""

    pickled: bytes
    # Declared with `async def`. Other functions may still turn out to give awaitables.
    is_async: bool = False
    # It is small, and a copy behaves in the caller's process as it would in a worker.
    is_self_contained: bool = False
    # The large containers that `pickled` names by number.
    tables: tuple[Table, ...] = ()
    allows_stand_ins: bool = False
    # The handles of the random generators that it captured.
    generators: tuple[object, ...] = field(default=(), compare=False)
    # Where the search for modules' settings starts. None once the function has been pickled.
    roots: Roots | None = field(default=None, compare=False)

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
        generators: dict[object, object] = {}
        token = pickling.captured.set(generators)
        try:
            pickled, tables, allows_stand_ins, roots = capture.freeze(value)
            is_small = sum(len(table.read()) for table in tables) <= SMALL_BYTES
            is_contained = is_small and is_self_contained(value, SMALL_BYTES)
            is_async, handles = _is_async(value), tuple(generators.values())
            return cls(pickled, is_async, is_contained, tables, allows_stand_ins, handles, roots)
        except Exception as error:
            name, part = capture.find_unpicklable(value)
            subject = f"`{name}`" if name else "its function"
            advice = f"{format_error(error)}\n  Let each worker make its own: {_advise(part)}"
            raise PlanError(
                f"{label} cannot be sent to the workers, because of {subject} "
                f"({type(part).__name__})\n  {error if isinstance(error, PlanError) else advice}"
            ) from error
        finally:
            pickling.captured.reset(token)

    def load(self) -> Any:
        if not self.tables:
            return pickling.loads(self.pickled)
        if loans := _find_loans():
            return self._thaw(lambda n: loans.borrow(self.tables[n], (id(self), n)))
        return self._thaw(lambda n: self.tables[n].load())

    def load_to_inspect(self) -> Any:
        """A copy that must not be called, since it may share its tables with an earlier `load`."""
        if not (self.tables and (loans := _find_loans())):
            return self.load()
        return self._thaw(lambda n: loans.peek(self.tables[n], (id(self), n)))

    def load_with_stand_ins(self) -> Any:
        """A copy for the compiler alone, whose tables are not loaded; or None."""
        if not (self.allows_stand_ins and (loans := _find_loans())):
            return None
        try:
            return self._thaw(lambda n: loans.stand_in(self.tables[n]))
        except Exception:  # A captured object uses a table as it is unpickled.
            return None

    def load_for_digest(self) -> Any:
        """The copy that a job's digest describes, which is the same with tables as without."""
        from flowmr.pickling.captured_generators import loading_frozen_states

        with loading_frozen_states():
            return self._thaw(lambda n: self.tables[n].load(), lambda n: self.tables[n].read())

    def _thaw(self, load: Callable[[int], Any], read: Callable[[int], bytes] | None = None) -> Any:
        return capture.Thawer(self.pickled, load, read).load()


def _advise(part: object) -> str:
    if isinstance(part, _LOCKS):
        # `resource` enters a context manager, which would take the lock for the whole run.
        made = "contextlib.nullcontext(threading.Lock())"
        return f"handle = fm.resource(lambda: {made}), then `with handle.get():` in the function."
    return "handle = fm.resource(lambda: ...), then handle.get() in the function."


def _find_loans() -> Loans | None:
    """Only a run can borrow tables, since they are given back when it ends."""
    from flowmr.operators.calls.tables.copies import Loans

    context = current.get()
    return Loans.of(context) if context else None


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

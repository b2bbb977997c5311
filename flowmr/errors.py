"""The errors that users see. Each says where, what, and what to do."""

import reprlib
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class FlowError(Exception):
    """The base of every error that flowmr raises."""

    __module__ = "flowmr"


class ConfigError(FlowError):
    """An option, an argument or a checkpoint that cannot be used."""

    __module__ = "flowmr"


class PlanError(FlowError):
    """A flow that cannot run as it was built. Raised before any work."""

    __module__ = "flowmr"


class InputError(FlowError):
    """Input that cannot be read. `path` and `line` say where, when they are known."""

    __module__ = "flowmr"

    def __init__(self, message: str, path: str | None = None, line: int | None = None) -> None:
        super().__init__(message)
        self.path = path
        self.line = line

    def __str__(self) -> str:
        message = super().__str__()
        return f"{format_location(self.path, self.line)}: {message}" if self.path else message


class OutputError(FlowError):
    """Records that cannot be written, or a place that cannot take them."""

    __module__ = "flowmr"


class StepError(FlowError):
    """A function raised. The exception is `__cause__`; `traceback` is the worker's, as text."""

    __module__ = "flowmr"

    def __init__(
        self, message: str, step: str = "", record: Any = None, traceback: str = ""
    ) -> None:
        super().__init__(message)
        self.step = step
        self.record = record
        self.traceback = traceback


class WorkerError(FlowError):
    """A worker process died, and the run could not make up for it."""

    __module__ = "flowmr"


def format_location(path: str, line: int | None) -> str:
    """A position in a file, as messages show it."""
    return path if line is None else f"{path}, line {line:,}"


class _ShortRepr(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxstring = self.maxother = 200
        self.maxdict = self.maxlist = self.maxtuple = 20

    def repr1(self, x: Any, level: int) -> str:
        try:
            return super().repr1(x, level)
        except Exception:
            return object.__repr__(x)


def short_repr(value: object) -> str:
    """A short `repr`, even of a value that is huge or deep, or whose `__repr__` is broken."""
    return _ShortRepr().repr(value)


def format_error(error: BaseException) -> str:
    """An exception's type and message, even if its `__str__` is broken."""
    return "".join(traceback.format_exception_only(error)).strip()


@contextmanager
def translate_errors(make: Callable[[str], FlowError]) -> Iterator[None]:
    """Turns what a file system or a decompressor raises, whatever its class, into `make(cause)`."""
    try:
        yield
    except (FlowError, MemoryError):
        raise
    except Exception as error:
        raise make(getattr(error, "strerror", None) or format_error(error)) from error


def without_frames(error: BaseException) -> BaseException:
    """A FlowError's message says where it arose, so the driver's frames would be noise."""
    return error.with_traceback(None) if isinstance(error, FlowError) else error

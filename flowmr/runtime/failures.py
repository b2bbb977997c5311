"""Carries an error to the driver, however awkward its cause and its record are to pickle."""

from __future__ import annotations

import traceback
from contextlib import suppress
from typing import Any

from flowmr import pickling
from flowmr.errors import FlowError, StepError, format_error
from flowmr.pickling.standard_types import rebuild_exception, write_state
from flowmr.structs import struct


class WorkerTraceback(Exception):
    """Shows the worker's traceback above an exception that was raised there."""

    def __str__(self) -> str:
        return f"\n{self.args[0].rstrip()}"


@struct(frozen=True)
class Failure:
    """An error in pieces that are sure to unpickle."""

    error: bytes
    cause: bytes | None
    record: bytes | None
    traceback: str

    @classmethod
    def of(cls, error: BaseException) -> Failure:
        if not isinstance(error, FlowError):
            return cls.of_plain(error)
        record = None
        if isinstance(error, StepError):
            record = _pickle_if_intact(error.record) or pickling.dumps(
                object.__repr__(error.record)
            )
            error.record = None
        cause = error.__cause__
        if cause is None:
            return cls(_pickle_exception(error), None, record, "")
        return cls(_pickle_exception(error), _pickle_exception(cause), record, _trace(cause))

    @classmethod
    def of_plain(cls, error: BaseException) -> Failure:
        """It keeps its cause only as text, and is not changed."""
        return cls(_pickle_exception(error), None, None, _trace(error))

    def rebuild(self) -> BaseException:
        error: BaseException = pickling.loads(self.error)
        if self.record and isinstance(error, StepError):
            error.record = pickling.loads(self.record)
        innermost = error
        if self.cause:
            innermost = error.__cause__ = pickling.loads(self.cause)
        if self.traceback:
            innermost.__cause__ = WorkerTraceback(self.traceback)
        return error


def _trace(error: BaseException) -> str:
    return "".join(traceback.format_exception(error))


def _pickle_if_intact(value: object) -> bytes | None:
    """None unless the pickle loads again and, for an exception, keeps its message."""
    with suppress(Exception):
        data = pickling.dumps(value)
        copy = pickling.loads(data)
        if not isinstance(value, BaseException) or format_error(copy) == format_error(value):
            return data
    return None


def _pickle_exception(error: BaseException) -> bytes:
    """The exception itself; else one of its class, built without its constructor; else its text."""
    if data := _pickle_if_intact(error):
        return data
    arguments = error.args if _pickle_if_intact(error.args) else (str(error),)
    state = {name: value for name, value in vars(error).items() if _pickle_if_intact(value)}
    bare = _WithoutConstructor(type(error), arguments, state)
    return _pickle_if_intact(bare) or pickling.dumps(Exception(format_error(error)))


@struct()
class _WithoutConstructor:
    kind: type[BaseException]
    arguments: tuple[Any, ...]
    state: dict[str, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return rebuild_exception, (self.kind, self.arguments), self.state, None, None, write_state

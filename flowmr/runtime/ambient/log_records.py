"""Carries a log record to the caller, however awkward its arguments are to pickle.

A record keeps its `msg`, `args` and extras where it can, since filters and formatters read them.
Their text goes too, for when it cannot.
"""

from __future__ import annotations

import io
import logging
from contextlib import suppress
from typing import Any

from flowmr import pickling
from flowmr.runtime.failures import Failure

_ATOMS = frozenset({type(None), bool, int, float, str, bytes})
# An argument may be an object with a short text and a huge state.
_MAX_PICKLE_BYTES = 64 << 10
_FORMATTER = logging.Formatter()


def pack_record(record: logging.LogRecord) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Its fields as built-in values; and the pickles of those that had to become text."""
    fields, pickles = vars(record).copy(), {}
    arguments, error = fields.pop("args"), fields.pop("exc_info")
    is_plain = type(arguments) is tuple and _ATOMS.issuperset(map(type, arguments))
    if not (is_plain and type(record.msg) is str):
        fields["msg"], pickles["msg"] = _format_message(record), _pickle((record.msg, arguments))
        arguments = ()
    if not _ATOMS.issuperset(map(type, fields.values())):
        for name, value in fields.items():
            if type(value) not in _ATOMS:
                fields[name], pickles[name] = _format_value(value), _pickle(value)
    if error:
        fields["exc_text"] = record.exc_text or _FORMATTER.formatException(error)
        if error[1] is not None:
            pickles["exc_info"] = pickling.dumps(Failure.of_plain(error[1]))
    return fields | {"args": arguments}, pickles


def unpack_record(fields: dict[str, Any], pickles: dict[str, bytes]) -> logging.LogRecord:
    # The caller's record factory may add fields, and this one counts from the caller's start.
    del fields["relativeCreated"]
    names = "name", "levelno", "pathname", "lineno", "msg", "args"
    record = logging.getLogRecordFactory()(*map(fields.get, names), None, fields["funcName"])
    vars(record).update(fields)
    for name, pickled in pickles.items():
        with suppress(Exception):
            value = pickling.loads(pickled)
            if name == "exc_info":
                error = value.rebuild()
                record.exc_info = type(error), error, None
            elif name != "msg":
                setattr(record, name, value)
            else:
                record.msg, record.args = value
                if _format_message(record) != fields["msg"]:
                    record.msg, record.args = fields["msg"], ()
    return record


def _format_message(record: logging.LogRecord) -> str:
    try:
        return record.getMessage()
    except Exception:
        return f"{_format_value(record.msg)} % {_format_value(record.args)}"


def _format_value(value: object) -> str:
    try:
        return str.__str__(str(value))
    except Exception:
        return object.__repr__(value)


class _SmallFile(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > _MAX_PICKLE_BYTES:
            raise OverflowError
        return super().write(data)


def _pickle(value: object) -> bytes:
    """Empty if it cannot be pickled, or is too large."""
    try:
        pickling.Pickler(file := _SmallFile(), False).dump(value)
    except Exception:
        return b""
    return file.getvalue()

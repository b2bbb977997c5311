"""What `date`, `time` and `datetime` mean in `types=`: ISO 8601, and unambiguous spellings."""

import re
from collections.abc import Callable
from datetime import date, datetime, time
from types import BuiltinFunctionType
from typing import Any

_DATE = r"\d{4}(?:-\d\d-\d\d|\d{4}|-?W\d\d(?:-?\d)?)"
_TIME = r"\d\d(?::?\d\d(?::?\d\d(?:[.,]\d+)?)?)?(?:Z|[+-]\d\d(?::?\d\d){0,2})?"
# `fromisoformat` takes more: it can read a Unix time as a date in the 1700s, and 12.30 as noon.
_SPELLINGS: dict[Any, str] = {date: _DATE, time: f"T?{_TIME}", datetime: f"{_DATE}(?:[T ]{_TIME})?"}
_EXAMPLES: dict[Any, str] = {date: "2024-02-29", time: "13:30:00", datetime: "2024-02-29 13:30:00"}
_MONTHS = "january february march april may june july august september october november december"
_YEAR, _DAY, _NAME = r"(?P<year>\d{4})", r"(?P<day>\d\d?)", r"(?P<month>[A-Za-z]{3,9})\.?"
# The year comes first, or the month has a name, so day and month cannot be mistaken.
_OTHER_DATES = (
    rf"{_YEAR}([-/.])(?P<month>\d\d?)\2{_DAY}",
    rf"{_DAY}\.?[- /]{_NAME}[- /]{_YEAR}",
    rf"{_NAME} {_DAY},? {_YEAR}",
)


def find_iso_class(function: object) -> Any:
    """The one of those classes that `function` is, or whose `fromisoformat` it is; or None."""
    if isinstance(function, BuiltinFunctionType) and function.__name__ == "fromisoformat":
        function = function.__self__
    return next((cls for cls in _SPELLINGS if cls is function), None)


def make_iso_parser(cls: Any) -> Callable[[str], Any]:
    fits = re.compile(_SPELLINGS[cls]).fullmatch

    def parse(cell: str) -> Any:
        if not (text := cell.strip()):
            return None
        if not fits(text) and not fits(text := _respell(cls, text)):
            raise ValueError(f"not ISO 8601, such as {_EXAMPLES[cls]}")
        return cls.fromisoformat(text)

    return parse


def _respell(cls: type, text: str) -> str:
    """The text as ISO 8601, if it can mean only one thing."""
    if cls is time:
        return _respell_time(text)
    for pattern in _OTHER_DATES:
        if found := re.fullmatch(pattern + r"(?:,?[ T](?P<time>.+))?", text):
            month, clock = found["month"].lower(), _respell_time(found["time"] or "")
            for number, name in enumerate(_MONTHS.split(), 1):
                month = str(number) if name.startswith(month) else month
            # A spreadsheet writes a date as its midnight.
            if cls is date and re.fullmatch(r"00:00(:00(\.0+)?)?", clock):
                clock = ""
            return f"{found['year']}-{month:0>2}-{found['day']:0>2} {clock}".rstrip()
    return text


def _respell_time(text: str) -> str:
    found = re.fullmatch(r"(\d\d?)(:\d\d(?::\d\d(?:\.\d+)?)?)\s?([AaPp][Mm]|UTC)?", text)
    if not found:
        return text
    hour, rest, suffix = int(found[1]), found[2], (found[3] or "").upper()
    if suffix in ("AM", "PM"):
        if not 1 <= hour <= 12:
            return text
        hour = hour % 12 + 12 * (suffix == "PM")
    return f"{hour:02}{rest}{'Z' * (suffix == 'UTC')}"

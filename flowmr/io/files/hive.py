"""`name=value` directories, spelled as Hive, Spark, DuckDB and pyarrow spell them."""

import datetime
import decimal
import re
from collections.abc import Sequence
from itertools import takewhile
from urllib.parse import unquote

from flowmr.errors import OutputError

NULL = "__HIVE_DEFAULT_PARTITION__"
_UNSAFE = re.compile(r"""[\x00-\x1f\x7f"#%'*/:=?\\\[\]^{}<>|]""")
_LONGEST_NAME = 255


def directory_of(names: Sequence[str], values: Sequence[object]) -> str:
    """The relative path, with a final slash, of the rows that have these values."""
    return "".join(_segment(name, value) + "/" for name, value in zip(names, values, strict=True))


def partitions_in(path: str) -> dict[str, str | None]:
    """The names and values of the unbroken run of such directories that a file is in."""
    inner_first = reversed(path.split("/")[:-1])
    segments = list(takewhile(lambda segment: "=" in segment[1:], inner_first))
    pairs = (segment.split("=", 1) for segment in reversed(segments))
    return {unquote(name): None if value == NULL else unquote(value) for name, value in pairs}


def _segment(name: str, value: object) -> str:
    # Readers pass over directories that begin with "_" or ".".
    label = re.sub(r"^[_.]", _percent, _UNSAFE.sub(_percent, name))
    segment = f"{label}={_spell(name, value)}"
    try:
        fits = len(segment.encode()) <= _LONGEST_NAME
    except UnicodeEncodeError:
        fits = False
    if not fits:
        raise OutputError(
            f"{value!r:.80} in column {name!r} cannot name a directory, which takes at most "
            f"{_LONGEST_NAME} bytes of valid Unicode. Partition by a shorter value."
        )
    return segment


def _spell(name: str, value: object) -> str:
    if value is None:
        return NULL
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        text = str.__str__(value)
        return "%5F" + NULL[1:] if text == NULL else _UNSAFE.sub(_percent, text)
    if isinstance(value, float | datetime.date | decimal.Decimal) or hasattr(value, "__index__"):
        return _UNSAFE.sub(_percent, str(value))
    raise OutputError(
        f"a {type(value).__name__} in column {name!r} cannot name a directory. "
        "Partition by text, a number or a date."
    )


def _percent(match: re.Match[str]) -> str:
    return f"%{ord(match[0]):02X}"

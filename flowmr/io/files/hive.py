"""Partition directories, `name=value`, as Hive, Spark, DuckDB and pyarrow write them."""

import datetime
import re
from collections.abc import Sequence
from itertools import takewhile
from urllib.parse import unquote

from flowmr.errors import OutputError

NULL = "__HIVE_DEFAULT_PARTITION__"
_UNSAFE = r"""[\x00-\x1f\x7f"#%'*/:=?\\\[\]^{}<>|]"""
_MAX_NAME_BYTES = 255
_PLAIN_INT = r"0|-?[1-9][0-9]{0,17}"


def format_partition_path(names: Sequence[str], values: Sequence[object]) -> str:
    """The relative path, with a final slash, of the rows that have these values."""
    return "".join(
        _format_directory(name, value) + "/" for name, value in zip(names, values, strict=True)
    )


def parse_partition_path(path: str) -> dict[str, str | None]:
    """The names and values of the partition directories directly above a file."""
    inner_first = reversed(path.split("/")[:-1])
    directories = list(takewhile(lambda directory: "=" in directory[1:], inner_first))
    pairs = (directory.split("=", 1) for directory in reversed(directories))
    return {unquote(name): None if value == NULL else unquote(value) for name, value in pairs}


def find_text_partitions(paths: Sequence[str]) -> frozenset[str]:
    """The partition columns that are not plain integers in all these paths."""
    pairs = {pair for path in paths for pair in parse_partition_path(path).items()}
    return frozenset(
        name for name, text in pairs if text is not None and not re.fullmatch(_PLAIN_INT, text)
    )


def infer_value(name: str, text: str | None, text_partitions: frozenset[str]) -> int | str | None:
    """The value of a partition column whose type is not known."""
    return text if text is None or name in text_partitions else int(text)


def _format_directory(name: str, value: object) -> str:
    # Readers skip directories that begin with "_" or ".".
    label = re.sub(r"^[_.]", _escape, re.sub(_UNSAFE, _escape, name))
    directory = f"{label}={_format_value(name, value)}"
    try:
        fits = len(directory.encode()) <= _MAX_NAME_BYTES
    except UnicodeEncodeError:
        fits = False
    if not fits:
        raise OutputError(
            f"{value!r:.80} in column {name!r} cannot name a directory, which takes at most "
            f"{_MAX_NAME_BYTES} bytes of valid Unicode. Partition by another value."
        )
    return directory


def _format_value(name: str, value: object) -> str:
    if value is None:
        return NULL
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        text = str.__str__(value)
        return "%5F" + NULL[1:] if text == NULL else re.sub(_UNSAFE, _escape, text)
    from decimal import Decimal

    if isinstance(value, float | datetime.date | Decimal) or hasattr(value, "__index__"):
        return re.sub(_UNSAFE, _escape, str(value))
    raise OutputError(
        f"a {type(value).__name__} in column {name!r} cannot name a directory. "
        "Partition by text, a number or a date."
    )


def _escape(match: re.Match[str]) -> str:
    return f"%{ord(match[0]):02X}"

"""JSON Lines: one record to a line, and no schema to agree on."""

from __future__ import annotations

import dataclasses
import datetime
import enum
import math
import re
import sys
from collections.abc import Mapping
from typing import Any

from flowmr.batch import Records
from flowmr.errors import OutputError
from flowmr.formats.protocols import FileOutput
from flowmr.io.columns import get_fields
from flowmr.kernels._native import Vector, any_deeper, format_json_lines
from flowmr.operators.records import objects, vectorise

# orjson enforces this depth for lists and dicts, but overruns its buffer on deeper tuples.
_JSON_DEPTH = 254
_DATE_OR_TIME = (datetime.date, datetime.time)
_SURROGATE = r"[\ud800-\udfff]"


class JsonOutput(FileOutput):
    """A kernel encodes the common types, and orjson a batch that has any other."""

    action = "write_jsonl"
    extension = ".jsonl"

    def encode(self, records: Records) -> tuple[None, bytes]:
        vector = vectorise(records)
        lines = format_json_lines(vector, _list_fields) if isinstance(vector, Vector) else None
        return None, _format_objects(objects(records)) if lines is None else lines


def _list_fields(cls: type) -> tuple[str, ...] | None:
    """The keys that `get_fields` gives for every instance, if they are a dataclass's fields."""
    if not dataclasses.is_dataclass(cls) or issubclass(cls, Mapping):
        return None
    return tuple(each.name for each in dataclasses.fields(cls))


def _format_objects(records: list[Any]) -> bytes:
    """Checks what orjson gives, since it writes NaN as null, and refuses some text and ints."""
    import orjson
    from orjson import dumps, loads

    if any_deeper(records, _JSON_DEPTH):
        raise OutputError(f"it holds itself, or nests past {_JSON_DEPTH} levels of JSON")
    options = orjson.OPT_APPEND_NEWLINE | orjson.OPT_PASSTHROUGH_DATACLASS
    # orjson would round a zone's offset to minutes, and write a time's `.040000` as `.40000`.
    options |= orjson.OPT_PASSTHROUGH_DATETIME
    lines = bytearray()
    for record in records:
        try:
            line = dumps(record, _format_date_or_time, options)
            exact = b"null" not in line or loads(line) == record
        except (TypeError, ValueError):
            exact = False
        try:
            lines += line if exact else dumps(_to_plain(record), None, options)
        except (TypeError, ValueError, RecursionError) as error:
            raise OutputError(f"it cannot be spelled as JSON: {error}") from None
    return bytes(lines)


def _format_date_or_time(value: object) -> str:
    if isinstance(value, _DATE_OR_TIME):
        return value.isoformat()
    raise TypeError


def _to_plain(value: Any) -> Any:
    """`value` in the types that orjson writes exactly."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return _keep_verbatim(_quote_surrogates(value)) if _has_surrogate(value) else value
    if isinstance(value, _DATE_OR_TIME):
        return value.isoformat()
    if isinstance(value, enum.Enum):
        return _to_plain(value.value)
    if isinstance(value, int):
        return value if -(1 << 63) <= value < 1 << 64 else _keep_verbatim(int.__repr__(value))
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else _refuse_number(value)
    if isinstance(value, list | tuple):
        return [_to_plain(item) for item in value]
    if (fields := get_fields(value)) is not None:
        plain = {_format_key(key): _to_plain(item) for key, item in fields.items()}
        if len(plain) < len(fields):
            raise OutputError("two keys of a dict would have the same name in JSON")
        return _keep_verbatim(_format_dict(plain)) if any(map(_has_surrogate, plain)) else plain
    if _is_instance(value, "decimal", "Decimal"):
        return _keep_verbatim(str(value)) if value.is_finite() else _refuse_number(value)
    if _is_instance(value, "uuid", "UUID"):
        return str(value)
    if (_is_instance(value, "numpy", "generic") or _is_instance(value, "numpy", "ndarray")) and (
        value.dtype.kind in "biufUO" and value.dtype.char != "g"
    ):
        return _to_plain(value.tolist())
    raise OutputError(
        f"JSON has no {type(value).__name__}. Convert it to text, a number, a list or a dict first."
    )


def _is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance`, without importing a module that no record uses."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _format_key(key: object) -> str:
    """A dict's key as text, as the `json` module would write it."""
    import orjson

    while isinstance(key, enum.Enum) and not isinstance(key, str):
        key = key.value
    plain = key if isinstance(key, str) else _to_plain(key)
    if isinstance(plain, list) or get_fields(key) is not None:
        raise OutputError(f"JSON has no name for the key {key!r:.80}. Convert it to text first.")
    return str.__str__(plain) if isinstance(plain, str) else orjson.dumps(plain).decode().strip('"')


def _has_surrogate(text: str) -> bool:
    return not text.isascii() and re.search(_SURROGATE, text) is not None


def _quote_surrogates(text: str) -> bytes:
    """UTF-8 cannot spell a surrogate, so orjson refuses it, but JSON has an escape for one."""
    import json

    if re.search(r"[\ud800-\udbff][\udc00-\udfff]", text):
        raise OutputError(
            "it holds both halves of a surrogate pair, which would be read back as one character. "
            'Join them first, by text.encode("utf-16", "surrogatepass").decode("utf-16").'
        )
    return json.dumps(text, ensure_ascii=False).encode(errors="backslashreplace")


def _format_dict(plain: dict[str, Any]) -> bytes:
    """For keys that orjson refuses."""
    from orjson import dumps

    entries = (_quote_surrogates(key) + b":" + dumps(item) for key, item in plain.items())
    return b"{" + b",".join(entries) + b"}"


def _keep_verbatim(text: str | bytes) -> object:
    import orjson

    return orjson.Fragment(text)


def _refuse_number(value: object) -> None:
    raise OutputError(f"JSON has no {value}. Replace it, with None for example, before writing.")

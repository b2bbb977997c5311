"""Texts of JSON as what `json.loads` gives for each. A kernel makes vectors, and orjson objects.

orjson silently makes a float of an integer beyond 64 bits, and refuses NaN and lone surrogates,
which `json` writes. So `json` reads a text that may hold such an integer, or that orjson refuses.
"""

from __future__ import annotations

import json
import re
from functools import partial
from itertools import accumulate
from typing import Any

import orjson

from flowmr.errors import InputError
from flowmr.io.files.byte_stream import ByteStream
from flowmr.io.files.charset import Encoding
from flowmr.io.lines.bad_records import BadRecord
from flowmr.io.lines.rows import RowParser
from flowmr.io.lines.segments import BOM, TextSegment
from flowmr.kernels._native import Vector, holds_bytes, parse_json_lines
from flowmr.pushdown import Pushdown

# Deeper values could not be pickled, compared or written within Python's recursion limit.
MAX_DEPTH = 200
# Dicts take many times the memory of their text, so Python parses this much at a time.
PYTHON_SEGMENT = 64 << 10

_ZEROED = bytes.maketrans(b"123456789", b"0" * 9)
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_DEPTH_CHANGES = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}


class JsonParser(RowParser):
    def may_have_key(self, name: str, segment: TextSegment) -> bool:
        """False only if no string in the text is `name`, however it is escaped."""
        holds = partial(holds_bytes, segment.memory, segment.size)
        if not re.fullmatch(r"[\w .-]+", name, re.ASCII) or holds(f'"{name}"'.encode()):
            return True
        escapes = rb"\\u00(?i:%b)" % name.encode().hex("|").encode()
        return holds(b"\\u00") and re.search(escapes, segment.data) is not None


def skip_byte_order_mark(stream: ByteStream, encoding: Encoding) -> None:
    if (
        encoding.utf8
        and not stream.skip_prefix(BOM)
        and (stream.skip_prefix(b"\xff\xfe") or stream.skip_prefix(b"\xfe\xff"))
    ):
        # Otherwise `on_error` would skip every record of such a file.
        cause = UnicodeError("it begins with the mark of UTF-16")
        raise InputError(encoding.explain_error(cause), stream.file.name, 1)


def parse_natively(texts: Vector | None, pushdown: Pushdown) -> tuple[Vector, list[int]] | None:
    """The values of the texts that the kernel can read, and the numbers of the others."""
    if texts is None:
        return None
    pruned = None
    if pushdown.columns is not None:
        pruned = parse_json_lines(texts, tuple(sorted(pushdown.columns)), pushdown.optional)
    return pruned or parse_json_lines(texts, None, frozenset())


def parse_all(texts: list[bytes], whole: bytes, encoding: Encoding) -> list[Any] | None:
    """None if any text is blank or bad, or needs the `json` module. `whole` holds them all."""
    if not (encoding.utf8 or whole.isascii()) or _may_overflow(whole):
        return None
    if any(_is_too_deep(text) for text in texts if len(text) > 2 * MAX_DEPTH):
        return None
    try:
        return list(map(orjson.loads, texts))
    except orjson.JSONDecodeError:
        return None


def parse_value(data: bytes, encoding: Encoding) -> Any:
    """Raises JSONDecodeError for bad syntax, and BadRecord for any other fault."""
    if len(data) > MAX_DEPTH and _is_too_deep(data):
        raise BadRecord(f"this value is nested deeper than the limit of {MAX_DEPTH} levels.")
    try:
        text = encoding.decode(data)
        if not _may_overflow(data):
            try:
                return orjson.loads(text)
            except orjson.JSONDecodeError:
                pass
        return json.loads(text)
    except UnicodeDecodeError as error:
        raise BadRecord(encoding.explain_error(error)) from None
    except json.JSONDecodeError:
        raise
    except ValueError as error:
        raise BadRecord(f"a number cannot be read ({error}).") from None


def quote_near(text: str, position: int) -> str:
    return repr(text[max(0, position - 30) : position + 30])


def _may_overflow(data: bytes) -> bool:
    """Whether there is a run of digits that could be outside -2**63 to 2**64."""
    zeroed = data.translate(_ZEROED)
    return b"0" * 19 in zeroed and (b"0" * 20 in zeroed or b"-" + b"0" * 19 in zeroed)


def _is_too_deep(text: bytes) -> bool:
    if text.count(b"[") + text.count(b"{") <= MAX_DEPTH:
        return False
    brackets = _STRING.sub(b"", text).translate(None, _NOT_BRACKETS)
    return any(map(MAX_DEPTH.__lt__, accumulate(map(_DEPTH_CHANGES.__getitem__, brackets))))

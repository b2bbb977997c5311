"""Lines of raw bytes, and their keys.

A vector's text must be UTF-8, so bytes travel as *raw text*, in which each byte is the code point
with the same number. That keeps their order, and leaves ASCII as it is.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from flowmr.batch import Records
from flowmr.kernels._native import (
    KeyTable,
    Vector,
    bundle_lines,
    cut_keys,
    narrow_lines,
    split_lines,
    widen_bytes,
)


def with_line_feeds(data: bytes) -> bytes:
    """Whole lines, each ending in LF. To Hadoop, CRLF and a lone CR end a line too."""
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data if data.endswith(b"\n") else data + b"\n"


def split_at_lines(data: bytes, size: int) -> Iterator[bytes]:
    """Whole lines, cut so that each piece has `size` bytes, or up to about twice as many."""
    start = 0
    while len(data) - start >= 2 * size and (end := data.find(b"\n", start + size - 1) + 1):
        yield data[start:end]
        start = end
    if start < len(data):
        yield data[start:]


def to_bytes(lines: Records) -> bytes:
    """Lines of raw text as their original bytes, each ending in LF."""
    assert isinstance(lines, Vector)
    return narrow_lines(lines)


def vector_of(values: list[str] | list[int]) -> Vector:
    vector = Vector.from_list(values)
    assert vector is not None
    return vector


class KeyedLines(NamedTuple):
    keys: Vector
    # Each is the key, a separator and the value.
    lines: Vector

    def bundle_by_key(self) -> KeyedLines:
        """One row for each key, which holds all of its lines."""
        groups, firsts = KeyTable(os.urandom(16)).insert(self.keys)
        return KeyedLines(self.keys.take(firsts), bundle_lines(self.lines, groups, len(firsts)))


@dataclass(frozen=True)
class KeyRule:
    """The key is a line's first `fields`, or the whole line if it has no more than those."""

    separator: str = "\t"
    fields: int = 1

    def cut(self, data: bytes, new_separator: str) -> KeyedLines:
        """Each line's key, and the line with `new_separator` after that key."""
        lines = split_lines(*widen_bytes(data))
        assert lines is not None
        return KeyedLines(*cut_keys(lines, vector_of([self.separator, new_separator]), self.fields))


class CombinedKeyRule(KeyRule):
    """For a combiner's output, in which a separator follows every key, even one with few fields."""

    def cut(self, data: bytes, new_separator: str) -> KeyedLines:
        # A line with too few separators gains one.
        if self.fields == 1 or len(to_bytes(super().cut(data, self.separator).lines)) == len(data):
            return super().cut(data, new_separator)
        keys, lines = [], []
        for line in data.decode("latin-1").split("\n")[:-1]:
            fields = line.split(self.separator, self.fields)
            value = fields.pop() if len(fields) > 1 else ""
            keys.append(self.separator.join(fields))
            lines.append(keys[-1] + new_separator + value)
        return KeyedLines(vector_of(keys), vector_of(lines))

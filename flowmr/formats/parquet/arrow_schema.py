"""The schema that Arrow's writers leave in a Parquet file, as a FlatBuffer.

It can give a column a meaning that Parquet's own types do not show: a duration looks like an int.
"""

from __future__ import annotations

import struct
from binascii import a2b_base64
from collections.abc import Mapping
from typing import NamedTuple

# Schema.fbs numbers the types, and the fields of each table.
_PLAIN_TYPES = {2: "Int", 3: "FloatingPoint", 5: "Utf8", 6: "Bool", 20: "LargeUtf8", 24: "Utf8View"}
_MESSAGE_HEADER, _SCHEMA_FIELDS, _FIELD_TYPE, _FIELD_NOTES, _NOTE_KEY = 2, 1, 2, 6, 0


def plain_fields(notes: Mapping[bytes, bytes], count: int) -> list[bool]:
    """For each of a file's `count` columns, whether it is no more than it seems."""
    if b"ARROW:schema" not in notes:
        return [True] * count
    message = a2b_base64(notes[b"ARROW:schema"]).removeprefix(b"\xff" * 4)[4:]
    schema = _Place(message, 0).target().field(_MESSAGE_HEADER)
    fields = _tables(schema and schema.target().field(_SCHEMA_FIELDS))
    return list(map(_is_plain, fields)) if len(fields) == count else [False] * count


class _Place(NamedTuple):
    data: bytes
    offset: int

    def number(self, form: str) -> int:
        return int(struct.unpack_from(form, self.data, self.offset)[0])

    def after(self, distance: int) -> _Place:
        return _Place(self.data, self.offset + distance)

    def target(self) -> _Place:
        return self.after(self.number("<I"))

    def field(self, number: int) -> _Place | None:
        """A field of the table that begins here, unless it was left out."""
        directory, entry = self.after(-self.number("<i")), 4 + 2 * number
        distance = directory.after(entry).number("<H") if entry < directory.number("<H") else 0
        return self.after(distance) if distance else None


def _tables(pointer: _Place | None) -> list[_Place]:
    if pointer is None:
        return []
    vector = pointer.target()
    return [vector.after(4 + 4 * index).target() for index in range(vector.number("<I"))]


def _is_plain(field: _Place) -> bool:
    kind = field.field(_FIELD_TYPE)
    keys = filter(None, (note.field(_NOTE_KEY) for note in _tables(field.field(_FIELD_NOTES))))
    extended = any(field.data.startswith(b"ARROW:extension", k.target().offset + 4) for k in keys)
    return kind is not None and kind.number("B") in _PLAIN_TYPES and not extended

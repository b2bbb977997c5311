"""A vector that processes can share: it pickles its arrays out of band, and reads them in place."""

from __future__ import annotations

from typing import Any

from flowmr.kernels._native import Vector, export_column, take_mapped
from flowmr.structs import struct


@struct(frozen=True)
class MappedVector:
    """Rows can only be taken from it. Each process copies any column that is not flat."""

    # Once there are arrays, this has no rows, and gives only their shape.
    _vector: Vector
    _arrays: tuple[Any, Any] | None = None
    _length: int = 0
    _fields: tuple[MappedVector, ...] = ()

    def __len__(self) -> int:
        return self._length if self._arrays else len(self._vector)

    def take(self, rows: Vector) -> Vector:
        if not self._arrays:
            return self._vector.take(rows)
        fields = tuple(field.take(rows) for field in self._fields)
        return take_mapped(self._vector, self._length, self._arrays, fields, rows)

    def __reduce__(self) -> tuple[Any, ...]:
        vector = self._vector
        assert not self._arrays, "only the process that built it can pickle it"
        if (arrays := export_column(vector)) is None:
            return MappedVector, (vector,)
        fields = tuple(map(MappedVector, vector.children))
        return MappedVector, (vector.slice(0, 0).compact(), arrays, len(vector), fields)


def is_flat(vector: Vector) -> bool:
    """Whether processes would share all of it."""
    return vector.kind not in ("list", "mixed", "decimal") and all(map(is_flat, vector.children))

"""A vector that processes can share: it pickles its arrays out of band, and reads them in place."""

from __future__ import annotations

from flowmr.kernels._native import Vector, export_column, take_mapped


class MappedVector:
    """Rows can only be taken from it. Each process copies any column that is not flat."""

    def __init__(self, vector: Vector) -> None:
        self._length = len(vector)
        self._arrays = export_column(vector)
        # With arrays, this is only the shape of the rows.
        self._vector = vector.slice(0, 0).compact() if self._arrays else vector
        self._fields = [MappedVector(field) for field in vector.children] if self._arrays else []

    def __len__(self) -> int:
        return self._length

    def take(self, rows: Vector) -> Vector:
        if not self._arrays:
            return self._vector.take(rows)
        fields = tuple(field.take(rows) for field in self._fields)
        return take_mapped(self._vector, self._length, self._arrays, fields, rows)


def is_flat(vector: Vector) -> bool:
    """Whether a `MappedVector` would share all of it."""
    return vector.kind not in ("list", "mixed", "decimal") and all(map(is_flat, vector.children))

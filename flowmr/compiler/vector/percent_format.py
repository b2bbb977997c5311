"""`template % values`, for a constant template whose fields `format` can spell too."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from flowmr.compiler.vector.scope import Frame
from flowmr.kernels._native import Vector

_FIELD = r"(%%|%-?(?:[1-9][0-9]?)?s|%0?(?:[1-9][0-9]?)?(?:d|(?:\.[0-9])?f))"


class _Field(NamedTuple):
    specification: str
    is_text: bool


def interpolate(frame: Frame, templates: Vector, values: Vector) -> Vector | None:
    """None unless `templates` is such a template, and `values` has one value for each field."""
    parts = _parts(templates[0]) if templates.kind == "str" and templates.is_constant else None
    given = list(values.children if values.kind == "tuple" else [values])
    if parts is None or len(given) != sum(isinstance(part, _Field) for part in parts):
        return None
    if values.kind == "tuple":
        frame.trip_nulls(values)
    texts = [
        _spelled(frame, part, given.pop(0)) if isinstance(part, _Field) else frame.constant(part)
        for part in parts
    ]
    return frame.run("concat", *texts, frame.constant(""))


def _spelled(frame: Frame, field: _Field, values: Vector) -> Vector:
    if field.is_text:
        values = frame.run("str", values)
    if field.specification:
        return frame.run("format", values, frame.constant(field.specification))
    return values


@lru_cache(maxsize=256)
def _parts(template: str | None) -> list[str | _Field] | None:
    pieces = re.split(_FIELD, template or "")
    if template is None or any("%" in text for text in pieces[::2]):
        return None
    return [_field(piece) if place % 2 else piece for place, piece in enumerate(pieces)]


def _field(spelling: str) -> str | _Field:
    if spelling == "%%":
        return "%"
    if not spelling.endswith("s"):
        return _Field(spelling[1:], is_text=False)
    width = spelling.strip("%-s")
    return _Field(width and ("<" if "-" in spelling else ">") + width, is_text=True)

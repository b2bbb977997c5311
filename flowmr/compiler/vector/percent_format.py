"""`template % values`, for a constant template whose conversions `format` can do too."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from flowmr.compiler.vector.scope import Scope
from flowmr.kernels._native import Vector

_CONVERSION = r"(%%|%-?(?:[1-9][0-9]?)?s|%0?(?:[1-9][0-9]?)?(?:d|(?:\.[0-9])?f))"


class _Conversion(NamedTuple):
    specification: str
    is_text: bool


def interpolate(scope: Scope, templates: Vector, values: Vector) -> Vector | None:
    """None unless the template is such a constant, with one conversion for each of `values`."""
    if templates.kind != "str" or not templates.is_constant:
        return None
    parts = _parse_template(templates[0])
    given = list(values.children if values.kind == "tuple" else [values])
    if parts is None or len(given) != sum(isinstance(part, _Conversion) for part in parts):
        return None
    if values.kind == "tuple":
        scope.fall_back_on_nulls(values)
    texts = [
        _format(scope, part, given.pop(0))
        if isinstance(part, _Conversion)
        else scope.constant(part)
        for part in parts
    ]
    return scope.run("concat", *texts, scope.constant(""))


def _format(scope: Scope, conversion: _Conversion, values: Vector) -> Vector:
    if conversion.is_text:
        values = scope.run("str", values)
    if conversion.specification:
        return scope.run("format", values, scope.constant(conversion.specification))
    return values


@lru_cache(maxsize=256)
def _parse_template(template: str | None) -> list[str | _Conversion] | None:
    pieces = re.split(_CONVERSION, template or "")
    if template is None or any("%" in text for text in pieces[::2]):
        return None
    return [_parse_conversion(piece) if index % 2 else piece for index, piece in enumerate(pieces)]


def _parse_conversion(text: str) -> str | _Conversion:
    if text == "%%":
        return "%"
    if not text.endswith("s"):
        return _Conversion(text[1:], is_text=False)
    width = text.strip("%-s")
    return _Conversion(width and ("<" if "-" in text else ">") + width, is_text=True)

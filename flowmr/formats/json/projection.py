"""The fields in use of some lines of JSON, with no objects made of the rest."""

from __future__ import annotations

import json
from collections.abc import Sequence

from flowmr.batch import Records
from flowmr.io.columns import dicts_of
from flowmr.kernels._native import Vector, json_fields, json_scalars, run_kernel
from flowmr.operators.records import vectorise
from flowmr.pushdown import Pushdown


def project_fields(lines: Vector, pushdown: Pushdown) -> Records | None:
    """None unless every line is an object that has the fields that must be there."""
    names = sorted(pushdown.columns or ())
    fields = _fields(lines, names, exact=False)
    if fields is None or any(_has_gaps(fields[n]) for n in names if n not in pushdown.optional):
        return None
    return dicts_of({name: _values(texts) for name, texts in fields.items()}, len(lines))


def _fields(objects: Vector, names: Sequence[str], *, exact: bool) -> dict[str, Vector] | None:
    wanted = Vector.from_list(list(names))
    columns = json_fields(objects, wanted, exact) if wanted else None
    return dict(zip(names, columns, strict=True)) if columns else None


def _has_gaps(texts: Vector) -> bool:
    return True in run_kernel("not", bytearray(len(texts)), texts).to_list()


def _values(texts: Vector) -> Records:
    """What `json.loads` gives for each text, or None for an empty one."""
    if scalars := json_scalars(texts):
        return scalars
    first = texts[0]
    if first.startswith("{") and (fields := _fields(texts, json.loads(first), exact=True)):
        return dicts_of({name: _values(each) for name, each in fields.items()}, len(texts))
    return vectorise(json.loads(f"[{','.join(text or 'null' for text in texts.to_list())}]"))

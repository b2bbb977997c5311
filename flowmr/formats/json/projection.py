"""Column pruning for JSON Lines: only the fields that the flow uses are parsed."""

from __future__ import annotations

import json
from collections.abc import Sequence

from flowmr.batch import Records
from flowmr.io.columns import to_dicts
from flowmr.kernels._native import Vector, json_fields, json_scalars, run_kernel
from flowmr.operators.records import vectorise
from flowmr.pushdown import Pushdown


def project_fields(lines: Vector, pushdown: Pushdown) -> Records | None:
    """None unless every line is an object with all the fields that are not optional."""
    names = sorted(pushdown.columns or ())
    fields = _extract_fields(lines, names, exact=False)
    if fields is None or any(_has_missing(fields[n]) for n in names if n not in pushdown.optional):
        return None
    return to_dicts({name: _parse_values(texts) for name, texts in fields.items()}, len(lines))


def _extract_fields(
    objects: Vector, names: Sequence[str], *, exact: bool
) -> dict[str, Vector] | None:
    """The JSON text of each named field, or "" where an object lacks it."""
    wanted = Vector.from_list(list(names))
    columns = json_fields(objects, wanted, exact) if wanted else None
    return dict(zip(names, columns, strict=True)) if columns else None


def _has_missing(texts: Vector) -> bool:
    return True in run_kernel("not", bytearray(len(texts)), texts).to_list()


def _parse_values(texts: Vector) -> Records:
    """What `json.loads` gives for each text, or None for an empty one."""
    if scalars := json_scalars(texts):
        return scalars
    first = texts[0]
    if first.startswith("{") and (fields := _extract_fields(texts, json.loads(first), exact=True)):
        return to_dicts({name: _parse_values(each) for name, each in fields.items()}, len(texts))
    return vectorise(json.loads(f"[{','.join(text or 'null' for text in texts.to_list())}]"))

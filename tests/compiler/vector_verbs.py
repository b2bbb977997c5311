"""`map`, `filter` and `flat_map` by a `VectorFunction`, as plain lists."""

from flowmr.kernels._native import Vector

METHODS = {"map": "map", "filter": "map_to_bools", "flat_map": "map_to_lists"}


def run_verb(verb, function, records):
    """The records that each native row gives, by row number, and the rows that fell back."""
    result = getattr(function, METHODS[verb])(Vector.from_list(records))
    assert result.fallback_rows == sorted(set(result.fallback_rows))
    native_rows = [row for row in range(len(records)) if row not in result.fallback_rows]
    values = dict(zip(native_rows, result.values.to_list(), strict=True))
    if verb == "map":
        values = {row: [value] for row, value in values.items()}
    elif verb == "filter":
        values = {row: [records[row]] if kept else [] for row, kept in values.items()}
    return values, result.fallback_rows

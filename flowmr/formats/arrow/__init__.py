"""Converting between records and Arrow, for `from_arrow`, `to_arrow` and Parquet."""

from typing import Any


def _interval(*fields: int) -> Any:
    """Unpickles a `pyarrow.MonthDayNano`. Checkpoints name this function, so it cannot move."""
    from flowmr.formats.arrow.convert import pa

    return pa.MonthDayNano(fields)

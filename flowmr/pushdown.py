"""What a flow needs of its source's records, so that a reader can leave out the rest."""

from __future__ import annotations

from dataclasses import field
from typing import Any, Literal, NamedTuple

from flowmr.structs import struct


class Condition(NamedTuple):
    """`row[column] <operator> value`, as Python means it."""

    column: str
    operator: Literal["==", "!=", "<", "<=", ">", ">="]
    # A number, text, a Decimal, or a date or time.
    value: Any


@struct(frozen=True)
class Pushdown:
    # The only keys of a dict record that anything looks at, or None for the whole record.
    columns: frozenset[str] | None = None
    # Tests that the first filter makes before anything else, in its order. A row for which one is
    # false, and none before it raises, has no effect on the flow. The filter still runs.
    conditions: tuple[Condition, ...] = ()
    # The columns for which a missing key and a None value have the same effect.
    optional: frozenset[str] = frozenset()
    # What is needed of `record[1]`, if the steps use each record only as a pair.
    second_item: Pushdown | None = field(default=None, compare=False)

    def of_second_item(self) -> Pushdown:
        """For a reader whose records go on as `(path, record)`."""
        return self.second_item or Pushdown()

"""What a parser provides if its records may be dicts, and so can take partition columns."""

from collections.abc import Callable, Collection
from typing import Any

from flowmr.io.lines.bad_records import BadRecordPolicy
from flowmr.io.lines.segments import LineParser, TextSegment
from flowmr.operators.context import Context


class RowParser(LineParser):
    bad_records: BadRecordPolicy
    # The keys of every record, if a header gives them.
    columns: Collection[str] | None = None

    def may_have_key(self, name: str, segment: TextSegment) -> bool:
        return self.columns is None or name in self.columns

    def find_converter(self, name: str, context: Context) -> Callable[[str], Any] | None:
        """What the user chose to read this column's text with. It raises BadRecord."""
        return None

"""What becomes of a record that cannot be read: an InputError, or whatever `on_error` says."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from flowmr.batch import Batch, Location
from flowmr.errors import InputError
from flowmr.io.lines.segments import TextSegment
from flowmr.operators.calls.function import Label
from flowmr.operators.calls.on_error import DeadLetter, OnError, check_on_error, skip_record
from flowmr.operators.context import Context


class BadRecord(Exception):
    """Its message gives the cause and the way out."""

    # The record as the file has it.
    text = ""
    # It cannot be passed over, since more than one record might go with it.
    fatal = False


@dataclass(frozen=True)
class Faults:
    step: str
    on_error: OnError

    @classmethod
    def of(cls, verb: str, on_error: OnError) -> Faults:
        check_on_error(verb, on_error)
        return cls(str(Label.here(verb)), on_error)

    def batches(
        self, outcomes: Iterable[tuple[int, Any]], block: TextSegment, context: Context
    ) -> Iterator[Batch]:
        """`outcomes` are records and BadRecords, each with the lines above it in `block`."""
        records: list[Any] = []
        lines: list[int] = []
        for line, outcome in outcomes:
            bad = isinstance(outcome, BadRecord)
            if not bad:
                records.append(outcome)
                lines.append(line)
            stops = bad and (outcome.fatal or self.on_error == "raise")
            if records and stops:
                yield _batch(records, lines, block)
                records, lines = [], []
            if stops:
                advice = "" if outcome.fatal else ' To pass over such records, use on_error="skip".'
                error = InputError(f"{outcome}{advice}", block.path, block.first_line() + line)
                raise error from outcome.__cause__
            if bad:
                lettered = isinstance(self.on_error, DeadLetter)
                location = Location(block.path, block.first_line() + line) if lettered else None
                skip_record(context, self.on_error, self.step, outcome.text, str(outcome), location)
        if records:
            yield _batch(records, lines, block)


def _batch(records: list[Any], lines: list[int], block: TextSegment) -> Batch:
    path, first_line = block.path, block.first_line
    return Batch(records, lambda row: Location(path, first_line() + lines[row]))

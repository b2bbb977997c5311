"""What becomes of a record that cannot be read: an InputError, or whatever `on_error` says."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from flowmr.batch import Batch, Location
from flowmr.errors import InputError
from flowmr.io.lines.segments import TextSegment
from flowmr.operators.calls.function import Label
from flowmr.operators.calls.on_error import DeadLetter, OnError, check_on_error, skip_record
from flowmr.operators.context import Context
from flowmr.structs import struct


class BadRecord(Exception):
    """A record that cannot be parsed. The message gives the cause, and what to do."""

    # The record as the file has it.
    text = ""
    # It cannot be skipped, since its text may hold several records.
    fatal = False


@struct(frozen=True)
class BadRecordPolicy:
    """A reader's `on_error`, and the reader's name for dead letters."""

    step: str
    on_error: OnError

    @classmethod
    def of(cls, verb: str, on_error: OnError) -> BadRecordPolicy:
        check_on_error(verb, on_error)
        return cls(str(Label.here(verb)), on_error)

    def make_batches(
        self, outcomes: Iterable[tuple[int, Any]], segment: TextSegment, context: Context
    ) -> Iterator[Batch]:
        """`outcomes` are pairs: a line's index in `segment`, and its record or `BadRecord`."""
        records: list[Any] = []
        lines: list[int] = []
        for line, outcome in outcomes:
            bad = isinstance(outcome, BadRecord)
            if not bad:
                records.append(outcome)
                lines.append(line)
            stops = bad and (outcome.fatal or self.on_error == "raise")
            if records and stops:
                yield _make_batch(records, lines, segment)
                records, lines = [], []
            if stops:
                advice = "" if outcome.fatal else ' To pass over such records, use on_error="skip".'
                error = InputError(f"{outcome}{advice}", segment.path, segment.first_line() + line)
                raise error from outcome.__cause__
            if bad:
                self.skip(outcome, line, segment, context)
        if records:
            yield _make_batch(records, lines, segment)

    def skip(self, record: BadRecord, line: int, segment: TextSegment, context: Context) -> None:
        is_kept = isinstance(self.on_error, DeadLetter)
        location = Location(segment.path, segment.first_line() + line) if is_kept else None
        skip_record(context, self.on_error, self.step, record.text, str(record), location)


def _make_batch(records: list[Any], lines: list[int], segment: TextSegment) -> Batch:
    path, first_line = segment.path, segment.first_line
    return Batch(records, lambda row: Location(path, first_line() + lines[row]))

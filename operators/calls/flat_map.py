"""Calling `flat_map`'s function, whose result for a row may be any number of records.

Each result is made a list. A long iterable is streamed, as several `CallResults` for the same row.
If the step skips errors, the iterable is kept until it ends, since a failure drops all its records.
"""

from __future__ import annotations

from collections.abc import Iterator
from inspect import isawaitable
from itertools import islice
from time import perf_counter
from typing import Any

from flowmr.batch import Batch
from flowmr.operators.calls.caller import Caller, CallResults
from flowmr.operators.records import objects


class FlatMapCaller(Caller):
    """Its slices are bounded by the records that come out, as well as by the rows that go in."""

    flattens = True

    def _call_in_python(self, batch: Batch, rows: list[Any]) -> Iterator[CallResults]:
        remaining, start = iter(rows), 0
        while start < len(rows):
            calls, unfinished = self._expand_slice(batch, start, remaining)
            start = calls.stop
            kept = objects(calls.results).pop() if unfinished and self.skipping else []
            yield calls
            if unfinished:
                yield from self._finish_row(batch, start - 1, unfinished[0], kept)

    def _expand_slice(
        self, batch: Batch, start: int, remaining: Iterator[Any]
    ) -> tuple[CallResults, list[Iterator[Any]]]:
        """One slice, and the iterator of its last row if that may have more to give."""
        function, room = self.function, self._sizer.size
        results: list[Any] = []
        calls, unfinished = CallResults(batch, start, results), []
        started = perf_counter()
        for row in remaining:
            records: list[Any] = []
            try:
                result = function(row)
                # Copied, since a function may fill the same list again for its next row.
                if type(result) is list or type(result) is tuple:
                    records += result
                elif hasattr(result, "__aiter__") or isawaitable(result):
                    results.append(result)
                    calls.has_awaitables = True
                    break
                else:
                    iterator = iter(result)
                    records += islice(iterator, room)
                    if len(records) == room:
                        unfinished.append(iterator)
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                calls.failures[len(results)] = error
                if not self.skips(error):
                    results.append(records)
                    break
            results.append(records)
            room -= len(records) + 1
            if room <= 0:
                break
        self._record_slice(len(results), self._sizer.size - room, started)
        return calls, unfinished

    def _finish_row(
        self, batch: Batch, row: int, iterator: Iterator[Any], records: list[Any]
    ) -> Iterator[CallResults]:
        """The rest of one row's iterable, after the `records` that it has already given."""
        while True:
            size, before, started = self._sizer.size, len(records), perf_counter()
            error = pull_items(iterator, size, records)
            pulled = len(records) - before
            self._record_slice(0, pulled, started)
            if error is not None or pulled < size:
                yield CallResults(batch, row, [records], {} if error is None else {0: error})
                return
            if self.skipping:
                yield CallResults(batch, row, [])
            else:
                yield CallResults(batch, row, [records])
                records = []


def pull_items(iterator: Iterator[Any], count: int, records: list[Any]) -> BaseException | None:
    """Move up to `count` items to `records`. Gives the error that stopped it, if one did."""
    try:
        records += islice(iterator, count)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        return error
    return None

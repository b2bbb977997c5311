"""Calling `flat_map`'s function, whose result for a row may be any number of records.

Each result in an outcome is a list. A long iterable comes as several outcomes for the same row,
unless the step is skipping: then it is held to its end, since a failure would take it all back.
"""

from __future__ import annotations

from collections.abc import Iterator
from inspect import isawaitable
from itertools import islice
from time import perf_counter
from typing import Any

from flowmr.batch import Batch
from flowmr.operators.calls.caller import Caller, Outcome
from flowmr.operators.records import objects


class Expander(Caller):
    """A caller that is paced by the records that come out, as well as by those that go in."""

    def _in_python(self, batch: Batch, rows: list[Any]) -> Iterator[Outcome]:
        remaining, start = iter(rows), 0
        while start < len(rows):
            outcome, unfinished = self._expand(batch, start, remaining)
            start = outcome.stop
            held = objects(outcome.results).pop() if unfinished and self.skipping else []
            yield outcome
            if unfinished:
                yield from self._continue(batch, start - 1, unfinished[0], held)

    def _expand(
        self, batch: Batch, start: int, remaining: Iterator[Any]
    ) -> tuple[Outcome, list[Iterator[Any]]]:
        """One slice, and the iterator of its last row if that may have more to give."""
        function, room = self.function, self._pace.size
        results: list[Any] = []
        outcome, unfinished = Outcome(batch, start, results), []
        began = perf_counter()
        for row in remaining:
            records: list[Any] = []
            try:
                result = function(row)
                # Copied, since a function may fill the same list again for its next row.
                if type(result) is list or type(result) is tuple:
                    records += result
                elif hasattr(result, "__aiter__") or isawaitable(result):
                    results.append(result)
                    outcome.pending = True
                    break
                else:
                    iterator = iter(result)
                    records += islice(iterator, room)
                    if len(records) == room:
                        unfinished.append(iterator)
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                outcome.failures[len(results)] = error
                if not self.passes_over(error):
                    results.append(records)
                    break
            results.append(records)
            room -= len(records) + 1
            if room <= 0:
                break
        self._account(len(results), self._pace.size - room, began)
        return outcome, unfinished

    def _continue(
        self, batch: Batch, row: int, iterator: Iterator[Any], records: list[Any]
    ) -> Iterator[Outcome]:
        """The rest of one row's iterable, after the `records` that are held of it."""
        while True:
            size, before, began = self._pace.size, len(records), perf_counter()
            error = pull(iterator, size, records)
            pulled = len(records) - before
            self._account(0, pulled, began)
            if error is not None or pulled < size:
                yield Outcome(batch, row, [records], {} if error is None else {0: error})
                return
            if self.skipping:
                yield Outcome(batch, row, [])
            else:
                yield Outcome(batch, row, [records])
                records = []


def pull(iterator: Iterator[Any], count: int, records: list[Any]) -> BaseException | None:
    """Move up to `count` items to `records`. Gives the error that stopped it, if one did."""
    try:
        records += islice(iterator, count)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        return error
    return None

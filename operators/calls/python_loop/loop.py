"""Calling functions in Python: one loop takes each row through one step or several.

The loop pauses after each *slice* of work, which is bounded in the rows that go in, and in the
records that come out of each step that may give more or fewer than it takes. The bounds follow
the time that the last slice took, and the bytes that it made. A slice whose rows suddenly turn
slow, as they do when they make large values, is cut short.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import field
from time import perf_counter
from typing import Any, NamedTuple, NoReturn

from flowmr.batch_limits import extra_bytes
from flowmr.kernels._native import TimedRows
from flowmr.operators.calls.batch_size import MAX_SLICE_SECONDS, BatchSizer
from flowmr.operators.calls.python_loop.flat_map import Expansion, must_await_items, pull_items
from flowmr.operators.calls.python_loop.loop_source import StepShape, compile_loop
from flowmr.operators.calls.python_loop.step_timer import SAMPLE_DIVISOR, LoopTimer, StepTimer
from flowmr.operators.context import Counters
from flowmr.structs import struct


@struct(eq=False)
class LoopStep:
    """One worker's state for a step, shared by every loop that includes the step."""

    name: str
    shape: StepShape
    # None for `keys` and `values`.
    function: Callable[[Any], Any] | None = None
    row_sizer: BatchSizer = field(default_factory=BatchSizer)
    output_sizer: BatchSizer = field(default_factory=BatchSizer)
    timer: StepTimer = field(default_factory=StepTimer)

    def skips(self, error: BaseException) -> bool:
        """Whether `on_error` skips this error. `sys.exit` and the like always end the step."""
        return self.shape.skipping and isinstance(error, Exception)


class FailedCall(NamedTuple):
    step: int
    # The loop's input row, and the record from that row on which the step failed.
    row: int
    record: Any
    error: BaseException
    is_non_pair: bool


class Handover(NamedTuple):
    """A call whose result must be awaited."""

    step: int
    row: int
    record: Any
    result: Any


@struct(slots=True)
class LoopSlice:
    # The rows that were begun in this slice. The first records may come from the row before them.
    start: int
    stop: int
    # How many of the steps its records have been through. After a handover, the loop takes records
    # only as far as the step that awaits.
    steps_done: int
    records: list[Any] = field(default_factory=list)
    # Where each row's records begin. It stays empty if every row gives one record.
    starts: list[int] = field(default_factory=list)
    # A failure that is not skipped ends the loop, and a handover ends the slice.
    failures: list[FailedCall] = field(default_factory=list)
    handover: Handover | None = None
    # How often each step's function was called.
    calls: dict[int, int] = field(default_factory=dict)
    # The bytes of a whole chunk of a `flat_map`'s items, which the later steps may make small.
    chunk_bytes: int = 0


class Loop:
    def __init__(self, steps: Sequence[LoopStep], counters: Counters) -> None:
        self.steps = steps
        self.timer = LoopTimer({n: step.timer for n, step in enumerate(steps) if step.function})
        self._counters = counters
        self._function = compile_loop(tuple(step.shape for step in steps))
        self._is_one_to_one = all(step.shape.is_one_to_one for step in steps)

    def run(self, rows: list[Any]) -> Iterator[LoopSlice]:
        run = _Run(self, rows)
        for counts in self._function(run) if rows else ():
            part = run.end_slice()
            self._record_slice(part, counts, perf_counter() - run.started)
            yield part
            if run.has_failed:
                return

    def trace_rows(self, part: LoopSlice) -> Callable[[int], int]:
        """A function that gives the row that each of the slice's records came from."""
        start, starts = part.start, part.starts
        if self._is_one_to_one:
            return lambda record: start + record
        return lambda record: start + bisect_right(starts, record) - 1

    def _record_slice(self, part: LoopSlice, counts: Sequence[int], seconds: float) -> None:
        records, calls = part.stop - part.start, part.calls
        nbytes = max(extra_bytes(part.records), part.chunk_bytes)
        self.steps[0].row_sizer.adjust(records, seconds, nbytes)
        for number, step in enumerate(self.steps):
            if step.function:
                calls[number] = records if number < part.steps_done else 0
            if not step.shape.is_one_to_one:
                records = counts[number]
                step.output_sizer.adjust(records, seconds, nbytes)
        for number, step_seconds in self.timer.divide(seconds, calls).items():
            step = self.steps[number]
            if calls[number] or step_seconds:
                self._counters.add_python_work(step.name, calls[number], step_seconds)


class _Diverted(Exception):
    """Raised in place of a call to a function that has turned out to need awaiting."""


def _divert(record: object) -> NoReturn:
    raise _Diverted


class _Run:
    """A loop's state for one list of rows. The generated code calls it for any uncommon case."""

    def __init__(self, loop: Loop, rows: list[Any]) -> None:
        self._loop = loop
        self._rows = rows
        self._steps_done = len(loop.steps)
        # The rows that the loop is going through, and the position of the first.
        self._taken, self._first_taken = TimedRows([], 0), 0
        self._slice = LoopSlice(0, 0, 0)
        self._sizes: list[int] = []
        self.started = 0.0
        self.must_pause = self.has_failed = False

    @property
    def rows_begun(self) -> int:
        return self._first_taken + self._taken.taken

    @property
    def has_rows(self) -> bool:
        return self.rows_begun < len(self._rows)

    @property
    def room_for_rows(self) -> int:
        """How many more rows this slice may take."""
        begun = self.rows_begun - self._slice.start
        if begun and perf_counter() - self.started > MAX_SLICE_SECONDS:
            return 0
        return max(0, self._limit(self._loop.steps[0].row_sizer) - begun)

    def take_rows(self) -> Iterator[Any]:
        start = self.rows_begun
        some = self._rows[start : start + self.room_for_rows]
        self._taken, self._first_taken = TimedRows(some, MAX_SLICE_SECONDS), start
        return self._taken

    def begin_slice(self) -> tuple[list[Any], list[int], list[Any], list[int], set[int]]:
        steps, timer = self._loop.steps, self._loop.timer
        functions = [timer.wrap(number, step.function) for number, step in enumerate(steps)]
        if self._steps_done < len(steps):
            functions[self._steps_done] = _divert
        self._sizes = [self._limit(step.output_sizer) for step in steps]
        self._slice = part = LoopSlice(self.rows_begun, 0, self._steps_done)
        self.must_pause, self.started = False, perf_counter()
        return part.records, part.starts, functions, self._sizes, timer.timed

    def end_slice(self) -> LoopSlice:
        # The errors' tracebacks refer to this object, so keeping the slice would make a cycle.
        part, self._slice = self._slice, LoopSlice(0, 0, 0)
        part.stop = self.rows_begun
        return part

    def fail(self, step: int, record: Any, error: BaseException, is_non_pair: bool = False) -> None:
        if isinstance(error, KeyboardInterrupt):
            raise error
        if type(error) is _Diverted:
            self._slice.records.append(record)
            return
        self._slice.failures.append(
            FailedCall(step, self.rows_begun - 1, record, error, is_non_pair)
        )
        if not self._loop.steps[step].skips(error):
            self.must_pause = self.has_failed = True

    def hand_over(self, step: int, record: Any, result: Any) -> None:
        self._slice.handover = Handover(step, self.rows_begun - 1, record, result)
        self._steps_done, self.must_pause = step, True

    def expand(self, step: int, record: Any, result: Any) -> Iterable[Sequence[Any]]:
        """The items of a `flat_map`'s result, in chunks that fit a slice."""
        size = self._sizes[step]
        if type(result) is tuple and len(result) <= size:
            return (result,)
        if must_await_items(result):
            self.hand_over(step, record, result)
            return ((),)
        first: list[Any] = []
        timer, started = self._loop.steps[step].timer, perf_counter()
        iterator = iter(result[:] if type(result) is list else result)
        error = pull_items(iterator, size, first)
        timer.item_seconds += perf_counter() - started
        if error is None and len(first) < size:
            return (first,)
        return self.expand_rest(step, record, iterator, first, error)

    def expand_rest(
        self,
        step: int,
        record: Any,
        rest: Iterator[Any],
        chunk: list[Any],
        error: BaseException | None,
    ) -> Iterator[Sequence[Any]]:
        """As `expand`, once the first `chunk` has been pulled and was full or ended in `error`."""
        items = Expansion(rest, error, self._loop.steps[step].timer)
        if self._loop.steps[step].shape.skipping:
            for _ in items.read_ahead(chunk):
                self.must_pause = True
                yield ()
            chunk = []
        while True:
            self._slice.chunk_bytes = max(self._slice.chunk_bytes, extra_bytes(chunk))
            yield chunk
            if items.has_ended:
                break
            chunk = items.pull(self._sizes[step])
        if items.error is not None:
            self.fail(step, record, items.error)
            yield ()

    def _limit(self, sizer: BatchSizer) -> int:
        return max(1, sizer.size // SAMPLE_DIVISOR) if self._loop.timer.is_sampling else sizer.size

"""`map_groups`: a function of each key and its values.

Groups that fit in memory run natively if they can. In Python, values and output are both streamed.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import cached_property
from itertools import chain, islice
from time import perf_counter
from typing import Any

from flowmr.batch import Batch, Records
from flowmr.batch_limits import extra_bytes
from flowmr.compiler.ir.tree import NotCompilable
from flowmr.compiler.native_function import NativeFunction
from flowmr.config.options import Options
from flowmr.errors import FlowError
from flowmr.kernels._native import Vector
from flowmr.operators.calls.batch_size import BatchSizer
from flowmr.operators.calls.caller import Caller
from flowmr.operators.calls.describe import describe_compiled, describe_key
from flowmr.operators.calls.function import Function
from flowmr.operators.calls.native_path import BatchTooLarge, NativePath, ResultUse, compile_for_use
from flowmr.operators.calls.speculation import guard_calls
from flowmr.operators.context import Context
from flowmr.operators.group.group_by_key import Grouping
from flowmr.operators.group.grouper import Grouper
from flowmr.operators.group.groups import Groups, LongGroup
from flowmr.operators.keys.pairs import make_pairs, values_of
from flowmr.operators.records import objects, split_large
from flowmr.structs import struct

# A group runs natively if its columns take no more than the budget divided by this. The machine
# holds all of the group's values, and all of its output, in a form that is several times larger.
_NATIVE_DIVISOR = 16
_TOO_LARGE = "a group that is too large to hold in memory"
_PARTS = {dict: "keys", str: "characters", bytes: "bytes", tuple: "items"}


@struct(frozen=True)
class MapGroups(Grouping):
    function: Function
    sort_by: Function | None = None

    def reducer(self, context: Context) -> _MapGroupsReducer:
        return _MapGroupsReducer(self, context)

    def explain(self, options: Options) -> str:
        return self.explain_function(options) + describe_key(self.sort_by, options, "sort_by")

    def explain_function(self, options: Options) -> str:
        how = describe_compiled(_compile(self.function.load(), options))
        if not how.startswith("Python"):
            how += "; a group too large for memory streams through Python"
        return f"{super().explain(options)}  [{how}]"


def _compile(function: Callable[..., Any], options: Options) -> NativeFunction | NotCompilable:
    """`function`, as a function of one `(key, list)`."""
    if not options.native:
        return NotCompilable("native=False")

    def call(group: tuple[Any, list[Any]]) -> Any:
        result = function(group[0], iter(group[1]))
        if _is_one_record(result, group[0]):
            raise TypeError  # The row falls back to Python, which warns.
        return result

    return compile_for_use(call, ResultUse.ITEMS)


def _is_one_record(result: Any, key: Any) -> bool:
    """Whether the function has most likely returned a record, as in `return key, total`."""
    if isinstance(result, tuple):
        return len(result) > 1 and result[0] is key
    return isinstance(result, (dict, str, bytes))


def _make_native_path(verb: MapGroups, context: Context) -> NativePath | None:
    compiled = _compile(verb.function.load(), context.options)
    if isinstance(compiled, NotCompilable):
        return None
    return NativePath(str(verb.label), compiled, ResultUse.ITEMS, context)


class _MapGroupsReducer:
    def __init__(self, verb: MapGroups, context: Context) -> None:
        self._verb = verb
        self._context = context
        self._sort_by = Caller(verb.label, verb.sort_by, context) if verb.sort_by else None
        self._grouper = Grouper(verb.label, context, ordered=bool(verb.sort_by))

    def add(self, batch: Batch) -> None:
        sort_keys = None
        if self._sort_by:
            sort_keys = self._sort_by.call_on_all(batch.derive(values_of(batch.records)))
        self._grouper.add(batch.records, sort_keys)

    def save(self) -> Iterator[Batch]:
        return map(Batch, self._grouper.pairs())

    def drain(self) -> Iterator[Batch]:
        caller = _GroupCaller(self._verb, self._context)
        for groups in self._grouper.drain():
            output = caller.call(groups) if isinstance(groups, Groups) else caller.stream(groups)
            yield from map(Batch, output)


class _GroupCaller:
    """One reducer's copy of the function.

    Reducers take turns in the middle of a generator, so they cannot share what it may change.
    """

    def __init__(self, verb: MapGroups, context: Context) -> None:
        self._label = verb.label
        self._load = guard_calls(verb.function.load, context)
        self._counters = context.counters
        self._native_bytes = context.memory // _NATIVE_DIVISOR
        # Each window has a reducer, so they share the compiled function, which changes nothing.
        self._native_path = context.cached(verb, lambda: _make_native_path(verb, context))
        self._sizer = BatchSizer()
        self._has_warned = False

    @cached_property
    def _function(self) -> Callable[..., Any]:
        return self._load()

    def call(self, groups: Groups) -> Iterator[Records]:
        pairs, path = make_pairs(groups.keys, groups.lists()), self._native_path
        if path is None:
            yield from self._rebatch(self._call_in_python(objects(pairs)))
            return
        # The cost is measured per value, since groups differ too much in size to compare.
        with path.choose(Batch(groups.values)) as way:
            if way or (vector := path.check_vector(pairs)) is None:
                path.count_python_calls(len(pairs), not path.choice.is_settled)
            else:
                pairs = yield from self._call_natively(path, vector)
            if len(pairs):
                yield from self._rebatch(self._call_in_python(objects(pairs)))

    def _call_natively(self, path: NativePath, pairs: Vector) -> Generator[Records, None, Vector]:
        """Yields the output, and returns the pairs that are left for Python."""
        start, left = 0, list[int]()
        while start < len(pairs):
            some = pairs.slice(start, min(start + path.max_rows, len(pairs)))
            try:
                result = path.evaluate(some)
            except BatchTooLarge:
                continue
            path.apply_increments(result, some, len(some))
            if len(result.values):
                yield from split_large(result.values.flatten())
            left += [start + row for row in result.fallback_rows]
            start += len(some)
        return pairs.take(left)

    def stream(self, group: LongGroup) -> Iterator[Records]:
        first: list[Records] = []
        if self._native_path:
            first, is_whole = group.read_up_to(self._native_bytes)
            if is_whole:
                yield from self.call(group.join(first))
                return
            self._counters.fallbacks[str(self._label), _TOO_LARGE] += 1
        yield from self._rebatch(self._stream_in_python(group, first or [next(group.parts)]))

    def _call_in_python(self, pairs: Iterable[tuple[Any, list[Any]]]) -> Iterator[Any]:
        function, counters = self._function, self._counters
        for key, values in pairs:
            counters.python_calls += 1
            try:
                yield from self._check_result(function(key, iter(values)), key)
            except Exception as error:
                raise self._make_error(error, key) from error

    def _stream_in_python(self, group: LongGroup, first: list[Records]) -> Iterator[Any]:
        key, rest = group.key[0], _RemainingValues(group.parts)
        self._counters.python_calls += 1
        try:
            values = chain.from_iterable(map(objects, chain(first, rest)))
            yield from self._check_result(self._function(key, values), key)
        except Exception as error:
            raise rest.failure or self._make_error(error, key)  # noqa: B904 (each has its cause)
        rest.close()

    def _check_result(self, result: Any, key: Any) -> Any:
        if not self._has_warned and _is_one_record(result, key):
            self._has_warned = True
            parts = next(name for kind, name in _PARTS.items() if isinstance(result, kind))
            warnings.warn(
                f"{self._label} returned a {type(result).__name__}, so each of its {parts} becomes "
                "a record. To give it as one record, `yield` it, or return it in a list. If you "
                "meant this, return `list(...)` of it.",
                RuntimeWarning,
                stacklevel=1,
            )
        return result

    def _rebatch(self, output: Iterator[Any]) -> Iterator[Records]:
        while True:
            started = perf_counter()
            records = list(islice(output, self._sizer.size))
            seconds = perf_counter() - started
            self._counters.add_python_work(str(self._label), 0, seconds)
            if not records:
                return
            self._sizer.adjust(len(records), seconds, extra_bytes(records))
            yield records

    def _make_error(self, error: Exception, key: Any) -> FlowError:
        return self._label.failure(error, Batch([key]), advice="The record is the group's key.")


class _RemainingValues:
    """The unread values of a large group. Reading them after the function has returned raises."""

    def __init__(self, parts: Iterator[Records]) -> None:
        self._parts = parts
        self._closed = False
        self.failure: Exception | None = None

    def __iter__(self) -> Iterator[Records]:
        return self

    def __next__(self) -> Records:
        if self._closed:
            raise RuntimeError(
                "a group's values can only be read during its call; keep list(values)"
            )
        try:
            return next(self._parts)
        except StopIteration:
            raise
        except Exception as error:
            self.failure = error
            raise

    def close(self) -> None:
        """The function has returned. A read error is raised even if the function caught it."""
        self._closed = True
        if self.failure:
            raise self.failure

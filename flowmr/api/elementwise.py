"""The verbs that look at one record at a time. All of them keep order.

Each imports its step after `bind`, which may start the fork server.
"""

from __future__ import annotations

from collections.abc import AsyncIterable, Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from flowmr.api.base import FlowBase, T_co, bind
from flowmr.extras import require
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.calls.on_error import OnError
from flowmr.planning.logical.nodes import Apply, Sorted

if TYPE_CHECKING:
    from flowmr.api.flow import Flow

K = TypeVar("K")
U = TypeVar("U")
V = TypeVar("V")


class ElementVerbs(FlowBase[T_co]):
    __slots__ = ()

    @overload
    def map(
        self,
        fn: Callable[[T_co], Awaitable[U]],
        *,
        on_error: OnError = ...,
        concurrency: int | None = ...,
        rate: float | None = ...,
    ) -> Flow[U]: ...
    @overload
    def map(
        self,
        fn: Callable[[T_co], U],
        *,
        on_error: OnError = ...,
        concurrency: int | None = ...,
        rate: float | None = ...,
    ) -> Flow[U]: ...
    def map(
        self,
        fn: Callable[[T_co], Any],
        *,
        on_error: OnError = "raise",
        concurrency: int | None = None,
        rate: float | None = None,
    ) -> Flow[Any]:
        """`(fn(x) for x in flow)`. A result that is awaitable is awaited.

        Args:
            on_error: "raise", "skip" or `dead_letter(path)`, for the records on which `fn` raises.
            concurrency: the most calls in flight across the job; 64 for async functions. A plain
                function that is given one runs in threads.
            rate: the most calls a second across the job.

        >>> import flowmr as fm
        >>> fm.from_iterable(["4", "2"]).map(int).collect()
        [4, 2]
        """
        label, function = bind("map", fn)
        from flowmr.operators.elementwise.steps import Map

        return self._apply(label, Map(label, function, on_error, concurrency, rate))

    def flat_map(
        self,
        fn: Callable[[T_co], Iterable[U] | AsyncIterable[U] | Awaitable[Iterable[U]]],
        *,
        on_error: OnError = "raise",
        concurrency: int | None = None,
        rate: float | None = None,
    ) -> Flow[U]:
        """`(y for x in flow for y in fn(x))`. `fn` may be an async generator. Options as in `map`.

        >>> import flowmr as fm
        >>> fm.from_iterable(["to be", "or not"]).flat_map(str.split).collect()
        ['to', 'be', 'or', 'not']
        """
        label, function = bind("flat_map", fn)
        from flowmr.operators.elementwise.steps import FlatMap

        return self._apply(label, FlatMap(label, function, on_error, concurrency, rate))

    def filter(
        self,
        fn: Callable[[T_co], object],
        *,
        on_error: OnError = "raise",
        concurrency: int | None = None,
        rate: float | None = None,
    ) -> Flow[T_co]:
        """`(x for x in flow if fn(x))`. Options as in `map`.

        >>> import flowmr as fm
        >>> fm.from_iterable(range(7)).filter(lambda n: n % 3 == 0).collect()
        [0, 3, 6]
        """
        label, function = bind("filter", fn)
        from flowmr.operators.elementwise.steps import Filter

        return self._apply(label, Filter(label, function, on_error, concurrency, rate))

    def map_batches(
        self,
        fn: Callable[[Any], Any],
        *,
        size: int | None = None,
        format: Literal["list", "arrow"] = "list",
        concurrency: int | None = None,
    ) -> Flow[Any]:
        """`(y for batch in batches for y in fn(batch))`, where a batch has at most `size` records.

        A batch is a list, or with `format="arrow"` a RecordBatch. `fn` returns either kind.

        >>> import flowmr as fm
        >>> fm.from_iterable([1, 2, 3]).map_batches(lambda ns: [-n for n in ns], size=2).collect()
        [-1, -2, -3]
        """
        from flowmr.formats.arrow.lazy_convert import from_arrow, to_arrow
        from flowmr.operators.elementwise.map_batches import ArrowConversions, MapBatches

        if format == "arrow":
            require("pyarrow", "arrow")
        label, function = bind("map_batches", fn)
        arrow = ArrowConversions(to_arrow, from_arrow)
        step = MapBatches(label, function, size, format, concurrency, arrow)
        return self._apply(label, step, size, format)

    def sample(
        self, fraction: float, *, seed: int = 0, key: Callable[[T_co], object] | None = None
    ) -> Flow[T_co]:
        """`(x for i, x in enumerate(flow) if uniform_hash(seed, key(x) if key else i) < fraction)`.

        The same records are chosen under any options.

        >>> import flowmr as fm
        >>> 50 < fm.from_iterable(range(1000)).sample(0.1).count() < 150
        True
        """
        from flowmr.operators.elementwise.sample import SampleByKey, SampleByPosition, Sampler
        from flowmr.operators.keys.encoding import encode_any
        from flowmr.operators.sort.exchange import SortBy

        if key is not None:
            label, function = bind("sample", key)
            by_key = SampleByKey(label, function, sampler=Sampler(fraction, seed))
            return self._apply(label, by_key, fraction, seed)
        step, node = SampleByPosition(Sampler(fraction, seed)), self._node
        if not node.traits.ordered and not node.traits.endless:
            # Positions mean nothing until the records have an order.
            label = Label.here("sample")
            order = SortBy(label, Function.bind(encode_any, label))
            node = Sorted(("order for sample",), node, label, order)
        return self._then(Apply(("sample", fraction, seed), node, step, by_position=True))

    @overload
    def key_by(self, fn: Callable[[T_co], Awaitable[K]]) -> Flow[tuple[K, T_co]]: ...
    @overload
    def key_by(self, fn: Callable[[T_co], K]) -> Flow[tuple[K, T_co]]: ...
    def key_by(self, fn: Callable[[T_co], Any]) -> Flow[tuple[Any, T_co]]:
        """`((fn(x), x) for x in flow)`

        >>> import flowmr as fm
        >>> fm.from_iterable(["fig", "plum"]).key_by(len).collect()
        [(3, 'fig'), (4, 'plum')]
        """
        label, function = bind("key_by", fn)
        from flowmr.operators.elementwise.steps import KeyBy

        return self._apply(label, KeyBy(label, function))

    @overload
    def map_values(
        self: ElementVerbs[tuple[K, V]], fn: Callable[[V], Awaitable[U]]
    ) -> Flow[tuple[K, U]]: ...
    @overload
    def map_values(self: ElementVerbs[tuple[K, V]], fn: Callable[[V], U]) -> Flow[tuple[K, U]]: ...
    def map_values(self, fn: Callable[[Any], Any]) -> Flow[tuple[Any, Any]]:
        """`((key, fn(value)) for key, value in flow)`

        >>> import flowmr as fm
        >>> fm.from_iterable([("a", -1)]).map_values(abs).collect()
        [('a', 1)]
        """
        label, function = bind("map_values", fn)
        from flowmr.operators.elementwise.steps import MapValues

        return self._apply(label, MapValues(label, function))

    def keys(self: ElementVerbs[tuple[K, Any]]) -> Flow[K]:
        """`(key for key, _ in flow)`"""
        label = Label.here("keys")
        from flowmr.operators.elementwise.steps import Keys

        return self._apply(label, Keys(label))

    def values(self: ElementVerbs[tuple[Any, V]]) -> Flow[V]:
        """`(value for _, value in flow)`"""
        label = Label.here("values")
        from flowmr.operators.elementwise.steps import Values

        return self._apply(label, Values(label))

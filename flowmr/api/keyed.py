"""The verbs that bring equal keys together. The order of their results is unspecified."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from flowmr.api.base import FlowBase, T_co, bind, bind_optional, bind_sync, node_of
from flowmr.errors import ConfigError
from flowmr.operators.calls.function import Function, Label
from flowmr.planning.logical.nodes import Joined

if TYPE_CHECKING:
    from flowmr.api.flow import Flow

A = TypeVar("A")
K = TypeVar("K")
U = TypeVar("U")
V = TypeVar("V")
W = TypeVar("W")


class KeyedVerbs(FlowBase[T_co]):
    __slots__ = ()

    def reduce_by_key(self: KeyedVerbs[tuple[K, V]], fn: Callable[[V, V], V]) -> Flow[tuple[K, V]]:
        """`(key, functools.reduce(fn, values))` for each key.

        `fn` is associative and commutative, since it runs before the shuffle too.

        >>> import flowmr as fm
        >>> fm.from_iterable([("a", 1), ("a", 5)]).reduce_by_key(max).collect()
        [('a', 5)]
        """
        from flowmr.operators.aggregate.by_key import ReduceByKey

        label, function = bind("reduce_by_key", fn)
        return self._shuffle(label, ReduceByKey(label, function), function)

    def aggregate_by_key(
        self: KeyedVerbs[tuple[K, V]],
        zero: Callable[[], A],
        add: Callable[[A, V], A],
        merge: Callable[[A, A], A],
    ) -> Flow[tuple[K, A]]:
        """`(key, functools.reduce(add, values, zero()))` for each key.

        `merge` joins two accumulators of one key. It and `add` return the accumulator.

        >>> import flowmr as fm
        >>> visits = fm.from_iterable([("ann", "/"), ("ann", "/")])
        >>> visits.aggregate_by_key(set, lambda seen, page: seen | {page}, set.union).collect()
        [('ann', {'/'})]
        """
        from flowmr.operators.aggregate.by_key import AggregateByKey

        label = Label.here("aggregate_by_key", add)
        functions = [Function.bind(each, label) for each in (zero, add, merge)]
        return self._shuffle(label, AggregateByKey(label, *functions), *functions)

    def count_by_key(self: KeyedVerbs[tuple[K, Any]]) -> Flow[tuple[K, int]]:
        """`Counter(key for key, _ in flow).items()`"""
        from flowmr.operators.aggregate.by_key import CountByKey

        label = Label.here("count_by_key")
        return self._shuffle(label, CountByKey(label))

    def frequencies(self) -> Flow[tuple[T_co, int]]:
        """`Counter(flow).items()`

        >>> import flowmr as fm
        >>> sorted(fm.from_iterable("banana").frequencies())
        [('a', 3), ('b', 1), ('n', 2)]
        """
        from flowmr.operators.aggregate.by_key import Frequencies

        label = Label.here("frequencies")
        return self._shuffle(label, Frequencies(label))

    def distinct(self, key: Callable[[T_co], object] | None = None) -> Flow[T_co]:
        """The first record with each `key(record)`. Dicts and lists compare by value.

        >>> import flowmr as fm
        >>> sorted(fm.from_iterable(["Fig", "fig", "yam"]).distinct(str.lower))
        ['Fig', 'yam']
        """
        from flowmr.operators.aggregate.distinct import Distinct

        label, function = bind_optional("distinct", key)
        return self._shuffle(label, Distinct(label, function), function)

    def group_by_key(self: KeyedVerbs[tuple[K, V]]) -> Flow[tuple[K, list[V]]]:
        """`(key, list(values))` for each key. For a group larger than memory, use `map_groups`."""
        from flowmr.operators.group.group_by_key import GroupByKey

        label = Label.here("group_by_key")
        return self._shuffle(label, GroupByKey(label))

    def map_groups(
        self: KeyedVerbs[tuple[K, V]],
        fn: Callable[[K, Iterator[V]], Iterable[U]],
        *,
        sort_by: Callable[[V], Any] | None = None,
    ) -> Flow[U]:
        """The records of `fn(key, iter(sorted(values, key=sort_by)))`, for each key.

        `values` may be of any length. Without `sort_by`, its order is unspecified.

        >>> import flowmr as fm
        >>> def earliest(user, times):
        ...     yield user, next(times)
        >>> fm.from_iterable([("ann", 9), ("ann", 7)]).map_groups(earliest, sort_by=int).collect()
        [('ann', 7)]
        """
        from flowmr.operators.group.map_groups import MapGroups

        label, function = bind_sync("map_groups", fn)
        order = None if sort_by is None else Function.bind(sort_by, label)
        return self._shuffle(label, MapGroups(label, function, order), function, order)

    @overload
    def join(
        self: KeyedVerbs[tuple[K, V]], other: Flow[tuple[K, W]], *, how: Literal["inner"] = ...
    ) -> Flow[tuple[K, tuple[V, W]]]: ...
    @overload
    def join(
        self: KeyedVerbs[tuple[K, V]], other: Flow[tuple[K, W]], *, how: Literal["left"]
    ) -> Flow[tuple[K, tuple[V, W | None]]]: ...
    @overload
    def join(
        self: KeyedVerbs[tuple[K, V]], other: Flow[tuple[K, W]], *, how: Literal["right"]
    ) -> Flow[tuple[K, tuple[V | None, W]]]: ...
    @overload
    def join(
        self: KeyedVerbs[tuple[K, V]], other: Flow[tuple[K, W]], *, how: Literal["outer"]
    ) -> Flow[tuple[K, tuple[V | None, W | None]]]: ...
    @overload
    def join(
        self: KeyedVerbs[tuple[K, V]], other: Flow[tuple[K, W]], *, how: Literal["semi", "anti"]
    ) -> Flow[tuple[K, V]]: ...
    def join(self, other: Flow[Any], *, how: str = "inner") -> Flow[Any]:
        """`((k, (v, w)) for k, v in flow for j, w in other if k == j)`

        "left", "right" and "outer" keep the pairs that match nothing, filled with None. "semi"
        and "anti" give this flow's own pairs that do, or do not, have a match.

        >>> import flowmr as fm
        >>> ages = fm.from_iterable([("ann", 31), ("bo", 45)])
        >>> sorted(ages.join(fm.from_iterable([("ann", "Oslo")]), how="left"))
        [('ann', (31, 'Oslo')), ('bo', (45, None))]
        """
        from flowmr.operators.join.exchange import Join
        from flowmr.operators.join.kinds import KINDS

        label = Label.here("join")
        if how not in list(KINDS):
            kinds = ", ".join(f'"{kind}"' for kind in KINDS)
            raise ConfigError(f"{label}: how must be one of {kinds}, not {how!r}")
        return self._shuffle(
            label, Join(label, how), how, other=node_of("join", other), kind=Joined
        )

    def cogroup(
        self: KeyedVerbs[tuple[K, V]], other: Flow[tuple[K, W]]
    ) -> Flow[tuple[K, tuple[list[V], list[W]]]]:
        """`(key, (values here, values in other))` for each key of either flow.

        >>> import flowmr as fm
        >>> sorted(fm.from_iterable([("a", 1)]).cogroup(fm.from_iterable([("b", 2)])))
        [('a', ([1], [])), ('b', ([], [2]))]
        """
        from flowmr.operators.group.group_by_key import Cogroup

        label = Label.here("cogroup")
        return self._shuffle(label, Cogroup(label), other=node_of("cogroup", other))

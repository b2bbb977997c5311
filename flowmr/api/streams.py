"""Following logs, and the verbs that give results before their input has ended."""

from __future__ import annotations

from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, TypeVar, Unpack, overload

from flowmr.api.base import FlowBase, T_co, bind, bind_sync
from flowmr.io.files.paths import PathArgument, Paths
from flowmr.io.files.storage_options import StorageArgument
from flowmr.operators.calls.function import Label
from flowmr.operators.window.grid import Grid, Window, parse_duration
from flowmr.planning.logical.nodes import Apply
from flowmr.planning.logical.streaming import Stateful, Windowed

if TYPE_CHECKING:
    from flowmr.api.flow import Flow
    from flowmr.api.reader_arguments import FollowArguments

K = TypeVar("K")
U = TypeVar("U")
V = TypeVar("V")


class StreamVerbs(FlowBase[T_co]):
    __slots__ = ()

    def window(
        self: StreamVerbs[tuple[K, V]],
        size: float | timedelta,
        *,
        time: Callable[[V], Any],
        every: float | timedelta | None = None,
        lateness: float | timedelta = 0,
        idle: float | timedelta | None = None,
    ) -> Flow[tuple[tuple[K, Window], V]]:
        """`(((k, w), v) for k, v in flow for w in windows if w.start <= time(v) < w.end)`

        Windows are `size` long, and one starts at each multiple of `every`, counted from the epoch.
        Over a live flow, the next keyed verb gives each window's results when it closes, and a
        record for a closed window is dropped and counted in `Stats.late`.

        Args:
            size: a number if `time` gives seconds, or a timedelta if it gives datetimes.
            every: `size`, unless the windows should slide.
            lateness: a window closes when the greatest time so far reaches `end + lateness`.
            idle: all windows close when no record has come for this long.

        >>> import flowmr as fm
        >>> visits = fm.from_iterable([("ann", 5), ("ann", 59), ("ann", 60)])
        >>> sorted(visits.window(60, time=lambda second: second).count_by_key())
        [(('ann', Window(start=0, end=60)), 2), (('ann', Window(start=60, end=120)), 1)]
        """
        from flowmr.operators.window.assign import BoundedWindows, Timestamps

        label, function = bind("window", time)
        grid = Grid.of(label, size, every, lateness)
        idle_seconds = None if idle is None else parse_duration(label, "idle", idle, dated=False)
        timing = Timestamps(label, function, grid=grid)
        call = "window", function, grid.size, grid.every, grid.lateness, grid.dated
        if self._node.traits.live:
            return self._then(Windowed(call, self._node, timing, idle_seconds))
        return self._then(Apply(call, self._node, BoundedWindows(timing)))

    def map_with_state(
        self: StreamVerbs[tuple[K, V]], fn: Callable[[Any, V], tuple[Any, U]]
    ) -> Flow[tuple[K, U]]:
        """`(key, output)` for each pair, where `states[key], output = fn(states.get(key), value)`.

        Each key's values are taken in source order. A state of None is dropped.

        >>> import flowmr as fm
        >>> def running_total(total, amount):
        ...     total = (total or 0) + amount
        ...     return total, total
        >>> fm.from_iterable([("ann", 5), ("ann", 2)]).map_with_state(running_total).collect()
        [('ann', 5), ('ann', 7)]
        """
        from flowmr.operators.window.keyed_state import MapWithState

        label, function = bind_sync("map_with_state", fn)
        exchange = MapWithState(label, function, self._node.traits.live)
        if exchange.live:
            return self._then(Stateful((label.verb, function), self._node, exchange))
        return self._shuffle(label, exchange, function)


@overload
def follow(
    paths: PathArgument, *, with_path: Literal[False] = ..., **options: Unpack[FollowArguments]
) -> Flow[str]: ...
@overload
def follow(
    paths: PathArgument, *, with_path: Literal[True], **options: Unpack[FollowArguments]
) -> Flow[tuple[str, str]]: ...
@overload
def follow(
    paths: PathArgument, *, with_path: bool, **options: Unpack[FollowArguments]
) -> Flow[Any]: ...
def follow(
    paths: PathArgument,
    *,
    start: Literal["beginning", "end"] = "beginning",
    idle_timeout: float | timedelta | None = None,
    encoding: str = "utf-8-sig",
    errors: str = "strict",
    with_path: bool = False,
    storage_options: StorageArgument = None,
) -> Flow[Any]:
    """The lines of local files as they grow, appear and rotate. A line comes when it is finished.

    Args:
        start: "end" skips the lines that are there when the run begins.
        idle_timeout: the flow ends when no file has changed for this many seconds. With None, it
            is endless.
        with_path: give `(path, line)`, with the name that the file had when the line was read.
        storage_options: as for the other readers, which ignore them for local files.

    >>> import flowmr as fm, pathlib
    >>> _ = pathlib.Path("app.log").write_text("up\\ndown\\n")
    >>> fm.follow("app.log").take(2)
    ['up', 'down']
    """
    from flowmr.api.flow import Flow
    from flowmr.formats.text.reader import TextInput
    from flowmr.io.follow.source import FollowSource

    if idle_timeout is not None:
        idle_timeout = parse_duration(Label("follow"), "idle_timeout", idle_timeout, dated=False)
    return Flow._read(
        FollowSource(
            Paths.of(paths, storage_options),
            TextInput,
            idle_timeout,
            start=start,
            encoding=encoding,
            errors=errors,
            with_path=with_path,
        )
    )

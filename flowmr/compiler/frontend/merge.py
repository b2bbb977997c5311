"""Paths that reach one instruction become one path again, so `n` ifs do not make `2**n` paths.

What differs between their frames is computed by a conditional expression. Frames join only if
their values have the same shapes: after `pair = (a, b) if ok else None`, the two go on apart.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from flowmr.compiler.frontend.call_frame import Frame
from flowmr.compiler.frontend.paths import Fork, Path, express
from flowmr.compiler.frontend.values import (
    NONE,
    Atom,
    Captured,
    Cursor,
    Fresh,
    Items,
    Spread,
    Value,
)
from flowmr.compiler.ir.tree import Call, Constant, Expression, Fallback, List, Tuple, Variable


def join(root: Path, arrivals: dict[Path, Frame]) -> None:
    """Join those of `arrivals`, leaves of `root` at one instruction, that can be joined."""
    groups: dict[Hashable, dict[Path, Frame]] = {}
    for path, frame in arrivals.items():
        _forget_dead_slots(frame)
        shapes = tuple(map(_shape, (*frame.slots, *frame.stack)))
        groups.setdefault((frame.caller, frame.listing, shapes), {})[path] = frame
    for group in groups.values():
        if len(group) > 1:
            _Join(group).make(_common_ancestor(root, set(group)))


def _forget_dead_slots(frame: Frame) -> None:
    live = frame.listing.live[frame.position]
    for slot, value in enumerate(frame.slots):
        if slot not in live and not isinstance(value, Fresh):
            frame.slots[slot] = None


def _shape(value: Value | None) -> Hashable:
    match value:
        case Items():
            return value.kind, tuple(map(Constant, value.keys)), tuple(map(_shape, value.values))
        case Fresh(list_items=tuple(items)) if all(map(_is_plain, items)):
            return value.origin
        case Fresh(content):
            return value.origin, _shape(content)
        case Captured():
            return id(value.value), value.shared
        case Cursor():
            return id(value.source), value.turn
    return Atom if isinstance(value, Atom) else value


def _is_plain(value: Value) -> bool:
    if isinstance(value, Items):
        return value.kind is not dict and all(map(_is_plain, value.values))
    return isinstance(value, Atom | Spread)


def _plain(value: Value) -> Expression:
    if not isinstance(value, Items):
        assert isinstance(value, Atom)
        return value
    items = tuple(map(_plain, value.values))
    if value.kind is list:
        return List(items)
    return Tuple(items, None if value.kind is tuple else value.kind)


def list_of(values: Sequence[Expression | Spread]) -> Expression:
    """The list that `[a, *b, c]` makes."""
    parts: list[Expression] = []
    for value in values:
        if isinstance(value, Spread):
            parts.append(value.items)
        elif parts and isinstance(parts[-1], List):
            parts[-1] = List((*parts[-1].items, value))
        else:
            parts.append(List((value,)))
    whole, *rest = parts or [List(())]
    for part in rest:
        whole = Call("add", (whole, part))
    return whole


def _common_ancestor(path: Path, leaves: set[Path]) -> Path:
    if isinstance(path.end, Fork):
        for side in path.end.then, path.end.otherwise:
            if leaves <= set(side.leaves()):
                return _common_ancestor(side, leaves)
    return path


class _Join:
    def __init__(self, group: dict[Path, Frame]) -> None:
        self._group = group
        # For each value that differs: the variable that stands for it, and what each path has.
        self._differences: dict[tuple[Expression, ...], Variable] = {}

    def make(self, top: Path) -> None:
        """Rebuild `top`, under which all the paths lie, so that they share one leaf."""
        parted = top.sequel(top.end)
        others = [leaf for leaf in top.leaves() if leaf not in self._group]
        if all(isinstance(leaf.end, Fallback) for leaf in others):
            self._continue(top, parted, first=True)
            return
        # Some paths go elsewhere. One pass finds which rows arrive, and raises what it must; the
        # rows of each kind then compute again only what they go on to use.
        arrives = top.bind(express(self._arrival(parted)))
        joined = top.sequel(NONE)
        self._continue(joined, self._only(parted, arriving=True), first=False)
        top.end = Fork(arrives, joined, self._only(parted, arriving=False))

    def _continue(self, joined: Path, parted: Path, *, first: bool) -> None:
        frames = list(self._group.values())
        joined.end = frame = frames[0].copy()
        merged: dict[tuple[int, ...], Value | None] = {}

        def merge(values: tuple[Value | None, ...]) -> Value | None:
            # One fresh object in two places must stay one object.
            key = tuple(map(id, values))
            if key not in merged:
                present = [value for value in values if value is not None]
                merged[key] = self._merge(present, joined) if present else None
            return merged[key]

        frame.slots = list(map(merge, zip(*(each.slots for each in frames), strict=True)))
        frame.stack = list(map(merge, zip(*(each.stack for each in frames), strict=True)))
        frame.enclosed = frozenset().union(*(each.enclosed for each in frames))

        for number, leaf in enumerate(self._group):
            values = tuple(column[number] for column in self._differences)
            leaf.end = values[0] if len(values) == 1 else Tuple(values) if values else NONE
        joined.unite(express(parted), list(self._differences.values()), required=first)

    def _merge(self, values: Sequence[Value], joined: Path) -> Value:
        first = values[0]
        if all(value == first for value in values):
            return first
        if isinstance(first, Fresh):
            contents = [value.content for value in values if isinstance(value, Fresh)]
            each = [content for content in contents if isinstance(content, Items)]
            if not each:
                return replace(first, content=self._differ(tuple(map(_plain, contents)), joined))
            merge = self._merge_lists if _shape(first) is first.origin else self._merge_items
            return replace(first, content=merge(each, joined))
        if isinstance(first, Items):
            return self._merge_items([each for each in values if isinstance(each, Items)], joined)
        if isinstance(first, Atom):
            return self._differ(tuple(map(_plain, values)), joined)
        return first

    def _merge_items(self, each: list[Items], joined: Path) -> Items:
        columns = zip(*(items.values for items in each), strict=True)
        return replace(each[0], values=tuple(self._merge(column, joined) for column in columns))

    def _merge_lists(self, each: list[Items], joined: Path) -> Items:
        """What the lists had before the paths parted, and then what each path added."""
        if len({(*map(_shape, items.values),) for items in each}) == 1:
            return self._merge_items(each, joined)
        columns = zip(*(items.values for items in each), strict=False)
        alike = [all(value == column[0] for value in column) for column in columns]
        common = [*alike, False].index(False)
        tails = tuple(
            list_of([v if isinstance(v, Spread) else _plain(v) for v in items.values[common:]])
            for items in each
        )
        return Items(list, (*each[0].values[:common], Spread(self._differ(tails, joined))))

    def _differ(self, column: tuple[Expression, ...], joined: Path) -> Atom:
        if len(set(column)) == 1 and isinstance(column[0], Atom):
            return column[0]
        return self._differences.setdefault(column, joined.variable())

    def _arrival(self, path: Path) -> Path:
        """A copy of `path` whose result says whether a row reaches one of the group."""
        if self._group.keys().isdisjoint(path.leaves()):
            return Path(Constant(False), path.numbers)
        if not isinstance(path.end, Fork):
            return replace(path, end=Constant(True))
        condition, then, otherwise = path.end
        return replace(path, end=Fork(condition, self._arrival(then), self._arrival(otherwise)))

    def _only(self, path: Path, *, arriving: bool) -> Path:
        """`path` for the rows that are known to reach one of the group, or known not to."""

        def wanted(side: Path) -> bool:
            return any((leaf in self._group) == arriving for leaf in side.leaves())

        if self._group.keys().isdisjoint(path.leaves()):
            return path
        done = [binding._replace(required=False) for binding in path.bindings]
        if not isinstance(path.end, Fork):
            path.bindings = done
            return path
        condition, *sides = path.end
        kept = [self._only(side, arriving=arriving) for side in sides if wanted(side)]
        if len(kept) == 2:
            return replace(path, bindings=done, end=Fork(condition, *kept))
        kept[0].bindings = done + kept[0].bindings
        return kept[0]

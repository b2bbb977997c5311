"""The instructions that move values on a frame's stack, and that build containers there.

A list or dict is *fresh* from when it is made until it is first used, and only then can it change.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from flowmr.compiler.frontend.builder import Semantics
from flowmr.compiler.frontend.call_frame import Frame
from flowmr.compiler.frontend.merge import list_of
from flowmr.compiler.frontend.values import (
    NONE,
    Atom,
    Captured,
    Fresh,
    Items,
    Slice,
    Spread,
    Unsupported,
    Value,
    dict_of,
    known,
    lift,
)
from flowmr.compiler.ir.tree import Expression

_NOT_FRESH = "a change to a list or dict that something else may refer to"


@dataclass
class Journal:
    """The origins of the fresh objects that have been used, and that have changed, in order."""

    used: list[object] = field(default_factory=list)
    changed: list[object] = field(default_factory=list)


class Stack:
    def __init__(self, on: Semantics, frame: Frame, journal: Journal) -> None:
        self.on, self.frame, self.journal = on, frame, journal

    def push(self, value: Value | None) -> None:
        self.frame.stack.append(value)

    def take(self) -> Value:
        """Pop a value in order to use it."""
        return self.settle(self.frame.stack.pop())

    def take_to_look_into(self) -> Value:
        """Pop a container in order to read an item. A fresh dict gains no other name by that."""
        top = self.frame.stack[-1]
        if not isinstance(top, Fresh) or top.list_items is not None:
            return self.take()
        self.journal.used.append(top.origin)
        self.pop()
        return top.content

    def take_many(self, count: int) -> list[Value]:
        return [self.take() for _ in range(count)][::-1]

    def settle(self, value: Value | None) -> Value:
        """Once a fresh object is used, others may refer to it, and it can no longer change."""
        assert value is not None
        if not isinstance(value, Fresh):
            return value
        self.journal.used.append(value.origin)
        settled: Value = value.content
        if isinstance(settled, Items) and any(isinstance(v, Spread) for v in settled.values):
            settled = self.on.path.bind(self.list_expression(settled.values))
        self.frame.substitute(value, settled)
        return settled

    def list_expression(self, values: tuple[Value, ...]) -> Expression:
        return list_of([v if isinstance(v, Spread) else self.on.expression(v) for v in values])

    def push_null(self) -> None:
        self.push(None)

    def pop(self) -> None:
        self.frame.stack.pop()

    def copy(self, depth: int) -> None:
        self.push(self.frame.stack[-depth])

    def swap(self, depth: int) -> None:
        stack = self.frame.stack
        stack[-1], stack[-depth] = stack[-depth], stack[-1]

    # Displays

    def build_tuple(self, count: int) -> None:
        self.push(Items(tuple, tuple(self.take_many(count))))

    def build_list(self, count: int) -> None:
        self.push(Fresh(Items(list, tuple(self.take_many(count)))))

    def build_set(self, count: int) -> None:
        members = [known(each, "a member of a set") for each in self.take_many(count)]
        self.push(lift(set(members)))

    def set_update(self, depth: int) -> None:
        members = self.take()
        match self.frame.stack[-depth], members:
            case Captured(first), Captured(frozenset(rest)) if type(rest) is frozenset:
                self.frame.stack[-depth] = lift({*first, *rest})
            case _:
                raise Unsupported("a set display with *")

    def build_dict(self, count: int) -> None:
        values = self.take_many(2 * count)
        keys = [known(key, "a dict key") for key in values[::2]]
        self.push(Fresh(dict_of(dict(zip(keys, values[1::2], strict=True)))))

    def build_keyed_dict(self, count: int) -> None:
        keys = [known(key, "a dict key") for key in self.on.unpack(self.take(), count)]
        self.push(Fresh(dict_of(dict(zip(keys, self.take_many(count), strict=True)))))

    def build_slice(self, count: int) -> None:
        start, stop, *step = self.take_many(count)
        if step not in ([], [NONE]):
            raise Unsupported("a slice with a step")
        self.push(Slice(start, stop))

    def build_string(self, count: int) -> None:
        self.push(self.on.concat(self.take_many(count)))

    def list_to_tuple(self) -> None:
        items = self.take()
        if not isinstance(items, Items):
            raise Unsupported("* of something whose length varies")
        self.push(Items(tuple, items.values))

    # Changes to fresh objects

    def grow(self, target: Value | None, values: tuple[Value, ...]) -> None:
        if not isinstance(target, Fresh) or (items := target.list_items) is None:
            raise Unsupported(_NOT_FRESH)
        self._change(target, Items(list, items + values))

    def extend(self, target: Value | None, more: Value) -> None:
        items = self.on.listed(more)
        self.grow(target, items.values if isinstance(items, Items) else (Spread(items),))

    def _update(self, target: Value | None, more: Value) -> None:
        if not isinstance(target, Fresh) or target.list_items is not None:
            raise Unsupported(_NOT_FRESH)
        self._change(target, self.on.merge(target.content, more))

    def _change(self, target: Fresh, content: Items | Atom) -> None:
        if self.frame.fresh().get(target.origin) is not target:
            raise Unsupported(_NOT_FRESH)
        self.journal.changed.append(target.origin)
        self.frame.substitute(target, Fresh(content, target.origin))

    def list_append(self, depth: int) -> None:
        item = self.take()
        self.grow(self.frame.stack[-depth], (item,))

    def list_extend(self, depth: int) -> None:
        more = self.take()
        self.extend(self.frame.stack[-depth], more)

    def dict_add(self, depth: int) -> None:
        key, value = self.take_many(2)
        self._update(self.frame.stack[-depth], dict_of({known(key, "a dict key"): value}))

    def dict_update(self, depth: int) -> None:
        more = self.take()
        self._update(self.frame.stack[-depth], more)

    def store_item(self) -> None:
        self.swap(2)
        self.swap(3)
        key, value = self.take_many(2)
        target = self.frame.stack.pop()
        if not isinstance(target, Fresh):
            raise Unsupported(_NOT_FRESH)
        self._update(target, dict_of({known(key, "a dict key"): value}))

    def yield_(self) -> None:
        item = self.take()
        self.grow(self.frame.slots[-1], (item,))
        self.push(NONE)

    def yield_from(self) -> None:
        more = self.take()
        self.extend(self.frame.slots[-1], more)
        self.push(NONE)

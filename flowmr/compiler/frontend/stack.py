"""The instructions that move values on a frame's stack, and that build containers there.

A new list or dict is `Unaliased` until it is first used as a value, when it escapes. A mutation
compiles only before then, because afterwards an unknown alias might show it.
"""

from __future__ import annotations

from dataclasses import field, replace

from flowmr.compiler.frontend.builder import Builder
from flowmr.compiler.frontend.call_frame import CallFrame
from flowmr.compiler.frontend.merge import make_list
from flowmr.compiler.frontend.values import (
    NONE,
    Atom,
    Captured,
    KnownContainer,
    SliceValue,
    Starred,
    Unaliased,
    Unsupported,
    Value,
    lift,
    make_dict,
    require_constant,
)
from flowmr.compiler.ir.tree import Expression, Identity
from flowmr.structs import struct

_MAYBE_ALIASED = "a change to a list or dict that something else may refer to"


@struct()
class AccessLog:
    """The identities of the unaliased objects that were used, and that were changed, in order."""

    used: list[object] = field(default_factory=list)
    changed: list[object] = field(default_factory=list)


class StackInstructions:
    def __init__(self, builder: Builder, frame: CallFrame, accesses: AccessLog) -> None:
        self.builder, self.frame, self.accesses = builder, frame, accesses

    def push(self, value: Value | None) -> None:
        self.frame.stack.append(value)

    def pop_value(self) -> Value:
        """Pop a value in order to use it, which makes it escape."""
        return self.escape(self.frame.stack.pop())

    def pop_container(self) -> Value:
        """Pop a container in order to read an item. An unaliased dict does not escape by that."""
        top = self.frame.stack[-1]
        if not isinstance(top, Unaliased) or top.list_items is not None:
            return self.pop_value()
        self.accesses.used.append(top.identity)
        self.pop()
        return top.content

    def pop_values(self, count: int) -> list[Value]:
        return [self.pop_value() for _ in range(count)][::-1]

    def escape(self, value: Value | None) -> Value:
        """Replace an unaliased object by its content, which cannot be mutated."""
        assert value is not None
        if not isinstance(value, Unaliased):
            return value
        self.accesses.used.append(value.identity)
        content: Value = value.content
        if isinstance(content, KnownContainer) and any(
            isinstance(v, Starred) for v in content.values
        ):
            content = self.builder.path.bind(self.make_list_expression(content.values))
        elif isinstance(content, KnownContainer):
            identity = Identity(value.identity, value.loop_depth)
            content = replace(content, identities=frozenset([identity]))
        self.frame.substitute(value, content)
        return content

    def make_list_expression(self, values: tuple[Value, ...]) -> Expression:
        return make_list(
            [v if isinstance(v, Starred) else self.builder.expression(v) for v in values]
        )

    def push_null(self) -> None:
        self.push(None)

    def pop(self) -> None:
        self.frame.stack.pop()

    def copy(self, depth: int) -> None:
        self.push(self.frame.stack[-depth])

    def swap(self, depth: int) -> None:
        stack = self.frame.stack
        stack[-1], stack[-depth] = stack[-depth], stack[-1]

    # Building containers

    def _push_new(self, content: KnownContainer) -> None:
        self.push(Unaliased(content, loop_depth=self.builder.loop_depth))

    def build_tuple(self, count: int) -> None:
        self.push(KnownContainer(tuple, tuple(self.pop_values(count))))

    def build_list(self, count: int) -> None:
        self._push_new(KnownContainer(list, tuple(self.pop_values(count))))

    def build_set(self, count: int) -> None:
        members = [require_constant(each, "a member of a set") for each in self.pop_values(count)]
        self.push(lift(set(members)))

    def set_update(self, depth: int) -> None:
        members = self.pop_value()
        match self.frame.stack[-depth], members:
            case Captured(first), Captured(frozenset(rest)) if type(rest) is frozenset:
                self.frame.stack[-depth] = lift({*first, *rest})
            case _:
                raise Unsupported("a set display with *")

    def build_dict(self, count: int) -> None:
        values = self.pop_values(2 * count)
        keys = [require_constant(key, "a dict key") for key in values[::2]]
        self._push_new(make_dict(dict(zip(keys, values[1::2], strict=True))))

    def build_keyed_dict(self, count: int) -> None:
        keys = [
            require_constant(key, "a dict key")
            for key in self.builder.unpack(self.pop_value(), count)
        ]
        self._push_new(make_dict(dict(zip(keys, self.pop_values(count), strict=True))))

    def build_slice(self, count: int) -> None:
        start, stop, *step = self.pop_values(count)
        if step not in ([], [NONE]):
            raise Unsupported("a slice with a step")
        self.push(SliceValue(start, stop))

    def build_string(self, count: int) -> None:
        self.push(self.builder.concat(self.pop_values(count)))

    def list_to_tuple(self) -> None:
        items = self.pop_value()
        if not isinstance(items, KnownContainer):
            raise Unsupported("* of something whose length varies")
        self.push(KnownContainer(tuple, items.values))

    # Mutating unaliased objects

    def append_values(self, target: Value | None, values: tuple[Value, ...]) -> None:
        if not isinstance(target, Unaliased) or (items := target.list_items) is None:
            raise Unsupported(_MAYBE_ALIASED)
        self._change(target, KnownContainer(list, items + values))

    def extend(self, target: Value | None, more: Value) -> None:
        items = self.builder.to_list(more)
        self.append_values(
            target, items.values if isinstance(items, KnownContainer) else (Starred(items),)
        )

    def _update(self, target: Value | None, more: Value) -> None:
        if not isinstance(target, Unaliased) or target.list_items is not None:
            raise Unsupported(_MAYBE_ALIASED)
        self._change(target, self.builder.union(target.content, more))

    def _change(self, target: Unaliased, content: KnownContainer | Atom) -> None:
        if self.frame.unaliased().get(target.identity) is not target:
            raise Unsupported(_MAYBE_ALIASED)
        self.accesses.changed.append(target.identity)
        self.frame.substitute(target, replace(target, content=content))

    def list_append(self, depth: int) -> None:
        item = self.pop_value()
        self.append_values(self.frame.stack[-depth], (item,))

    def list_extend(self, depth: int) -> None:
        more = self.pop_value()
        self.extend(self.frame.stack[-depth], more)

    def dict_add(self, depth: int) -> None:
        key, value = self.pop_values(2)
        self._update(
            self.frame.stack[-depth], make_dict({require_constant(key, "a dict key"): value})
        )

    def dict_update(self, depth: int) -> None:
        more = self.pop_value()
        self._update(self.frame.stack[-depth], more)

    def store_item(self) -> None:
        self.swap(2)
        self.swap(3)
        key, value = self.pop_values(2)
        target = self.frame.stack.pop()
        if not isinstance(target, Unaliased):
            raise Unsupported(_MAYBE_ALIASED)
        self._update(target, make_dict({require_constant(key, "a dict key"): value}))

    def yield_(self) -> None:
        item = self.pop_value()
        self.append_values(self.frame.slots[-1], (item,))
        self.push(NONE)

    def yield_from(self) -> None:
        more = self.pop_value()
        self.extend(self.frame.slots[-1], more)
        self.push(NONE)

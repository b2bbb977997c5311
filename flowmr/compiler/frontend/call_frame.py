"""One call of a function, part of the way through being read.

A frame belongs to one path. Its callers are shared between paths and never change: a return goes
on in a copy.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from flowmr.compiler.frontend.bytecode import Instruction, Listing, translate
from flowmr.compiler.frontend.values import (
    Closure,
    Cursor,
    Fresh,
    Items,
    Raises,
    Unsupported,
    Value,
    dict_of,
)


@dataclass(eq=False)
class Frame:
    listing: Listing
    namespace: dict[str, Any]
    # None is an unbound slot, or the NULL that CPython puts beside a callable. A generator has one
    # slot more than its code, for the list of what it has yielded.
    slots: list[Value | None]
    caller: Frame | None
    stack: list[Value | None] = field(default_factory=list)
    position: int = 0
    # The names of the next call's keyword arguments.
    keywords: tuple[str, ...] = ()
    # Variables that an inner function has taken the value of, and that must now keep it.
    enclosed: frozenset[str] = frozenset()
    # While one turn stands for all the turns of a loop: the positions of that loop.
    loop: range | None = None

    @classmethod
    def enter(
        cls,
        function: Closure,
        arguments: Sequence[Value],
        keywords: dict[str, Value],
        caller: Frame | None,
    ) -> Frame:
        code, listing = function.code, translate(function.code)
        if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
            raise Unsupported("an async function")
        if caller and any(frame.listing.code is code for frame in caller.chain()):
            raise Unsupported(f"a recursive call to {code.co_name}")
        slots: list[Value | None] = [*_parameters(function, arguments, keywords)]
        slots += [None] * (len(listing.slots) - len(slots) - len(function.cells))
        slots += function.cells
        if listing.is_generator:
            slots.append(Fresh(Items(list, ())))
        return cls(listing, function.namespace, slots, caller)

    @property
    def instruction(self) -> Instruction:
        return self.listing.instructions[self.position]

    def copy(self) -> Frame:
        return replace(self, slots=list(self.slots), stack=list(self.stack))

    def chain(self) -> Iterator[Frame]:
        """This frame, then its callers."""
        frame: Frame | None = self
        while frame:
            yield frame
            frame = frame.caller

    def progress(self) -> tuple[int, ...]:
        """A key that grows with each instruction, through calls and unrolled loops too."""
        key = [] if self.caller is None else list(self.caller.progress())
        for value in self.stack:
            if isinstance(value, Cursor) and value.head is not None:
                key += value.head, value.turn + (value.head == self.position)
        return (*key, self.position)

    def fresh(self) -> dict[object, Fresh]:
        values = (*self.slots, *self.stack)
        return {value.origin: value for value in values if isinstance(value, Fresh)}

    def substitute(self, old: Value, new: Value) -> None:
        for values in self.slots, self.stack:
            values[:] = [new if value is old else value for value in values]


def _parameters(
    function: Closure, arguments: Sequence[Value], keywords: dict[str, Value]
) -> list[Value]:
    """The values of a call's parameters, in the order of their slots."""
    code = function.code
    count = code.co_argcount
    names = code.co_varnames[: count + code.co_kwonlyargcount]
    mismatch = Raises(f"a call that does not fit the parameters of {code.co_name}")

    given = dict(zip(names[:count], arguments, strict=False))
    named = {name: keywords[name] for name in names[code.co_posonlyargcount :] if name in keywords}
    others = {name: value for name, value in keywords.items() if name not in named}
    defaults = dict(zip(reversed(names[:count]), reversed(function.defaults), strict=False))
    values = defaults | function.keyword_defaults | given | named
    if given.keys() & named.keys() or not values.keys() >= set(names):
        raise mismatch

    parameters = [values[name] for name in names]
    surplus = Items(tuple, tuple(arguments[count:])), dict_of(others)
    for flag, rest in zip((inspect.CO_VARARGS, inspect.CO_VARKEYWORDS), surplus, strict=True):
        if code.co_flags & flag:
            parameters.append(rest)
        elif rest.values:
            raise mismatch
    return parameters

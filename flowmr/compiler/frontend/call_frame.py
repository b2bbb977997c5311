"""The stack and the variables of one function call, during symbolic execution.

A frame belongs to one path. Its callers' frames are shared between paths and never change, so a
return continues in a copy of the caller's frame.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import field, replace
from types import CodeType
from typing import Any, TypeVar

from flowmr.compiler.frontend.bytecode import Bytecode, Instruction, translate
from flowmr.compiler.frontend.values import (
    AlwaysRaises,
    Closure,
    KnownContainer,
    LoopIterator,
    Unaliased,
    Unsupported,
    Value,
    make_dict,
)
from flowmr.structs import struct

T = TypeVar("T")


@struct(eq=False)
class CallFrame:
    bytecode: Bytecode
    namespace: dict[str, Any]
    # None is an unbound slot, or the NULL that CPython puts beside a callable. A generator has one
    # slot more than its code, for the list of what it has yielded.
    slots: list[Value | None]
    caller: CallFrame | None
    stack: list[Value | None] = field(default_factory=list)
    position: int = 0
    # The names of the next call's keyword arguments.
    keywords: tuple[str, ...] = ()
    # Variables whose values an inner function has captured, so they cannot be assigned again.
    captured_names: frozenset[str] = frozenset()
    # Inside a loop that is not unrolled: the positions of that loop's instructions.
    loop: range | None = None

    @classmethod
    def enter(
        cls,
        function: Closure,
        arguments: Sequence[Value],
        keywords: dict[str, Value],
        caller: CallFrame | None,
    ) -> CallFrame:
        code, bytecode = function.code, translate(function.code)
        if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
            raise Unsupported("an async function")
        if caller and any(frame.bytecode.code is code for frame in caller.chain()):
            raise Unsupported(f"a recursive call to {code.co_name}")
        named, rest, others = bind_parameters(
            code, function.defaults, function.keyword_defaults, arguments, keywords
        )
        slots: list[Value | None] = [*named]
        slots += [] if rest is None else [KnownContainer(tuple, tuple(rest))]
        slots += [] if others is None else [make_dict(others)]
        slots += [None] * (len(bytecode.slots) - len(slots) - len(function.cells))
        slots += function.cells
        if bytecode.is_generator:
            slots.append(Unaliased(KnownContainer(list, ())))
        return cls(bytecode, function.namespace, slots, caller)

    @property
    def instruction(self) -> Instruction:
        return self.bytecode.instructions[self.position]

    def copy(self) -> CallFrame:
        return replace(self, slots=list(self.slots), stack=list(self.stack))

    def chain(self) -> Iterator[CallFrame]:
        """This frame, then its callers."""
        frame: CallFrame | None = self
        while frame:
            yield frame
            frame = frame.caller

    def execution_order(self) -> tuple[int, ...]:
        """A sort key that grows with each instruction, through calls and unrolled loops too."""
        key = [] if self.caller is None else list(self.caller.execution_order())
        for value in self.stack:
            if isinstance(value, LoopIterator) and value.head is not None:
                key += value.head, value.index + (value.head == self.position)
        return (*key, self.position)

    def unaliased(self) -> dict[object, Unaliased]:
        values = (*self.slots, *self.stack)
        return {value.identity: value for value in values if isinstance(value, Unaliased)}

    def substitute(self, old: Value, new: Value) -> None:
        for values in self.slots, self.stack:
            values[:] = [new if value is old else value for value in values]


def bind_parameters(
    code: CodeType,
    defaults: Sequence[T],
    keyword_defaults: dict[str, T],
    arguments: Sequence[T],
    keywords: dict[str, T],
) -> tuple[list[T], Sequence[T] | None, dict[str, T] | None]:
    """The values of the named parameters, of `*args`, and of `**kwargs`, if it has those."""
    count = code.co_argcount
    names = code.co_varnames[: count + code.co_kwonlyargcount]
    mismatch = AlwaysRaises(f"a call that does not fit the parameters of {code.co_name}")

    given = dict(zip(names[:count], arguments, strict=False))
    named = {name: keywords[name] for name in names[code.co_posonlyargcount :] if name in keywords}
    others = {name: value for name, value in keywords.items() if name not in named}
    unless_given = dict(zip(reversed(names[:count]), reversed(defaults), strict=False))
    values = unless_given | keyword_defaults | given | named
    takes_rest = code.co_flags & inspect.CO_VARARGS
    takes_others = code.co_flags & inspect.CO_VARKEYWORDS
    has_surplus = (arguments[count:] and not takes_rest) or (others and not takes_others)
    if has_surplus or given.keys() & named.keys() or not values.keys() >= set(names):
        raise mismatch
    rest = arguments[count:] if takes_rest else None
    return [values[name] for name in names], rest, others if takes_others else None

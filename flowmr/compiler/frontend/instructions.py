"""The effect of each instruction on a frame. A `Machine` lasts for one instruction."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Protocol

from flowmr.compiler.frontend.builder import Semantics
from flowmr.compiler.frontend.call_frame import Frame
from flowmr.compiler.frontend.calls import dispatch as calls
from flowmr.compiler.frontend.calls.builtins import Keywords
from flowmr.compiler.frontend.stack import Journal, Stack
from flowmr.compiler.frontend.values import (
    NONE,
    Atom,
    Captured,
    Closure,
    Cursor,
    Fresh,
    Items,
    Lazy,
    Method,
    Raises,
    Unsupported,
    Value,
    lift,
    pairs_of,
)
from flowmr.compiler.ir.tree import Constant, Expression


class Reader(Protocol):
    """What the machine needs of whoever drives it."""

    journal: Journal

    def finish(self, on: Semantics, result: Value) -> Expression: ...

    def summarise_loop(self, machine: Machine, source: Atom) -> None: ...


class Machine(Stack):
    def __init__(self, reader: Reader, on: Semantics, frame: Frame) -> None:
        super().__init__(on, frame, reader.journal)
        self.reader = reader
        self.position = frame.position
        self.target = frame.instruction.target or 0

    def step(self) -> None:
        name, arguments, _, _ = self.frame.instruction
        self.frame.position += 1
        getattr(self, name)(*arguments)

    # Names

    def constant(self, value: Any) -> None:
        self.push(lift(value))

    def load(self, slot: int) -> None:
        if self.frame.slots[slot] is None:
            name = self.frame.listing.slots[slot]
            raise Unsupported(f"{name}, which is unset here, or set in a loop over a row's items")
        self.push(self.frame.slots[slot])

    def set_aside(self, slot: int) -> None:
        self.push(self.frame.slots[slot])
        self.frame.slots[slot] = None

    def store(self, slot: int) -> None:
        self.frame.slots[slot] = self.frame.stack.pop()
        self.on.captures.note_slots(self.frame)

    def store_cell(self, slot: int) -> None:
        if (name := self.frame.listing.slots[slot]) in self.frame.enclosed:
            raise Unsupported(f"an assignment to {name} after an inner function has captured it")
        self.store(slot)

    def load_global(self, name: str) -> None:
        self.push(self.on.captures.global_(self.frame.namespace, name))

    def attribute(self, name: str) -> None:
        self.push(calls.attribute(self.on, self.take(), name, called=False))

    def method(self, name: str) -> None:
        if isinstance(owner := self.frame.stack[-1], Fresh) and name in ("append", "extend"):
            self.frame.stack[-1] = Method(owner, name)
        else:
            owner = self.take_to_look_into() if name == "get" else self.take()
            self.push(calls.attribute(self.on, owner, name, called=True))

    # Operators

    def operate(self, operation: str, count: int) -> None:
        rest = self.take_many(count - 1)
        first = self.take_to_look_into() if operation in ("getitem", "contains") else self.take()
        self.push(self.on.operate(operation, first, *rest))

    def operate_in_place(self, operation: str) -> None:
        target = self.frame.stack[-2]
        if isinstance(target, Fresh) and target.list_items is not None and operation == "add":
            return self.list_extend(1)
        left, right = self.take_many(2)
        # These three change a list or a dict where it is, which its other names would show.
        if operation in ("add", "mul", "or"):
            left = self.on.immutable(left)
        return self.push(self.on.operate(operation, left, right))

    def identical(self) -> None:
        match self.take_many(2):
            case [value, Constant(None)] | [Constant(None), value]:
                self.push(self.on.operate("is_none", value))
            case [Captured(first), Captured(second)]:
                self.push(Constant(first is second))
            case _:
                raise Unsupported("`is` with anything but None")

    def unpack(self, count: int) -> None:
        self.frame.stack += reversed(self.on.unpack(self.take(), count))

    def unpack_starred(self, before: int, after: int) -> None:
        self.frame.stack += reversed(self.on.unpack_starred(self.take(), before, after))

    # Control

    def jump(self) -> None:
        _go(self.frame, self.position, self.target)

    def branch(self, when: bool) -> None:
        condition = self.take()
        truth = self.on.truth(condition)
        if truth is None:
            assert isinstance(condition, Atom)
            jumped = self.frame.copy()
            _go(jumped, self.position, self.target)
            sides = (jumped, self.frame) if when else (self.frame, jumped)
            self.on.path.fork(condition, *sides)
        elif truth == when:
            self.jump()

    def iterate(self) -> None:
        self.push(Cursor(self.on.iterate(self.take())))

    def turn(self) -> None:
        """The head of a loop. A loop over known items is unrolled."""
        stack = self.frame.stack
        place = len(stack) - (1 if stack[-1] is not None else 2)
        cursor = stack[place]
        if isinstance(cursor, Lazy):
            cursor = Cursor(self.on.iterate(cursor))
        assert isinstance(cursor, Cursor)
        if not isinstance(cursor.source, tuple):
            self.reader.summarise_loop(self, cursor.source)
        elif cursor.turn < len(cursor.source):
            stack[place] = Cursor(cursor.source, self.position, cursor.turn + 1)
            return self.push(cursor.source[cursor.turn])
        del stack[place:]
        return self.jump()

    def raise_(self) -> None:
        raise Raises("a raise statement")

    def refuse(self, construct: str) -> None:
        raise Unsupported(construct)

    # Functions

    def make_function(self) -> None:
        code = self.take()
        assert isinstance(code, Captured)
        self.frame.enclosed |= set(code.value.co_freevars)
        self.push(Closure(code.value, self.frame.namespace))

    def equip_function(self, flag: int) -> None:
        """Give a new function its defaults (1), keyword defaults (2) or cells (8)."""
        function, part = self.take(), self.on.written_out(self.take())
        assert isinstance(function, Closure)
        if flag in (1, 2, 8):
            if not isinstance(part, Items):
                raise Unsupported("an inner function with this many defaults")
            if flag == 2:
                function = replace(function, keyword_defaults=pairs_of(part))
            elif flag == 1:
                function = replace(function, defaults=part.values)
            else:
                function = replace(function, cells=part.values)
        self.push(function)

    def name_arguments(self) -> None:
        names = self.take()
        assert isinstance(names, Captured)
        self.frame.keywords = names.value

    def call(self, count: int) -> None:
        values = self.take_many(count)
        callee, *bound = self._take_callee()
        names, self.frame.keywords = self.frame.keywords, ()
        split = count - len(names)
        self.invoke(callee, bound + values[:split], dict(zip(names, values[split:], strict=True)))

    def call_starred(self) -> None:
        if self.frame.stack.pop() is not None:
            raise Unsupported("a call with * and keywords")
        values = self.take()
        (callee,) = self._take_callee()
        self.invoke(callee, calls.spread(self.on, callee, values), {})

    def _take_callee(self) -> list[Value]:
        """A callable shares two places with a NULL, in either order, or with its first argument."""
        second, first = self.frame.stack.pop(), self.frame.stack.pop()
        return [self.settle(each) for each in (first, second) if each is not None]

    def invoke(self, callee: Value, values: list[Value], keywords: Keywords) -> None:
        match callee, values:
            case Method(Fresh() as target, "append"), [item] if not keywords:
                self.grow(target, (item,))
                return self.push(NONE)
            case Method(Fresh() as target, "extend"), [more] if not keywords:
                self.extend(target, more)
                return self.push(NONE)
        outcome = calls.call(self.on, callee, values, keywords)
        if not isinstance(outcome, calls.Entry):
            return self.push(outcome)
        self.frame.position = self.position
        self.on.path.end = entered = Frame.enter(*outcome, self.frame)
        return self.on.captures.note_slots(entered)

    def return_(self) -> None:
        frame, result = self.frame, self.take()
        if frame.loop:
            raise Unsupported("a return from a loop over a row's items")
        if frame.listing.is_generator:
            if result != NONE:
                raise Unsupported("a generator that returns a value")
            result = Lazy(self.settle(frame.slots[-1]), self.on.depth)
        if frame.caller is None:
            self.on.path.end = self.reader.finish(self.on, result)
        else:
            self.on.path.end = caller = frame.caller.copy()
            caller.position += 1
            caller.stack.append(result)


def _go(frame: Frame, origin: int, target: int) -> None:
    if target <= origin and frame.listing.instructions[target].name != "turn":
        raise Unsupported("a while loop")
    frame.position = target

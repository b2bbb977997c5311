"""All the routines of one function: those that it calls, and those that it may call at run time.

The second kind are found from the callables and classes that its code mentions, so that obstacles
and effects are known before any row runs.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from functools import cached_property
from types import CodeType, MethodType
from typing import Any

from flowmr.compiler.frontend.captures import Captures, is_importable, nested_code
from flowmr.compiler.frontend.values import SCALARS, Captured, Unsupported, describe
from flowmr.compiler.library import pure
from flowmr.compiler.machine.inventory import Inventory, take_inventory
from flowmr.compiler.machine.lowering import calls, classes, equivalents
from flowmr.compiler.machine.lowering.attributes import as_operand
from flowmr.compiler.machine.lowering.builder import Builder
from flowmr.compiler.machine.lowering.bytecode.control_flow import (
    FunctionLowering,
    remove_dead_steps,
)
from flowmr.compiler.machine.lowering.shapes import (
    Shape,
    list_inner_shapes,
    list_shapes,
    split_arguments,
)
from flowmr.compiler.machine.routine import MISSING, InnerFunction, Operand, Routine, Step

MAX_ROUTINES = 300

# These only look at a class or a function that is their operand, and never call it.
_ONLY_INSPECT = frozenset(
    {
        "identical",
        "match_error",
        "compare",
        "contains",
        "isinstance",
        "require_type",
        "make_namedtuple",
    }
)


class Program:
    def __init__(self, earlier: Program | None = None) -> None:
        """Pass an `earlier` attempt that went stale, to avoid what it should not have assumed."""
        self.captures: Captures = Captures(
            earlier.captures if earlier else None, takes_snapshots=True
        )
        # The variables and attributes that a path in Python assigns to.
        self.assigned: set[str] = set()
        # Whether a library's function is being lowered, which must compile whole or not at all.
        self.in_library = False
        # The routines that have been examined, and for each step, those that it may lead to.
        self.examined: dict[Routine, None] = {}
        self.reached: dict[Step, list[Routine]] = {}
        # The routines that only call a method which an `attribute` step has bound.
        self.bound_methods: set[Routine] = set()
        self.classes: set[type] = set()
        self.pure_values: dict[str, None] = {}
        self._routines: dict[object, tuple[Routine, object]] = {}
        self._unfinished: set[Routine] = set()
        self._inventories: dict[int, Inventory] = {}
        self._methods: dict[tuple[int, int], MethodType] = {}
        self._namespaces: list[dict[str, Any]] = []
        self._outermost: CodeType | None = None

    # Making routines

    def adapt(
        self, key: object, count: int, write: Callable[[Builder, list[Operand]], Operand]
    ) -> Routine:
        """The routine whose result `write` computes from `count` parameters. It has no lines."""
        if key not in self._routines:
            builder = Builder(self, routine := Routine(count))
            builder.emit("return_", write(builder, list(range(count))))
            first, *rest = routine.steps
            only_calls = (
                first.opcode == "call_known"
                and len(rest) == 1
                and rest[0].operands == first.outputs
            )
            is_alias = only_calls and first.operands == list(range(count))
            self._routines[key] = first.target if is_alias else routine, write
        return self._routines[key][0]

    def adapt_call(self, callee: Captured, shape: Shape) -> Routine:
        def write(builder: Builder, given: list[Operand]) -> Operand:
            return calls.call(builder, callee, *split_arguments(given, shape[1]))

        return self.adapt((id(callee.value), shape), shape[0], write)

    def specialize(
        self,
        callee: Captured,
        known: tuple[Captured | None, ...],
        keywords: tuple[str, ...],
    ) -> Routine | None:
        """A function for these arguments, of which the unknown ones are its parameters."""
        key = (
            id(callee.value),
            tuple(each and (id(each.value), each.shared) for each in known),
            keywords,
        )
        if key not in self._routines:
            closure = self.captures.function(callee)
            cells = (MISSING if cell is None else as_operand(cell) for cell in closure.cells)
            function = InnerFunction(closure.code, closure.namespace, tuple(cells))
            numbers = iter(range(len(known)))
            given: list[Operand] = [each or next(numbers) for each in known]
            defaults: list[Operand] = list(map(as_operand, closure.defaults))
            named: dict[str, Operand] = {
                name: as_operand(each) for name, each in closure.keyword_defaults.items()
            }
            routine = Routine(known.count(None))
            self._routines[key] = routine, (callee, known)
            if not self._lower(
                key,
                function,
                lambda lowering: lowering.bind(
                    *split_arguments(given, keywords), [], defaults, named
                ),
            ):
                return None
        return self._routines[key][0]

    def specialize_inner(self, function: InnerFunction, shape: Shape) -> Routine:
        count, keywords = shape
        total = count + function.captured_count
        given = split_arguments(list(range(count)), keywords)
        if (key := (id(function), shape)) not in self._routines:
            self._routines[key] = Routine(total), function
            try:
                self._lower(
                    key,
                    function,
                    lambda lowering: lowering.bind(*given, list(range(count, total)), [], {}),
                    is_inner=True,
                )
            except Unsupported as problem:
                parts = [
                    Captured(function.namespace.get(name), name) for name in function.code.co_names
                ]
                parts += [cell for cell in function.cells if isinstance(cell, Captured)]
                construct = str(problem)
                return self.adapt(
                    key, total, lambda builder, given: builder.obstacle(construct, *given, *parts)
                )
        return self._routines[key][0]

    def _lower(
        self,
        key: object,
        function: InnerFunction,
        bind: Callable[[FunctionLowering], None],
        *,
        is_inner: bool = False,
    ) -> bool:
        """False for a library function that does not compile, whose new routines are dropped."""
        routine, count = self._routines[key][0], len(self._routines) - 1
        is_foreign = self._is_foreign(function)
        was_in_library, self.in_library = self.in_library, is_foreign and not is_inner
        self._unfinished.add(routine)
        try:
            if count > MAX_ROUTINES:
                raise Unsupported("calls to too many functions")
            lowering = FunctionLowering(self, routine, function)
            bind(lowering)
            lowering.lower(None if is_foreign else self._locate(function))
            remove_dead_steps(routine)
        except Unsupported:
            while len(self._routines) > count:
                self._routines.popitem()
            if self.in_library:
                return False
            raise
        finally:
            self.in_library = was_in_library
            self._unfinished.remove(routine)
        return True

    def _is_foreign(self, function: InnerFunction) -> bool:
        """Whether a function is a library's, so that its line numbers would not help the user."""
        module = str(function.namespace.get("__name__"))
        package = module.partition(".")[0]
        if function.namespace is vars(equivalents) or not classes.is_library(module):
            return False
        if self._outermost is None:
            return package in sys.stdlib_module_names
        return all(
            package != str(each.get("__name__")).partition(".")[0] for each in self._namespaces
        )

    def _locate(self, function: InnerFunction) -> str | None:
        """What follows the line number in a reason, or None for code that is not the user's."""
        code = function.code
        if (
            str(function.namespace.get("__name__")).startswith("flowmr.")
            or "__create_fn__" in code.co_qualname
        ):
            return None
        self._outermost = self._outermost or code
        if all(function.namespace is not each for each in self._namespaces):
            self._namespaces.append(function.namespace)
        return (
            f", in {code.co_name}"
            if code is not self._outermost and code.co_name.isidentifier()
            else ""
        )

    def is_lowered(self, routine: Routine) -> bool:
        return routine not in self._unfinished

    def is_user_code(self, namespace: dict[str, Any]) -> bool:
        return any(namespace is each for each in self._namespaces) or not is_importable(namespace)

    def bind(self, function: Any, receiver: object) -> MethodType:
        """One bound method for each pair, since known values are told apart by identity."""
        return self._methods.setdefault(
            (id(function), id(receiver)), MethodType(function, receiver)
        )

    def classes_with(self, name: str) -> list[type]:
        """The user's classes with this member: those mentioned, else those nearby, else any."""
        if mentioned := [cls for cls in self.classes if classes.has_member(cls, name)]:
            return mentioned
        if nearby := self.nearby_classes_with(name):
            return list(filter(classes.is_record_class, nearby))
        return [cls for cls in self._record_classes if classes.has_member(cls, name)]

    def nearby_classes_with(self, name: str) -> list[type]:
        """The user's classes with this member, of those that the code mentions or could name."""
        named = (each for namespace in self._namespaces for each in [*namespace.values()])
        return [
            cls
            for cls in (*self.classes, *named)
            if issubclass(type(cls), type)
            and classes.has_member(cls, name)
            and not classes.is_library(cls.__module__)
        ]

    @cached_property
    def _record_classes(self) -> list[type]:
        return classes.list_record_classes()

    def inventory_of(self, value: object) -> Inventory:
        if id(value) not in self._inventories:
            self._inventories[id(value)] = take_inventory(value)
        return self._inventories[id(value)]

    # Examining routines

    def examine(self, routine: Routine) -> None:
        """Check the known objects that a routine uses, and examine all that it may call."""
        pending = [routine]
        while pending:
            if (current := pending.pop()) not in self.examined:
                self.examined[current] = None
                for step in current.steps:
                    if reached := list(self._examine_step(step)):
                        self.reached[step] = reached
                        pending += reached

    def has_effect(self, routine: Routine) -> bool:
        """Whether it, or a routine that it may call, counts, reads a clock or has an obstacle."""
        pending, seen = [routine], {routine}
        while pending:
            for step in pending.pop().steps:
                exposes = step.opcode == "fall_back" and step.operands
                varies = step.name == "flowmr.increment" or may_read_clock(step)
                if exposes or varies or step.opcode == "obstacle":
                    return True
                reached = set(self.reached.get(step, ())) - seen
                seen |= reached
                pending += reached
        return False

    def _examine_step(self, step: Step) -> Iterator[Routine]:
        if step.opcode == "call_known":
            yield step.target
        elif step.opcode == "closure" and isinstance(step.target, InnerFunction):
            for shape in list_inner_shapes(step.target):
                yield self.specialize_inner(step.target, shape)
        elif step.opcode in ("sequence", "record", "empty") and step.target:
            self.classes.add(step.target)
        elif step.name == "make_namedtuple":
            self.classes.add(getattr(step.operands[1], "value", tuple))
        only_inspects = step.opcode in _ONLY_INSPECT or step.name in _ONLY_INSPECT
        for operand in list_objects(step) if step.opcode != "obstacle" else ():
            inventory = self.inventory_of(operand.value)
            try:
                is_opaque = inventory.opaque and inventory.opaque[0] is operand.value
                if is_opaque and step.opcode != "identical":
                    raise Unsupported(describe(operand))
                if inventory.mutable:
                    self.captures.assume_constant(operand, inventory.mutable)
            except Unsupported as problem:
                step.become_obstacle(str(problem))
                return
            self.classes |= inventory.classes
            for each in () if only_inspects else inventory.callables[:MAX_ROUTINES]:
                name = operand.name if each is operand.value else calls.name_callable(each)
                yield from self._adapt_to_likely_calls(Captured(each, name, operand.shared))

    def _adapt_to_likely_calls(self, callee: Captured) -> Iterator[Routine]:
        if name := pure.name_function(callee.value):
            self.pure_values[name] = None
        elif not (isinstance(callee.value, type) and issubclass(callee.value, BaseException)):
            for shape in list_shapes(callee.value):
                yield self.adapt_call(callee, shape)


def may_read_clock(step: Step) -> bool:
    """An inner function may not be lowered yet, so it is judged by the names that it uses."""
    if isinstance(step.target, InnerFunction):
        names = {name for code in nested_code(step.target.code) for name in code.co_names}
        return any(clock.rpartition(".")[2] in names for clock in pure.CLOCKS)
    passed = (pure.name_function(each.value) for each in list_objects(step))
    return not pure.CLOCKS.isdisjoint({step.name, *passed})


def list_objects(step: Step) -> list[Captured]:
    """The known operands that are more than a number or a string."""
    return [
        each
        for each in step.value_operands
        if type(each) is Captured and type(each.value) not in SCALARS and each is not MISSING
    ]

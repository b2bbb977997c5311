"""Lays a routine out as the description that kernels/c/machine/interpreter/procedure.c reads."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import Any

from flowmr.compiler.frontend.values import CONTAINERS, Captured
from flowmr.compiler.kept_tables import derive, kept_copies
from flowmr.compiler.machine.lowering.builder import IN_PLACE
from flowmr.compiler.machine.program import Program, list_objects
from flowmr.compiler.machine.routine import MISSING, Operand, Routine, Step
from flowmr.kernels._native import ConvertedCapture, list_opcodes

_OPCODES = {name: number for number, name in enumerate(list_opcodes())}
# A captured object that holds more than this is converted only when a row reaches it.
_MAX_EAGER_SIZE = 64

_ASCII = [chr(code) for code in range(128)]
_CHARACTER_TESTS = {
    f".is{kind}()"
    for kind in ("alnum", "alpha", "decimal", "digit", "lower", "numeric", "space", "upper")
}
# These opcodes can jump by themselves, in place of a branch on their result.
_TESTS = ("compare", "contains", "identical", "test_character")


def assemble(program: Program, routine: Routine) -> tuple[Any, ...]:
    steps, count = _lay_out(program, routine)
    places: dict[int | None, int] = {}
    for place, step in enumerate(steps):
        if step.opcode == "label":
            places[step.variant] = place - len(places)
    places[None] = -1
    steps = [step for step in steps if step.opcode != "label"]

    # The constants come first among the registers, and so move the others up.
    known = {
        _key_of(each): each.value
        for step in steps
        for each in (MISSING, *step.operands)
        if isinstance(each, Captured)
    }
    numbers = {key: number for number, key in enumerate(known)}

    def number(operand: Operand) -> int:
        return numbers[_key_of(operand)] if isinstance(operand, Captured) else operand + len(known)

    reads = Counter(routine.read_registers())
    code = []
    for step, after in pairwise([*steps, steps[-1]]):
        if step.opcode == "jump" and steps[places[step.jump]].opcode == "for_next":
            step.opcode = "loop"
        is_tested = (after.opcode, after.operands) == ("branch", step.outputs)
        if step.opcode in _TESTS and is_tested and reads[step.outputs[0]] == 1:
            step.jump = after.jump
        member = step.name.strip(".():=") if step.name.startswith(".") else None
        registers = tuple(map(number, step.outputs)), tuple(map(number, step.operands))
        flow = places[step.jump], places[step.handler]
        names = step.name, IN_PLACE.get(step.name), member, step.name.endswith("()")
        details = step.target, step.keywords, step.where, step.answers
        code.append((_OPCODES[step.opcode], step.variant, *registers, *flow, *names, *details))
    constants = [
        () if value is MISSING.value else (value, callable(value)) for value in known.values()
    ]
    return (
        (*constants,),
        routine.parameter_count,
        count + len(known),
        routine.is_generator,
        (*code,),
    )


def _key_of(operand: Captured) -> object:
    value = operand.value
    return (type(value), value) if type(value) in (str, int) else id(value)


def _lay_out(program: Program, routine: Routine) -> tuple[list[Step], int]:
    """Copies of the steps, as the machine needs them, and the number of registers that they use."""
    outputs = (each for step in routine.steps for each in step.outputs)
    count = 1 + max(
        routine.parameter_count, routine.variables.stop, *routine.read_registers(), *outputs
    )
    # Without a handler, it does not matter which of two errors comes first.
    checks_methods = any(each.has_handlers for each in program.examined)
    labels = {
        step.variant: place for place, step in enumerate(routine.steps) if step.opcode == "label"
    }
    steps: list[Step] = []
    detours: list[Step] = []
    for place, step in enumerate(map(Step.copy, routine.steps)):
        if step.is_only_examined or (step.opcode == "check_method" and not checks_methods):
            continue
        if step.opcode == "obstacle":
            step.where = ": ".join(filter(None, (step.where, step.target)))
            step.opcode, step.operands = "fall_back", []
        _tabulate_character_test(step)
        for operand in list_objects(step):
            if program.inventory_of(operand.value).size > _MAX_EAGER_SIZE:
                steps.append(
                    Step("captured", [], [count], step.where, target=_convert(operand.value))
                )
                step.operands[step.operands.index(operand)] = count
                count += 1
        # Only `jump` and `for_next` check for an interrupt, so each loop must pass through one.
        target = place if step.jump is None or step.opcode == "jump" else labels[step.jump]
        if target < place and routine.steps[target + 1].opcode != "for_next":
            detours.append(Step("label", [], [], "", variant=max(labels) + 1 + len(detours)))
            detours.append(Step("jump", [], [], ""))
            detours[-1].jump, step.jump = step.jump, detours[-2].variant
        steps.append(step)
    return [*steps, Step("fall_back", [], [], ""), *detours], count


def _convert(value: object) -> object:
    """A kept table is converted once for all machines. Each converts any other value itself."""
    if id(value) in kept_copies:
        with suppress(MemoryError):
            return derive(value, ConvertedCapture)
    return value


def _tabulate_character_test(step: Step) -> None:
    """Precompute a test such as `c.isdigit()` or `c in 'aeiou'` for each ASCII character."""
    first: Any = getattr(step.operands[0], "value", None) if step.operands else None
    if step.name in _CHARACTER_TESTS and len(step.operands) == 1:
        step.opcode, step.variant, step.answers = "test_character", 0, _tabulate(step.name)
    elif step.opcode == "contains" and _is_alphabet(first):
        step.opcode, step.variant = "test_character", 1
        step.answers = bytes(map(set(first).__contains__, _ASCII))


def _is_alphabet(items: Any) -> bool:
    is_small = (type(items) is str or type(items) in CONTAINERS) and len(items) <= 256
    return is_small and all(type(each) is str and len(each) == 1 for each in items)


@cache
def _tabulate(method: str) -> bytes:
    return bytes(map(getattr(str, method.strip(".()")), _ASCII))

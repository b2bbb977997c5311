"""What the user's code reads, assigns and imports, going by its text and not by running it."""

from __future__ import annotations

import dis
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_CONSTANT_LOADS = ("LOAD_CONST", "LOAD_COMMON_CONSTANT")
_GROWING_METHODS = ("append", "appendleft", "extend", "insert", "add", "update", "setdefault")
# The most instructions in a key that is looked for, as in `memo[a, b] = c`.
_MAX_KEY_STEPS = 12


class Uses(NamedTuple):
    globals: set[str]
    # Every name of a global, an attribute or a module.
    names: set[str]
    # Each attribute that it reads, after the name of what it reads it from, if that has one.
    attributes: set[tuple[str | None, str]]
    # The variables and attributes that it uses whole, and not only to reach an attribute by name.
    passed: set[str]
    assigned_globals: set[str]
    # The attributes, and the keys that are constants, that it assigns to.
    assigned_parts: set[str]
    # Those globals, attributes and keys that it sets to `True`.
    flags: set[str]
    # The variables and attributes that it adds items to.
    filled: set[str]
    # With their leading dots. `from a import b` gives both `a` and `a.b`.
    imports: set[str]


@lru_cache(maxsize=4096)
def find_uses(code: CodeType) -> Uses:
    uses = Uses(set(), set(code.co_names), set(), set(), set(), set(), set(), set(), set())
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for index, step in enumerate(steps[:-1]):
        name, after = step.argval, steps[index + 1]
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            uses.globals.add(name)
        elif step.opname == "STORE_GLOBAL":
            uses.assigned_globals.add(name)
        elif step.opname == "STORE_ATTR" or (after.opname == "STORE_SUBSCR" and type(name) is str):
            uses.assigned_parts.add(name)
        elif step.opname == "IMPORT_NAME":
            name = "." * steps[index - 2].argval + name
            members = steps[index - 1].argval or ()
            uses.imports.update([name], (f"{name.removesuffix('.')}.{each}" for each in members))
        if after.opname in _ATTRIBUTE_LOADS:
            uses.attributes.add((name if type(name) is str else None, after.argval))
        if step.opname in _CONSTANT_LOADS:
            uses.flags.update(_find_target(steps[index + 1 : index + 4]) if name is True else ())
        elif "LOAD" in step.opname and _is_filled(steps[index + 1 : index + _MAX_KEY_STEPS]):
            uses.filled.add(name[-1] if type(name) is tuple else name)
        is_whole = after.opname not in _ATTRIBUTE_LOADS or after.argval == "__dict__"
        if "LOAD" in step.opname and step.opname not in _CONSTANT_LOADS and is_whole:
            uses.passed.update(name if type(name) is tuple else [name])
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            found: Any
            for found, more in zip(uses, find_uses(inner), strict=True):
                found.update(more)
    return uses


def _find_target(steps: list[dis.Instruction]) -> list[str]:
    """The name that these assign to, as in `name =`, `x.name =` and `x["name"] =`; or none."""
    for before, step in zip([None, *steps], steps, strict=False):
        if step.opname in ("STORE_GLOBAL", "STORE_ATTR"):
            return [step.argval]
        if step.opname == "STORE_SUBSCR" and before and type(before.argval) is str:
            return [before.argval]
        if "LOAD" not in step.opname:
            break
    return []


def _is_filled(following: list[dis.Instruction]) -> bool:
    if following[0].opname in _ATTRIBUTE_LOADS:
        return following[0].argval in _GROWING_METHODS
    depth = 0
    for step in following:
        if step.opname == "STORE_SUBSCR":
            return depth == 1
        if (depth := depth + dis.stack_effect(step.opcode, step.arg)) <= 0:
            break
    return False

"""What the user's code reads, assigns and imports, going by its text and not by running it."""

from __future__ import annotations

import dis
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")


class Uses(NamedTuple):
    globals: set[str]
    # Every name of a global, an attribute or a module.
    names: set[str]
    # The variables and attributes that it uses whole, and not only to reach an attribute by name.
    passed: set[str]
    assigned_globals: set[str]
    # The attributes, and the keys that are constants, that it assigns to.
    assigned_parts: set[str]
    # With their leading dots. `from a import b` gives both `a` and `a.b`.
    imports: set[str]


@lru_cache(maxsize=4096)
def find_uses(code: CodeType) -> Uses:
    uses = Uses(set(), set(code.co_names), set(), set(), set(), set())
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
        is_whole = after.opname not in _ATTRIBUTE_LOADS or after.argval == "__dict__"
        if "LOAD" in step.opname and step.opname != "LOAD_CONST" and is_whole:
            uses.passed.update(name if type(name) is tuple else [name])
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            for found, more in zip(uses, find_uses(inner), strict=True):
                found.update(more)
    return uses

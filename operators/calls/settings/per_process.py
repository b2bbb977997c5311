"""Finds the values that pickle as plain numbers or names, but belong to the process that set them.

A module that opens a descriptor or makes a scratch directory must do so in each worker. Nothing in
the value shows that, so the module's source is read.
"""

from __future__ import annotations

import ast
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from flowmr.operators.calls.settings.places import list_contents
from flowmr.pickling.origins import is_users

_CALLS = re.compile(
    r"\b(getpid|current_process|os\.open|os\.pipe|os\.dup|fileno|CDLL|LoadLibrary|dlopen"
    r"|mkstemp|mkdtemp|TemporaryDirectory|NamedTemporaryFile)\("
)
_FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef


def is_per_process(module: str, name: str, value: object) -> bool:
    """`name` is that of a global, an attribute or a key, which the module's code may have set."""
    if value is None or name not in list_per_process(module):
        return False
    if not issubclass(type(value), str | os.PathLike):
        return not issubclass(type(value), dict | list)  # Those may hold settings too.
    import tempfile

    # Any other path is one that the script has put there.
    temporary = re.escape(tempfile.gettempdir()) + "/[^/]*[a-z0-9_]{8}"
    return bool(re.search(f"^{temporary}|{os.getpid()}", str(value)))


def holds_per_process(module: str, holder: object) -> bool:
    names = list_per_process(module)
    contents = list_contents(holder) if names else {}
    return any(is_per_process(module, name, contents[name]) for name in names if name in contents)


def list_per_process(module: str) -> set[str]:
    if module == "__main__" or not is_users(module):
        return set()
    path = getattr(sys.modules.get(module), "__file__", None)
    return _read_targets(path) if path else set()


@lru_cache(maxsize=1024)
def _read_targets(path: str) -> set[str]:
    with suppress(OSError, SyntaxError, ValueError), open(path, "rb") as file:
        source = file.read()
        if _CALLS.search(source.decode("latin-1")):
            return _find_targets(ast.parse(source))
    return set()


def _find_targets(module: ast.Module) -> set[str]:
    """The names that are given the result of one of those calls, or a value made from one."""
    variables, parts = _trace(module, set())
    found = variables | parts
    for function in (node for node in ast.walk(module) if isinstance(node, _FUNCTIONS)):
        declared = (node.names for node in ast.walk(function) if isinstance(node, ast.Global))
        own, parts = _trace(function, set(variables))
        variables |= own & set().union(*declared)
        found |= variables | parts
    return found


def _trace(scope: ast.AST, variables: set[str]) -> tuple[set[str], set[str]]:
    """Those of one scope: its variables, added to these; and its attributes and keys."""
    parts = set()
    for target, value in _list_assignments(scope):
        names = {node.id for node in ast.walk(value) if isinstance(node, ast.Name)}
        if not (names & variables or _CALLS.search(ast.unparse(value))):
            continue
        for each in getattr(target, "elts", [target]):
            match each:
                case ast.Name(id=name):
                    variables.add(name)
                case ast.Attribute(attr=name) | ast.keyword(arg=str(name)):
                    parts.add(name)
                case ast.Subscript(slice=ast.Constant(str(name))) | ast.Constant(str(name)):
                    parts.add(name)
    return variables, parts


def _list_assignments(scope: ast.AST) -> Iterator[tuple[Any, ast.AST]]:
    """Each target with its value, in order. The keys in a value count as targets too."""
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            yield from ((target, node.value) for target in targets)
            if isinstance(node.value, ast.Dict):
                yield from zip(node.value.keys, node.value.values, strict=True)
            elif isinstance(node.value, ast.Call):
                yield from ((each, each.value) for each in node.value.keywords)
        elif not isinstance(node, _FUNCTIONS):
            yield from _list_assignments(node)

"""Finds the globals that pickle as plain numbers or names, but belong to the process that set them.

A module that opens a descriptor or makes a scratch directory must do so in each worker. Nothing in
the value shows that, so the module's source is read.
"""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from functools import lru_cache

_CALLS = re.compile(
    r"\b(getpid|current_process|os\.open|os\.pipe|os\.dup|fileno"
    r"|mkstemp|mkdtemp|TemporaryDirectory|NamedTemporaryFile)\("
)


def is_per_process(module: str, name: str, value: object) -> bool:
    path = getattr(sys.modules.get(module), "__file__", None)
    if value is None or not path or name not in _list_globals(path):
        return False
    if not issubclass(type(value), str | os.PathLike):
        return not issubclass(type(value), dict | list)  # Those may hold settings too.
    import tempfile

    # Any other path is one that the script has put there.
    temporary = re.escape(tempfile.gettempdir()) + "/[^/]*[a-z0-9_]{8}"
    return bool(re.search(f"^{temporary}|{os.getpid()}", str(value)))


@lru_cache(maxsize=1024)
def _list_globals(path: str) -> set[str]:
    with suppress(OSError, SyntaxError, ValueError), open(path, "rb") as file:
        source = file.read()
        if _CALLS.search(source.decode("latin-1")):
            return _find_targets(source)
    return set()


def _find_targets(source: bytes) -> set[str]:
    """The globals that are assigned from one of those calls, or from another such global."""
    import ast

    nodes = list(ast.walk(ast.parse(source)))
    declared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    functions = (node for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
    local = {node for function in functions for node in ast.walk(function)}
    found: set[str] = set()
    for node in (each for each in nodes if isinstance(each, ast.Assign | ast.AnnAssign)):
        names = [each for each in ast.walk(node) if isinstance(each, ast.Name)]
        if _CALLS.search(ast.unparse(node)) or any(each.id in found for each in names):
            targets = {each.id for each in names if isinstance(each.ctx, ast.Store)}
            found |= targets & declared if node in local else targets
    return found

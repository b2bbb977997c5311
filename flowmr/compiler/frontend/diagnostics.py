"""Explains why a path does not compile, in terms of the user's own code."""

import os

from flowmr.compiler.frontend.call_frame import CallFrame
from flowmr.compiler.frontend.calls import equivalents
from flowmr.compiler.frontend.values import Unsupported

_LIBRARIES = (os.path.dirname(os.__file__), "<frozen")


class LocatedUnsupported(Unsupported):
    """The message already names the line."""


def locate_problem(problem: Unsupported, frame: CallFrame, position: int) -> str:
    """The problem, and its line. One inside a library is blamed on the user's call to it."""
    if isinstance(problem, LocatedUnsupported):
        return str(problem)
    construct = str(problem)
    while frame.caller and (frame.namespace is vars(equivalents) or _is_library(frame)):
        if frame.namespace is not vars(equivalents):
            name = frame.bytecode.code.co_qualname
            module = str(frame.namespace.get("__name__"))
            construct = f"a call to {'flowmr' if module.startswith('flowmr.') else module}.{name}"
        frame = frame.caller
        position = frame.position
    name = frame.bytecode.code.co_name
    within = f", in {name}" if frame.caller and name.isidentifier() else ""
    return f"line {frame.bytecode.instructions[position].line}{within}: {construct}"


def _is_library(frame: CallFrame) -> bool:
    """Whether a frame's lines would mean nothing to the author of the outermost function."""
    *_, outermost = frame.chain()
    file = frame.bytecode.code.co_filename
    ours = str(frame.namespace.get("__name__")).startswith("flowmr.")
    installed = ours or file.startswith(_LIBRARIES) or "site-packages" in file
    return installed and file != outermost.bytecode.code.co_filename

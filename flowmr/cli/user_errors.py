"""Prints an error with the user's own traceback frames, and none of flowmr's."""

import os
import sys
import traceback
from itertools import takewhile
from types import TracebackType

from flowmr.errors import FlowError, StepError, format_error

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def print_error(error: Exception) -> None:
    frames = _skip_to_script(error.__traceback__)
    if isinstance(error, StepError):
        print(error.traceback, format_error(error), sep="", file=sys.stderr)
    elif isinstance(error, FlowError):
        call_site = list(takewhile(_is_user_frame, traceback.extract_tb(frames)))[-1:]
        print(*traceback.format_list(call_site), format_error(error), sep="", file=sys.stderr)
    else:
        _drop_flowmr_frame(error, frames)
        # Either the script's own error, or a fault in flowmr, whose report needs every frame.
        frames = frames or (None if isinstance(error, SyntaxError) else error.__traceback__)
        sys.excepthook(type(error), error.with_traceback(frames), frames)


def _skip_to_script(entry: TracebackType | None) -> TracebackType | None:
    while entry and entry.tb_frame.f_globals is not vars(sys.modules["__main__"]):
        entry = entry.tb_next
    return entry


def _drop_flowmr_frame(error: Exception, entry: TracebackType | None) -> None:
    """If the flowmr function that the script called rejects a name or argument, hide its frame."""
    while entry and entry.tb_next and _is_user_frame(traceback.extract_tb(entry.tb_next, 1)[0]):
        entry = entry.tb_next
    callee = entry and entry.tb_next
    if entry and callee and not callee.tb_next and isinstance(error, AttributeError | TypeError):
        entry.tb_next = None


def _is_user_frame(frame: traceback.FrameSummary) -> bool:
    return not frame.filename.startswith(_PACKAGE) and not frame.filename.endswith("/contextlib.py")

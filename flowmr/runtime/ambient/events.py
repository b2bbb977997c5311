"""What a worker sends its caller beside results: log records, warnings, printed text and draws."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeAlias

# Takes one pickled event. It may block, which holds back a function that makes too many.
Outbox: TypeAlias = Callable[[bytes], None]

current_outbox: ContextVar[Outbox] = ContextVar("flowmr.outbox")
# Those of the runs in this worker, which all have one caller.
open_outboxes: list[Outbox] = []


def send_event(kind: str, *details: object) -> bool:
    """False if no run is in progress. The details must be of built-in types."""
    # A thread that a function started has no context variables.
    outbox = current_outbox.get(None) or next(iter(open_outboxes[-1:]), None)
    if outbox:
        outbox(pickle.dumps((kind, details)))
    return outbox is not None

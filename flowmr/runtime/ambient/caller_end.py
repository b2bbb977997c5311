"""The caller's end: it takes an action's ambient state, and acts on what the workers send back."""

from __future__ import annotations

import os
import pickle
import traceback
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import field, replace

from flowmr import pickling
from flowmr.pickling.captured_generators import state_hasher
from flowmr.pickling.context_variables import read_variables
from flowmr.pickling.origins import Home, list_imported
from flowmr.runtime.ambient import settings
from flowmr.runtime.ambient.logs import handle_record
from flowmr.runtime.ambient.printed import flush_own_stdout, show_printed
from flowmr.runtime.ambient.random_streams import CallerDraws, Seeds
from flowmr.runtime.ambient.warned import show_warning
from flowmr.structs import struct


@struct(frozen=True)
class AmbientState:
    """All that an action takes from its caller's interpreter. It has no part in a job's digest.

    Runs may share a worker if their states are equal, so only what a process has once is compared.
    """

    process: settings.Values
    machine: settings.Values
    streams: settings.Values = field(compare=False)
    # Each is pickled apart, since it may hold the user's objects.
    context: list[bytes] = field(compare=False)
    variables: dict[Home, bytes] = field(compare=False, repr=False)
    # What the caller has imported. See `list_imported`.
    modules: tuple[str, ...] = field(compare=False)
    libraries: frozenset[str] = field(compare=False)

    @classmethod
    def current(cls) -> AmbientState:
        context = []
        for key, value in settings.read_context_settings().items():
            with suppress(Exception):
                context.append(pickling.dumps({key: value}))
        tables = settings.PROCESS, settings.MACHINE, settings.STREAMS
        process, machine, streams = map(settings.read_settings, tables)
        return cls(process, machine, streams, context, read_variables(), *list_imported())

    def for_other_machines(self) -> AmbientState:
        return replace(self, machine={})


class CallerEnd:
    """One action's. It is made on the caller's thread, and then used by the driver."""

    def __init__(self, may_resume: bool) -> None:
        flush_own_stdout()
        self.state = AmbientState.current()
        # A resumed run must not draw the numbers that its earlier records got.
        self._salt = os.urandom(16) if may_resume else b""
        self._attempts = 0
        self._handlers: dict[str, Callable[..., None]] = {
            "logged": handle_record,
            "warned": show_warning,
            "printed": show_printed,
        }

    @contextmanager
    def attempt(self) -> Iterator[Seeds]:
        """The functions that are pickled in this block take their generators' states along."""
        with closing(CallerDraws((self._salt, self._attempts))) as draws:
            self._attempts += 1
            self._handlers["drew"] = draws.advance
            token = state_hasher.set(draws.hash_captured)
            try:
                yield draws.seeds
            finally:
                state_hasher.reset(token)

    def receive(self, event: bytes) -> None:
        """It may block. As in `logging`, an error in a handler is printed, and the run goes on."""
        try:
            kind, details = pickle.loads(event)
            self._handlers[kind](*details)
        except Exception:
            with suppress(Exception):
                traceback.print_exc()

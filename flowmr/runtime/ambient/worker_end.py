"""The worker's end: it takes on the caller's ambient state for a run."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

from flowmr import pickling
from flowmr.pickling.captured_generators import worker_copies
from flowmr.pickling.context_variables import set_variables
from flowmr.runtime.ambient import settings
from flowmr.runtime.ambient.caller_end import AmbientState
from flowmr.runtime.ambient.events import Outbox, current_outbox, open_outboxes, send_event
from flowmr.runtime.ambient.imports import ImportWatcher
from flowmr.runtime.ambient.logs import forward_unhandled
from flowmr.runtime.ambient.random_streams import CapturedStreams, ModuleStreams, Seeds
from flowmr.runtime.ambient.warned import forward_warnings


class WorkerEnd:
    """A process has one. See `get_worker_end`."""

    def __init__(self) -> None:
        self._values: settings.Values = {}
        self._streams = ModuleStreams()
        self.imports = ImportWatcher(self._streams)
        sys.meta_path.insert(0, self.imports)

    def set_process_state(self, state: AmbientState, seeds: Seeds) -> None:
        """While no run is in progress. What a function has changed stays, as it would inline."""
        forward_unhandled()
        forward_warnings()
        self._change_settings(state.process | state.machine | state.streams)
        self._streams.seed(seeds)

    def begin_run(self, state: AmbientState, seeds: Seeds, outbox: Outbox) -> Callable[[], None]:
        """Set up the current context, which must be the run's own. Gives what ends the run."""
        self.imports.callers_modules = state.modules
        self.imports.callers_libraries = state.libraries
        self._change_settings(state.streams | self._values)
        current_outbox.set(outbox)
        open_outboxes.append(outbox)
        worker_copies.set(captured := CapturedStreams(seeds, self._streams))
        for pickled in state.context:
            with suppress(Exception):  # It names something that does not import here.
                settings.change_settings({}, pickling.loads(pickled))
        set_variables(state.variables)
        return partial(self._end_run, captured, outbox)

    def _change_settings(self, values: settings.Values) -> None:
        old, self._values = self._values, values
        settings.change_settings(old, values)

    def _end_run(self, captured: CapturedStreams, outbox: Outbox) -> None:
        try:
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            if drawn := self._streams.list_drawn() + captured.list_drawn():
                send_event("drew", drawn)
        finally:
            open_outboxes.remove(outbox)


@cache
def get_worker_end() -> WorkerEnd:
    return WorkerEnd()

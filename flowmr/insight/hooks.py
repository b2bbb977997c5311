"""How a command such as `flowmr tune` takes part in the actions of the script that it runs."""

from __future__ import annotations

from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import TYPE_CHECKING

from flowmr.operators.protocols import Sink
from flowmr.planning.logical.plan import LogicalPlan

if TYPE_CHECKING:
    from flowmr.runtime.driver.base import Driver


class ActionHooks:
    """Called for each action while attached. These defaults leave the action as it is."""

    def choose_sink(self, plan: LogicalPlan, sink: Sink) -> Sink:
        """Called on the caller's thread before the action starts. Raising prevents the action."""
        return sink

    def observe(self, driver: Driver) -> AbstractContextManager[object]:
        """A context that is entered on the driver's loop, for as long as the driver runs."""
        return nullcontext()


# Not a ContextVar, because the threads that a script starts would not inherit its value.
_attached = ActionHooks()


def attach(hooks: ActionHooks) -> AbstractContextManager[object]:
    """Use `hooks` on every thread, from this call until the returned context is left.

    Hooks that keep a script from writing must stay attached until the process exits, since the
    script's threads and exit handlers can start actions after its last line has run.
    """
    global _attached
    scope = ExitStack()
    scope.callback(attach, _attached)
    _attached = hooks
    return scope


def has_hooks() -> bool:
    return type(_attached) is not ActionHooks


def attached_hooks() -> ActionHooks:
    return _attached

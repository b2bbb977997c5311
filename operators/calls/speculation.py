"""A speculative run must have no effect, since it may be given up and the job run again.

Native code has none, and Python may have any. So wherever an operator is about to call one of the
user's functions in Python, it gives a speculative run up.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, cast

from flowmr.operators.context import Context

F = TypeVar("F", bound=Callable[..., Any])


class GiveUp(BaseException):
    """Ends a speculative run. It is no `Exception`, so `on_error` cannot skip it."""


def give_up_if_speculative(context: Context) -> None:
    if context.speculative:
        raise GiveUp


def guard_calls(function: F, context: Context) -> F:
    """`function`; or in a speculative run, one that gives up when it is called."""
    return cast(F, _give_up) if context.speculative else function


def _give_up(*arguments: object) -> NoReturn:
    raise GiveUp

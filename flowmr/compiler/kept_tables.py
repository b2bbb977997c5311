"""What the compiler knows of the large captured containers that outlive an action.

Whatever takes a pass over a whole container goes through `derive` or `share`. For a kept table,
that pass is made once, and not for each step and action.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol, TypeVar
from weakref import WeakValueDictionary

from flowmr.structs import struct

T = TypeVar("T")


class KeptCopy(Protocol):
    def derive(self, compute: Callable[[Any], T]) -> T: ...
    def share(self, compute: Callable[[Any], T]) -> T: ...


@struct(frozen=True, slots=True, eq=False)
class StandIn:
    """Takes the place of a container that this process has not loaded.

    A tree can look keys up in it. Any other use of it does not compile.
    """

    kind: type
    share: Callable[[Callable[[Any], Any]], Any]


# By the id of the container, which each of these keeps alive.
kept_copies: WeakValueDictionary[int, KeptCopy] = WeakValueDictionary()


def kind_of(container: object) -> type:
    return container.kind if type(container) is StandIn else type(container)


def derive(container: Any, compute: Callable[[Any], T]) -> T:
    """`compute(container)`. The result must not refer to the container itself."""
    copy = kept_copies.get(id(container))
    return copy.derive(compute) if copy else compute(container)


def share(container: Any, compute: Callable[[Any], T]) -> T:
    """As `derive`, for a result that one worker can pickle for all the others."""
    keeper = container if type(container) is StandIn else kept_copies.get(id(container))
    return keeper.share(compute) if keeper else compute(container)

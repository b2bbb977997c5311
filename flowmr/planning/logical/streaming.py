"""The nodes that give results while their live input is still arriving."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from flowmr.config.options import Options
from flowmr.operators.calls.function import Label
from flowmr.operators.protocols import Exchange
from flowmr.planning.logical.nodes import Apply, Node

if TYPE_CHECKING:
    from flowmr.operators.window.assign import Timestamps
    from flowmr.operators.window.keyed_state import MapWithState


class Windowed(Node):
    """`window`, where records can be late."""

    def __init__(
        self, call: tuple[Any, ...], upstream: Node, timing: Timestamps, idle: float | None
    ) -> None:
        super().__init__(call, upstream)
        self.label: Label = timing.label
        self.timing, self.idle = timing, idle
        # Idle time-outs depend on the clock, so a retry may close other windows.
        self._set_traits(pinned=False, repeatable=self.traits.repeatable and idle is None)

    def explain(self, options: Options) -> str:
        return self.timing.explain(options)


class WindowedShuffle(Node):
    """A keyed verb that gives each window's results when it closes."""

    def __init__(self, call: tuple[Any, ...], label: Label, exchange: Exchange, *inputs: Node):
        from flowmr.operators.window.by_window import ByWindow

        super().__init__(call, *inputs)
        self.label: Label = label
        self.exchange = ByWindow(label, exchange)
        self._set_traits(ordered=False, pinned=True)

    def explain(self, options: Options) -> str:
        return self.exchange.explain(options)


class Stateful(Node):
    """`map_with_state` over a live flow. It keeps order, since a later `window` goes by that."""

    def __init__(self, call: tuple[Any, ...], upstream: Node, exchange: MapWithState) -> None:
        super().__init__(call, upstream)
        self.label: Label = exchange.label
        self.exchange = exchange
        self._set_traits(pinned=False)

    def explain(self, options: Options) -> str:
        return self.exchange.explain(options)


def closes_by_window(inputs: tuple[Node, ...]) -> bool:
    """Whether a keyed verb over these inputs can be `WindowedShuffle`."""
    live = [each for each in inputs if each.traits.live]
    return bool(live) and all(map(_has_watermarks, live))


def _has_watermarks(node: Node) -> bool:
    while isinstance(node, Stateful) or (isinstance(node, Apply) and not node.relayed):
        node = node.inputs[0]
    return isinstance(node, Windowed | WindowedShuffle)

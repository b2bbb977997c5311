"""What every family of verbs is built on: a node of the plan, and the two ways to extend it.

The fork server starts only once a source or a function shows a need for it (`early_start`), and
all that is imported before then delays it. So verbs import their operators on use.
"""

from __future__ import annotations

from numbers import Integral
from typing import Any, Generic, TypeVar

from flowmr.api.early_start import import_without_gc, is_undecided, start_fork_server
from flowmr.engines.small.effects import seems_impure
from flowmr.errors import ConfigError, PlanError
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.protocols import Exchange, Step
from flowmr.planning.logical.nodes import Apply, Node, Shuffle
from flowmr.planning.logical.streaming import WindowedShuffle, closes_by_window

T_co = TypeVar("T_co", covariant=True)


class FlowBase(Generic[T_co]):
    __slots__ = ("_node",)

    def __init__(self, node: Node) -> None:
        if not isinstance(node, Node):
            raise PlanError("A Flow begins at a source, such as fm.from_iterable(items).")
        self._node = node

    def _then(self, node: Node) -> Any:
        return type(self)(node)

    def _apply(self, label: Label, step: Step, *arguments: object) -> Any:
        """Add an element-wise step. `arguments` go into the job's digest.

        Pass all that affects the result. A `FunctionStep`'s function and `on_error` are added here.
        """
        from flowmr.operators.elementwise.function_step import FunctionStep

        if isinstance(step, FunctionStep):
            arguments = (step.function, step.on_error, *arguments)
        return self._then(Apply((label.verb, *arguments), self._node, step))

    def _shuffle(
        self,
        label: Label,
        exchange: Exchange,
        *arguments: object,
        other: Node | None = None,
        kind: type[Shuffle] = Shuffle,
    ) -> Any:
        """Add a verb that needs a shuffle. `arguments` go into the job's digest.

        Pass all that affects the result, the user's functions included.
        """
        inputs = (self._node, other) if other else (self._node,)
        make = WindowedShuffle if closes_by_window(inputs) else kind
        return self._then(make((label.verb, *arguments), label, exchange, *inputs))


def bind(verb: str, function: object) -> tuple[Label, Function]:
    """A verb's label, and its function with the values that it captures now."""
    label = Label.here(verb, function)
    frozen = Function.bind(function, label)
    if is_undecided() and (
        frozen.is_async or not frozen.is_self_contained or seems_impure(function)
    ):
        start_fork_server()
    import_without_gc("flowmr.operators.elementwise.steps")
    return label, frozen


def bind_sync(verb: str, function: object) -> tuple[Label, Function]:
    """`bind`, for a verb that calls its function where it cannot wait."""
    label, frozen = bind(verb, function)
    if frozen.is_async:
        raise PlanError(
            f"{label} cannot take an async function. Await in a map(...) before or after it."
        )
    return label, frozen


def bind_optional(verb: str, function: object) -> tuple[Label, Function | None]:
    return (Label.here(verb), None) if function is None else bind(verb, function)


def node_of(verb: str, flow: object) -> Node:
    if not isinstance(flow, FlowBase):
        raise PlanError(
            f"{verb} needs a Flow, not {type(flow).__name__}. Make one with fm.from_iterable(...)."
        )
    return flow._node


def check_count(verb: str, n: object) -> int:
    if not isinstance(n, Integral) or isinstance(n, bool) or int(n) < 0:
        raise ConfigError(f"{verb}: n must be a whole number, 0 or more, not {n!r}")
    return int(n)

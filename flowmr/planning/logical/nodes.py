"""The nodes of a logical plan. A node is immutable, and a Flow that is used twice is one node."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from flowmr.config.options import Options
from flowmr.errors import PlanError
from flowmr.io.protocols import Source
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.calls.on_error import OnError
from flowmr.operators.protocols import Exchange, Step
from flowmr.structs import struct

if TYPE_CHECKING:
    from flowmr.operators.elementwise.pipe import PipeCommand
    from flowmr.operators.sort.exchange import SortBy

# Steps that share a stage nest on Python's stack, so a longer chain is cut by a relay.
_MAX_DEPTH = 100


@struct(frozen=True)
class Traits:
    """What is known of a node's output without running it."""

    # Its order is specified.
    ordered: bool = True
    # That order has no ties that another attempt might break differently.
    repeatable: bool = True
    # Its records arrive over time; `endless` if they never stop.
    live: bool = False
    endless: bool = False
    # It follows an input that may grow, and a later run can go on where this one stopped.
    follows: bool = False
    # A reducer makes it, so the driver cannot choose which worker has it.
    pinned: bool = False


class Node:
    """One verb of a flow. `call` is its name and arguments, which go into the job's digest."""

    # An epoch can save all of this node's state.
    savable = True
    # A checkpoint may store the node's output and cut it into new splits. A Hadoop job forbids it.
    divisible = True
    # It may run in the same stage as its input.
    fuses = False
    on_error: OnError = "raise"
    label: Label | None = None

    def __init__(self, call: tuple[Any, ...], *inputs: Node) -> None:
        self.call = call
        self.inputs = inputs
        # The longest chain of nodes before it that may run in the same stage.
        self.depth: int = 1 + max(each.depth for each in inputs) if self.fuses else 0
        traits = [each.traits for each in inputs]
        self.traits: Traits = Traits(
            ordered=all(each.ordered for each in traits),
            repeatable=all(each.repeatable for each in traits),
            live=any(each.live for each in traits),
            endless=any(each.endless for each in traits),
            follows=any(each.follows for each in traits),
            pinned=any(each.pinned for each in traits),
        )

    def brief(self) -> str:
        """The call, with its function by name."""
        verb, *arguments = self.call
        shown = self.label.argument if self.label else ", ".join(map(repr, arguments))
        return f"{verb}({shown})"

    def explain(self, options: Options) -> str:
        return self.brief()

    def _set_traits(self, **traits: bool) -> None:
        self.traits = replace(self.traits, **traits)

    def _require_bounded_input(self, verb: object, advice: str = "Put limit(n) before it.") -> None:
        if self.traits.endless:
            raise PlanError(f"{verb} could never finish, because its input is endless. {advice}")
        self._set_traits(live=False, follows=False)


class Read(Node):
    def __init__(self, source: Source) -> None:
        super().__init__((source.fingerprint(),))
        self.source = source
        self.on_error = source.on_error
        self._set_traits(live=source.live, endless=source.endless, follows=source.follows)
        self._set_traits(ordered=source.ordered)

    def brief(self) -> str:
        return self.source.describe()


class Apply(Node):
    """An element-wise verb. With `by_position`, its batches are ranked by place in the flow."""

    fuses = True

    def __init__(
        self, call: tuple[Any, ...], upstream: Node, step: Step, by_position: bool = False
    ) -> None:
        super().__init__(call, upstream)
        self.step = step
        self.label = step.label
        self.on_error = step.on_error
        # A limit on calls is divided among workers, so the driver must be free to pick them.
        capped = step.concurrency or step.rate
        too_deep = self.depth > _MAX_DEPTH and not self.traits.live
        # Its input passes through the driver, which numbers the records and splits them anew.
        self.relayed = by_position or too_deep or bool(capped and upstream.traits.pinned)
        if self.relayed:
            self.depth = 0
            self._set_traits(pinned=False)

    def explain(self, options: Options) -> str:
        return self.step.explain(options)


class Shuffle(Node):
    """A keyed verb that gives its results when its inputs have ended."""

    def __init__(self, call: tuple[Any, ...], label: Label, exchange: Exchange, *inputs: Node):
        super().__init__(call, *inputs)
        self.label: Label = label
        self.exchange = exchange
        self._require_bounded_input(label, "Put window(...) or limit(n) before it.")
        self._set_traits(ordered=False, pinned=True)

    def explain(self, options: Options) -> str:
        return self.exchange.explain(options)


class Joined(Shuffle):
    """A join, which becomes a broadcast if one side proves small."""

    fuses = True


class Sorted(Node):
    def __init__(self, call: tuple[Any, ...], upstream: Node, label: Label, sort: SortBy) -> None:
        super().__init__(call, upstream)
        self.label: Label = label
        self.sort = sort
        # Ties keep the order that they came in, which another attempt might not repeat.
        self.has_unstable_ties = not (upstream.traits.ordered and upstream.traits.repeatable)
        self._require_bounded_input(label)
        self._set_traits(ordered=True, repeatable=True, pinned=True)

    def explain(self, options: Options) -> str:
        return self.sort.explain(options)


class Through(Node):
    """`through`: a user's `Job`."""

    savable = False

    def __init__(self, upstream: Node, label: Label, job: Function) -> None:
        super().__init__(("through", job), upstream)
        self.label: Label = label
        self.job = job
        self._set_traits(ordered=False, pinned=True)

    def explain(self, options: Options) -> str:
        return f"{self.label}  [Python: a Job's own actors]"


class Piped(Node):
    savable = False

    def __init__(self, upstream: Node, pipe: PipeCommand) -> None:
        super().__init__(("pipe", pipe.command, pipe.processes), upstream)
        self.label = pipe.label
        self.pipe = pipe
        self._set_traits(ordered=self.traits.ordered and pipe.processes == 1, pinned=False)

    def explain(self, options: Options) -> str:
        return self.pipe.explain()


class Limit(Node):
    def __init__(self, upstream: Node, count: int) -> None:
        super().__init__(("limit", count), upstream)
        self.count = count
        self._set_traits(endless=False, follows=False, pinned=False)


class Union(Node):
    fuses = True

    def __init__(self, *inputs: Node) -> None:
        # A union that is built up in a loop would nest too deeply, so past a depth it is flattened.
        parts = (
            each.inputs if isinstance(each, Union) and each.depth > _MAX_DEPTH else [each]
            for each in inputs
        )
        super().__init__(("union",), *chain.from_iterable(parts))
        if any(each.traits.endless for each in inputs[:-1]):
            raise PlanError(
                "union gives its flows one after the other, so only the last may be endless. "
                "To follow several logs at once, give follow a list of paths."
            )


class Cache(Node):
    """The one node that changes: once it is filled, it lets go of its input."""

    def __init__(self, upstream: Node) -> None:
        super().__init__(("cache",), upstream)
        # Once it is filled: a `BlockList`, or on Ray an object that can be read like one.
        self.content: Any = None
        # A job without workers filled it, so its records are self-contained; and they are few.
        self.is_small = False
        self._require_bounded_input("cache()")
        self._set_traits(pinned=False)

    def fill(self, content: Any, digest: str | None, is_small: bool = False) -> None:
        self.is_small = is_small
        self.content, self.call, self.inputs = content, ("cached", digest), ()

    def brief(self) -> str:
        return "cache()"

    def explain(self, options: Options) -> str:
        return "cache()" + ("" if self.inputs else "  [filled]")


class _HasInputs(Protocol):
    @property
    def inputs(self) -> Sequence[Any]: ...


N = TypeVar("N", bound=_HasInputs)


def walk(*roots: N) -> Iterator[N]:
    """Every node of a logical or a physical plan once, inputs first."""
    seen: set[N] = set()
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            yield node
        elif node not in seen:
            seen.add(node)
            stack += [(node, True), *((each, False) for each in reversed(node.inputs))]

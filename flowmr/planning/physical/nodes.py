"""The nodes of a physical plan. They are plain data: each engine has its own way to run them.

A stage is a set of tasks that each read a split, apply some steps, and send the records on. Scans,
steps and unions only add to the stage of whatever reads them. Every other node ends the stage of
each of its inputs, and takes in its records.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from flowmr.operators.protocols import Exchange, Sink
from flowmr.planning.logical import nodes
from flowmr.planning.logical.query import Query
from flowmr.planning.logical.streaming import Stateful, Windowed, WindowedShuffle

if TYPE_CHECKING:
    from flowmr.operators.join.exchange import Join

# Why a node's output is stored:
# shared        It has several consumers.
# checkpointed  No epoch can be taken while the node gives its output, but one can during a replay.
# committed     A retry could order it differently, so an epoch saves it before any is shown.
StoreReason = Literal["shared", "checkpointed", "committed"]


@dataclass(eq=False, repr=False)
class Exec:
    """One node. It is named as in Spark, to tell it from the logical node that it executes."""

    logical: nodes.Node
    # Names its progress and its spools in a checkpoint, so it is part of the checkpoint format.
    key: str
    inputs: tuple[Exec, ...]
    # What progress and stats call the stage that it ends, if it ends one.
    stage: str = field(default="", kw_only=True)
    # Their name for the actors that make this node's output, if those are not part of `stage`.
    output_stage: str = field(default="", kw_only=True)

    def stage_of_input(self, slot: int) -> str:
        return self.stage


class ScanExec(Exec):
    """Cuts a source into splits."""

    logical: nodes.Read


@dataclass(eq=False, repr=False)
class StepsExec(Exec):
    """Element-wise steps that run in the same tasks as their input. `logical` is the last."""

    chain: tuple[nodes.Apply, ...]

    @property
    def concurrency(self) -> int | None:
        """The lowest limit on calls in flight among the steps."""
        return min(filter(None, (each.step.concurrency for each in self.chain)), default=None)


class UnionExec(Exec):
    """Its inputs, one after the other."""


class RelayExec(Exec):
    """Numbers its input's records in order, and cuts them into new splits."""


class LimitExec(Exec):
    """A relay that stops its input when it has enough."""

    logical: nodes.Limit


@dataclass(eq=False, repr=False)
class StoreExec(Exec):
    """Materialises the whole of its input, once, for one or more `ReplayExec`s."""

    reasons: set[StoreReason]


class ReplayExec(Exec):
    """One consumer's pass over its input, which is a `StoreExec`."""

    @property
    def store(self) -> StoreExec:
        assert isinstance(self.inputs[0], StoreExec)
        return self.inputs[0]


class CacheFillExec(Exec):
    """A relay that keeps its records for later actions."""

    logical: nodes.Cache


class CacheScanExec(Exec):
    """The records that an earlier action kept."""

    logical: nodes.Cache


@dataclass(eq=False, repr=False)
class ExchangeExec(Exec):
    """Shuffles its inputs to reducers, and gives their results when the inputs have ended."""

    exchange: Exchange


@dataclass(eq=False, repr=False)
class JoinExec(Exec):
    """A shuffle, or a broadcast if one side proves small. `adaptive` decides during the run."""

    logical: nodes.Joined
    join: Join


class SortExec(Exec):
    """Materialises and samples its input, then shuffles it by ranges of the sampled keys."""

    logical: nodes.Sorted


class JobExec(Exec):
    """Sends its input through the actors of a user's `Job`."""

    logical: nodes.Through


class PipeExec(Exec):
    """Sends its input through a subprocess."""

    logical: nodes.Piped


@dataclass(eq=False, repr=False)
class QueryExec(Exec):
    """Runs SQL in DuckDB. Its inputs are the tables."""

    logical: Query
    # The query finishes before any of its rows go on.
    stores_rows: bool

    def stage_of_input(self, slot: int) -> str:
        return f"sql table {list(self.logical.tables)[slot]!r}"


class WindowExec(Exec):
    """Gives a live flow's pairs to their windows, and advances its watermark."""

    logical: Windowed


class WindowedExchangeExec(Exec):
    """A shuffle that gives each window's results when the watermark passes it."""

    logical: WindowedShuffle


class StatefulExec(Exec):
    """`map_with_state` over a live flow: a shuffle whose results are put back in order."""

    logical: Stateful


@dataclass(eq=False, repr=False)
class SinkExec(Exec):
    """A root of the plan: one action. A flow that is only being explained has no sink."""

    sink: Sink | None


def stores_behind(node: Exec) -> Iterator[StoreExec]:
    """The stores that `node` depends on, each after those that it depends on itself."""
    return (each for each in nodes.walk(node) if isinstance(each, StoreExec))

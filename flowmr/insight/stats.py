"""What a run did. These classes are public."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flowmr.engines.small.driver import SmallDriver
    from flowmr.runtime.driver.base import Driver

# The kinds of actor, in the order that records pass through them.
_ACTOR_KINDS = ("source", "reader", "mapper", "partitioner", "reducer", "sink")


@dataclass(frozen=True)
class ActorStats:
    """One actor of one stage."""

    stage: str
    # "reader", "mapper", "partitioner" or "reducer"; or one of the two in the calling process,
    # "source" and "sink", which measure only the time that they are busy.
    actor: str
    number: int
    # What it took in. The bytes are those in memory, estimated from a sample for Python objects.
    records: int
    bytes: int
    # Its seconds working, awaiting input, and awaiting room for its output.
    busy: float
    starved: float
    blocked: float
    # How full its outgoing channel was when it sent, on average, from 0 to 1.
    fill: float


@dataclass(frozen=True)
class Stats:
    """The figures of one action.

    `counters` are those of `increment`. `skipped` records were passed over by `on_error`, and
    `late` ones by a window. `retries` counts the worker deaths that were survived.
    `native_fraction` is the share of function calls that ran natively. `stages` has an entry for
    each actor of each stage, and `functions` the seconds that each step spent in Python, summed
    over the workers.
    """

    __module__ = "flowmr"

    seconds: float
    counters: dict[str, int]
    skipped: int
    late: int
    retries: int
    spilled_bytes: int
    native_fraction: float
    stages: list[ActorStats]
    functions: dict[str, float]

    def to_dict(self) -> dict[str, Any]:
        """The same figures as plain data, ready for JSON."""
        return asdict(self)


def stats_of(driver: Driver | SmallDriver, seconds: float) -> Stats:
    counters = driver.counters
    actors = [
        ActorStats(
            *actor, m.records, m.bytes, m.busy, m.starved, m.blocked, m.fill / (m.sends or 1)
        )
        for actor, m in driver.meters.items()
    ]
    stages = driver.plan.stage_inputs([each.stage for each in actors])
    stage_order = {name: index for index, name in enumerate(stages)}
    actors.sort(
        key=lambda each: (stage_order[each.stage], _ACTOR_KINDS.index(each.actor), each.number)
    )
    return Stats(
        seconds=seconds,
        counters=dict(counters.user),
        skipped=counters.skipped.total(),
        late=counters.late,
        retries=driver.retries,
        spilled_bytes=counters.spilled_bytes,
        native_fraction=counters.native_calls
        / (counters.native_calls + counters.python_calls or 1),
        stages=actors,
        functions=dict(counters.python_seconds.most_common()),
    )

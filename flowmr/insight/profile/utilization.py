"""How a run's work was spread over its processes.

The actors of a worker share one thread, so time starved or blocked mostly shows that a neighbour
was running. What counts is time busy. The busiest worker sets the length of the run, unless the
source or the sink, which run beside the workers, is busier still.
"""

from collections.abc import Iterable

from flowmr.config.options import Options
from flowmr.insight.stats import ActorStats, Stats


class Utilization:
    def __init__(self, stats: Stats, options: Options) -> None:
        self.workers = 1 if options.engine == "inline" else options.parallelism
        self.in_driver = [each for each in stats.stages if each.actor in ("source", "sink")]
        self.in_workers = [each for each in stats.stages if each.actor not in ("source", "sink")]
        busy = [0.0] * self.workers
        for each in self.in_workers:
            busy[each.number % self.workers] += each.busy
        # Seconds busy: of all the workers together, of the busiest worker, and of the busiest
        # among the workers, the source and the sink.
        self.work, self.busiest = sum(busy), max(busy)
        self.longest = max([self.busiest, *(each.busy for each in self.in_driver)])


def skew(actors: Iterable[ActorStats]) -> float:
    """The most records that one of these actors took, over their mean."""
    records = [each.records for each in actors]
    return max(records) * len(records) / sum(records) if any(records) else 1.0

"""Runs one action again and again on a sample of its input, under the values that tuning tries."""

from __future__ import annotations

import warnings
from time import monotonic

from flowmr.api.runner.action import RunningAction
from flowmr.api.runner.last_run import last_run
from flowmr.config.precedence import set_flags
from flowmr.errors import PlanError
from flowmr.insight.stats import Stats
from flowmr.insight.tuning.dry_run import DiscardSink
from flowmr.insight.tuning.search import OptionValues
from flowmr.insight.tuning.source_sample import SampledSource
from flowmr.operators.protocols import Sink
from flowmr.planning.logical.nodes import Read
from flowmr.planning.logical.plan import LogicalPlan
from flowmr.planning.logical.query import Query

# The sample is what can be read in this fraction of the budget, so that a whole search fits.
_SAMPLE_FRACTION_OF_BUDGET = 1 / 80


class Trials:
    """Replaces the plan's sources with samples, so the script must not go on afterwards."""

    def __init__(self, plan: LogicalPlan, sink: Sink, budget: float) -> None:
        self._plan, self._sink = plan, sink
        self._deadline = monotonic() + budget
        reads = [node for node in plan.nodes if isinstance(node, Read)]
        if any(node.source.endless for node in reads):
            raise PlanError(
                "tune cannot time an endless flow. Tune the same steps over read_text, or give "
                "follow an idle_timeout."
            )
        # Files that DuckDB scans itself are not sampled, since a sample would take a slower path.
        queries = [node for node in plan.nodes if isinstance(node, Query)]
        scanned = {
            each.tables[name] for each in queries for name in each.tables if each.files_of(name)
        }
        reads = [node for node in reads if node not in scanned]
        self._samples = [
            SampledSource(node.source, budget * _SAMPLE_FRACTION_OF_BUDGET / len(reads))
            for node in reads
        ]
        for node, sample in zip(reads, self._samples, strict=True):
            node.source = sample
        # The numbers of workers that the latest trials had. Their pools are warm.
        self._warm: list[int] = []
        set_flags({"progress": False, "worker_retries": 0})

    @property
    def reads_everything(self) -> bool:
        return all(sample.is_complete for sample in self._samples)

    def take_sample(self, values: OptionValues) -> None:
        """The first trial, which decides how much the others read."""
        self._warm = [values["parallelism"]]
        self._run(values)

    def cost(self, values: OptionValues) -> float:
        """Seconds for each record, since where a sample ends can depend on the values."""
        workers = values["parallelism"]
        if workers not in self._warm:
            self._run(values)
        self._warm = [workers, *(each for each in self._warm if each != workers)][:2]
        stats = self._run(values)
        return stats.seconds / max(1, sum(a.records for a in stats.stages if a.actor == "reader"))

    def _run(self, values: OptionValues) -> Stats:
        if monotonic() >= self._deadline:
            raise TimeoutError
        set_flags(values)
        # Undo any `cache()` that the last trial filled, so that each trial does the same work.
        for node in self._plan.nodes:
            node.inputs, node.call = self._plan.inputs[node], self._plan.calls[node]
        trial = RunningAction(self._plan.root, DiscardSink(self._sink))
        with warnings.catch_warnings(action="ignore"), trial.blocking():
            trial.outcome.result(self._deadline - monotonic())
        return last_run()

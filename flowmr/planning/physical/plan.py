"""The physical plan, which every engine, `explain`, progress and stats work from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from flowmr.config.options import Options
from flowmr.planning.logical.plan import LogicalPlan
from flowmr.planning.physical.nodes import Exec, LimitExec, ScanExec, SinkExec


@dataclass(eq=False, repr=False)
class PhysicalPlan:
    """How to run a logical plan under some options."""

    logical: LogicalPlan
    options: Options
    # Every node once, inputs first.
    nodes: Sequence[Exec]
    roots: Sequence[SinkExec]

    @property
    def scans(self) -> list[ScanExec]:
        return [node for node in self.nodes if isinstance(node, ScanExec)]

    @property
    def may_stop_early(self) -> bool:
        """Whether only the first records may be wanted.

        If so, an error is raised only after the records before it, since it may never be reached.
        """
        by_caller = any(root.sink and root.sink.shows_output_early for root in self.roots)
        return by_caller or any(isinstance(node, LimitExec) for node in self.nodes)

    def stage_inputs(self, measured: Sequence[str]) -> dict[str, list[str]]:
        """For each `measured` stage, in the plan's order, the nearest measured stages that feed it.

        A stage that belongs to no node, such as "epochs", comes last.
        """
        inputs: dict[str, list[str]] = {}
        ran = set(measured)

        def follow(stage: str, upstream: list[str]) -> list[str]:
            if stage not in ran:
                return upstream
            known = dict.fromkeys([*inputs.get(stage, ()), *upstream])
            inputs[stage] = [each for each in known if each != stage]
            return [stage]

        last: dict[Exec, list[str]] = {}
        for node in self.nodes:
            ends = (follow(node.stage_of_input(n), last[it]) for n, it in enumerate(node.inputs))
            upstream = list(dict.fromkeys(stage for stages in ends for stage in stages))
            last[node] = follow(node.output_stage, upstream)
        return inputs | {stage: [] for stage in measured if stage not in inputs}

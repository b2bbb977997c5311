"""What the planner fuses and stores, and how its stages connect. Nothing here runs a flow."""

from dataclasses import replace

import pytest

import flowmr as fm
from flowmr.config.precedence import current_options
from flowmr.operators.aggregate.totals import Count
from flowmr.planning.explain import explain
from flowmr.planning.logical.plan import LogicalPlan
from flowmr.planning.physical import nodes
from flowmr.planning.physical.adaptive import choose_side_to_measure
from flowmr.planning.physical.planner import plan_physical
from flowmr.runtime.driver.caller_sinks import Collect, Handoff


def planned(*flows, sink=Collect, **options):
    logical = LogicalPlan(*(flow._node for flow in flows))
    return plan_physical(logical, [sink() for _ in flows], replace(current_options(), **options))


def kinds(plan):
    return [type(node).__name__.removesuffix("Exec") for node in plan.nodes]


def reasons(plan):
    return [node.reasons for node in plan.nodes if isinstance(node, nodes.StoreExec)]


def pairs():
    return fm.from_iterable(range(9)).key_by(abs)


def test_neighbouring_steps_are_one_node():
    plan = planned(pairs().map_values(str).count_by_key().keys().map(str))
    assert kinds(plan) == ["Scan", "Steps", "Exchange", "Steps", "Sink"]
    assert [len(plan.nodes[n].chain) for n in (1, 3)] == [2, 2]


def test_a_step_that_needs_positions_follows_a_relay():
    plan = planned(pairs().sample(0.5).map(str))
    assert kinds(plan) == ["Scan", "Steps", "Relay", "Steps", "Sink"]


def test_a_flow_that_is_used_twice_is_stored_once():
    twice = pairs()
    plan = planned(twice.map(str).union(twice))
    assert kinds(plan) == ["Scan", "Steps", "Store", "Replay", "Steps", "Replay", "Union", "Sink"]
    assert reasons(plan) == [{"shared"}]


def test_several_roots_share_what_they_have_in_common():
    common = pairs()
    plan = planned(common.count_by_key(), common)
    assert kinds(plan) == ["Scan", "Steps", "Store", "Replay", "Exchange", "Sink", "Replay", "Sink"]
    assert len({node.key for node in plan.nodes if isinstance(node, nodes.ReplayExec)}) == 2
    assert explain(plan).count("collect()") == 2


def test_a_checkpoint_stores_the_output_of_a_shuffle():
    flow = pairs().count_by_key().map(str)
    assert reasons(planned(flow)) == []
    assert reasons(planned(flow, checkpoint="saved")) == [{"checkpointed"}]


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, [{"committed"}]), ({"worker_retries": 0}, []), ({"engine": "ray"}, [])],
)
def test_unstable_ties_are_committed_before_a_caller_sees_them(options, expected):
    flow = pairs().count_by_key().sort_by(len)
    assert reasons(planned(flow, sink=lambda: Handoff(ordered=True), **options)) == expected
    assert reasons(planned(flow, **options)) == []


def test_each_stage_is_fed_by_the_nearest_that_ran():
    plan = planned(pairs().count_by_key().sort_by().limit(3), sink=Count)
    source, counting, sampling, merging, limit, sink = (
        name for node in plan.nodes for name in (node.stage, node.output_stage) if name
    )
    assert plan.stage_inputs(["epochs", sink, merging, sampling, counting, source]) == {
        source: [],
        counting: [source],
        sampling: [counting],
        merging: [sampling],
        sink: [merging],
        "epochs": [],
    }
    assert limit == "limit"


def test_finding_a_stage_does_not_compare_it_with_every_other():
    comparisons = []

    class Stage(str):
        __hash__ = str.__hash__

        def __eq__(self, other):
            comparisons.append(other)
            return super().__eq__(other)

    first, *others = (fm.read_text(f"{n}.txt") for n in range(100))
    plan = planned(first.union(*others))
    assert len(plan.stage_inputs([Stage(scan.output_stage) for scan in plan.scans])) == 100
    assert len(comparisons) < 1000


@pytest.mark.parametrize(
    ("how", "small", "expected"),
    [("inner", 0, 0), ("inner", 1, 1), ("left", 0, 1), ("outer", 1, None)],
)
def test_a_join_measures_the_smaller_side_that_it_could_broadcast(put, how, small, expected):
    sides = [fm.read_text(put(f"{n}.txt", "a\n" * (1 if n == small else 99))) for n in (0, 1)]
    plan = planned(sides[0].key_by(len).join(sides[1].key_by(len), how=how))
    assert choose_side_to_measure(plan.roots[0].inputs[0]) == expected

import flowmr as fm
from flowmr.insight.hooks import attach
from flowmr.insight.profile.run_profile import Profiler


def test_hooks_see_only_the_actions_within_their_scope():
    outer, inner, flow = Profiler(), Profiler(), fm.from_iterable([1])
    with fm.options(engine="inline"):
        with attach(outer):
            with attach(inner):
                flow.count()
            flow.collect()
        flow.sum()
    assert [profile.action for profile in inner.profiles] == ["count()"]
    assert [profile.action for profile in outer.profiles] == ["collect()"]

"""All that `--stats` and `--report` know of one run. It keeps none of the run's records alive."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from time import perf_counter

from flowmr.config.options import Options
from flowmr.engines.factory import AnyDriver
from flowmr.errors import format_error
from flowmr.insight.profile.diagnosis import diagnose
from flowmr.insight.profile.timeline import FIRST_INTERVAL, Moment, Timeline
from flowmr.insight.stages import Stages
from flowmr.insight.stats import Stats, stats_of
from flowmr.insight.timer import ticking
from flowmr.operators.context import current
from flowmr.planning.explain import explain


@dataclass(frozen=True)
class Account:
    action: str
    # What ended the run early, if anything raised.
    error: str | None
    options: Options
    stats: Stats
    # For each stage, those whose records it reads.
    feeders: dict[str, list[str]]
    bottleneck: str
    # Empty, unless the account is for a report.
    plan: str
    timeline: list[Moment]


@contextmanager
def accounting(
    accounts: list[Account], driver: AnyDriver, for_report: bool = False
) -> Iterator[None]:
    """An observer, which adds to `accounts` when the run ends, however it ends."""
    if current.get():  # A function is running a flow of its own, as part of another run.
        yield
        return
    started, timeline, error = perf_counter(), Timeline(driver), None
    try:
        with ticking(FIRST_INTERVAL, timeline.read) if for_report else nullcontext():
            yield
    except Exception as failure:
        error = format_error(failure)
        raise
    finally:
        if for_report:
            timeline.read()
        stats = stats_of(driver, perf_counter() - started)
        plan, options, action = driver.plan, driver.options, driver.sink.explain()
        stages = Stages(plan, action, [each.stage for each in stats.stages])
        accounts.append(
            Account(
                action=action,
                error=error,
                options=options,
                stats=stats,
                feeders=stages.feeders,
                bottleneck=diagnose(stats, options, plan, stages),
                plan=explain(plan, options, driver.sink) if for_report else "",
                timeline=timeline.moments(),
            )
        )

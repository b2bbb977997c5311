"""`flowmr tune`. The flags go to standard output, alone, and all else to standard error."""

from __future__ import annotations

import argparse
import math
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from flowmr.cli.flags import flag
from flowmr.cli.script import parse_arguments, script_parser, stop_script
from flowmr.cli.trials import Trials
from flowmr.config.precedence import current_options
from flowmr.errors import ConfigError
from flowmr.insight.formatting import format_size_flag, printable
from flowmr.insight.hooks import ActionHooks, attach
from flowmr.insight.tuning.dry_run import DiscardSink, disable_side_outputs, is_writer
from flowmr.insight.tuning.search import (
    ROUNDS,
    TUNED,
    Comparison,
    OptionValues,
    candidate_values,
    search,
)
from flowmr.operators.protocols import Sink
from flowmr.planning.logical.plan import LogicalPlan
from flowmr.runtime.driver.base import Driver

_DESCRIPTION = """\
Time one of a script's actions on a sample of its input, under several values of --parallelism,
--chunk-size, --buffer and --reader, and print the best. One of these that you give is held fixed.
flowmr's writers write nothing, and the script stops at that action."""
_EXAMPLES = """\
  flowmr tune wordcount.py books/
  flowmr tune --budget 300 --action 2 --parallelism 8 report.py
  flowmr run $(flowmr tune wordcount.py books/) wordcount.py books/"""


def main(arguments: list[str]) -> int:
    parser = script_parser("tune", _DESCRIPTION, _EXAMPLES)
    parser.add_argument(
        "--budget", type=float, default=60, metavar="SECONDS", help="for the trials (default: 60)"
    )
    parser.add_argument(
        "--action", type=int, default=1, metavar="N", help="which action to tune (default: 1)"
    )
    script, parsed = parse_arguments(parser, arguments)
    if not 0 < parsed.budget < math.inf or parsed.action < 1:
        parser.error("--budget and --action must be numbers above 0")
    tuner = _Tuner(parsed)
    attach(tuner)
    with _discard_stdout():
        script.run_until_stopped()
    if tuner.failure:
        raise tuner.failure
    if not tuner.action_count:
        raise script.no_action_error()
    if tuner.best is None:
        raise ConfigError(
            f"--action is {parsed.action}, but {script.name} ran only {tuner.action_count}"
        )
    print(*(_format_flag(option, value) for option, value in tuner.best.items()))
    return 0


class _Tuner(ActionHooks):
    """Runs the earlier actions without their writes, tunes the chosen one, and stops there."""

    def __init__(self, parsed: argparse.Namespace) -> None:
        self._parsed = parsed
        self._lock = threading.Lock()
        self.action_count = 0
        self.best: OptionValues | None = None
        # Raised after the script has ended, since the script might catch it and go on.
        self.failure: Exception | None = None

    def choose_sink(self, plan: LogicalPlan, sink: Sink) -> Sink:
        if isinstance(sink, DiscardSink):  # One of the trials.
            return sink
        with self._lock:
            number = self.action_count = self.action_count + 1
        if number < self._parsed.action:
            return DiscardSink(sink) if is_writer(sink) else sink
        if number == self._parsed.action:
            try:
                self.best = self._tune(plan, sink)
            except Exception as error:
                self.failure = error
        return stop_script()

    @contextmanager
    def observe(self, driver: Driver) -> Iterator[None]:
        disable_side_outputs(driver)
        yield

    def _tune(self, plan: LogicalPlan, sink: Sink) -> OptionValues:
        options, budget = current_options(), self._parsed.budget
        if options.engine != "local":
            raise ConfigError(f"tune is for the local engine, not {options.engine!r}")
        best = {option: getattr(options, option) for option in TUNED}
        trials = Trials(plan, sink, budget)
        try:
            trials.take_sample(best)
        except TimeoutError:
            raise ConfigError(f"Not one trial ended within {budget:g} s. Raise --budget.") from None
        part = "all" if trials.reads_everything else "the beginning"
        _log(f"Tuning {sink.explain()} on {part} of its input.")
        to_try = [
            each for each in candidate_values(options) if getattr(self._parsed, each[0]) is None
        ]
        comparisons = []
        for comparison in search(best, to_try, trials.cost):
            comparisons.append(comparison)
            tried = _format_flag(comparison.option, comparison.value)
            _log(f"  {tried:<22}{_format_outcome(comparison)}")
        gains = [comparison.speed for comparison in comparisons if comparison.won]
        if gains:
            _log(f"These flags were {math.prod(gains):.2f} times as fast as those in force:")
        else:
            _log("Nothing beat the values in force by more than noise:")
        return best


def _format_outcome(comparison: Comparison) -> str:
    if comparison.cut_short:
        return "not settled: raise --budget"
    pairs = len(comparison.ratios)
    outcome = (
        f"kept: faster in all {ROUNDS} pairs" if comparison.won else f"dropped after pair {pairs}"
    )
    return f"{comparison.speed:.2f}x  {outcome}"


def _format_flag(option: str, value: Any) -> str:
    return f"{flag(option)} {format_size_flag(value) if option == 'chunk_size' else value}"


def _log(line: str) -> None:
    print(printable(line), file=sys.stderr)


@contextmanager
def _discard_stdout() -> Iterator[None]:
    """Drop what the script and the workers print to standard output."""
    saved = os.dup(1)
    with open(os.devnull, "wb") as devnull:
        os.dup2(devnull.fileno(), 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)

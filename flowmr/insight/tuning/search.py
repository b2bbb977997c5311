"""Searches for better option values, one option at a time, and tells a gain from noise.

A candidate runs beside the best values so far, in pairs whose order alternates, so that a drift
in the machine's speed favours neither. It must win every one of `ROUNDS` pairs by `MARGIN`. By
chance alone that happens less than once in 32 comparisons, whatever the noise, and most losers cost
only a pair or two.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import median
from typing import Any, TypeAlias

from flowmr.config.options import Options

ROUNDS, MARGIN = 5, 1.03
TUNED = ("parallelism", "chunk_size", "buffer", "reader")

OptionValues: TypeAlias = dict[str, Any]
# Runs the sample, and gives its cost. Once the budget is spent, it raises TimeoutError.
CostFunction: TypeAlias = Callable[[OptionValues], float]


@dataclass(frozen=True)
class Comparison:
    option: str
    value: Any
    # For each pair that was run, how many times as fast the candidate was.
    ratios: list[float]
    # The budget ran out first.
    cut_short: bool = False

    @property
    def speed(self) -> float:
        return median(self.ratios)

    @property
    def won(self) -> bool:
        return len(self.ratios) == ROUNDS and min(self.ratios) >= MARGIN


def candidate_values(options: Options) -> list[tuple[str, Any]]:
    """Each option's likeliest value comes before any option's second, in case time is short."""
    workers = options.parallelism
    return [
        ("parallelism", 2 * workers),
        ("chunk_size", 4 << 20),
        ("buffer", 32768),
        ("reader", "parallel" if options.reader == "multiplex" else "multiplex"),
        ("parallelism", max(1, workers // 2)),
        ("chunk_size", 32 << 20),
        ("buffer", 4096),
        ("chunk_size", 512 << 10),
        ("buffer", 512),
    ]


def search(
    best: OptionValues, candidates: list[tuple[str, Any]], trial: CostFunction
) -> Iterator[Comparison]:
    """Give each comparison as it ends, and keep the winners in `best`."""
    for option, value in candidates:
        if best[option] == value:
            continue
        ratios: list[float] = []
        try:
            _run_pairs(best, best | {option: value}, trial, ratios)
        except TimeoutError:
            yield Comparison(option, value, ratios, cut_short=True)
            continue
        comparison = Comparison(option, value, ratios)
        if comparison.won:
            best[option] = value
        yield comparison


def _run_pairs(
    incumbent: OptionValues, candidate: OptionValues, trial: CostFunction, ratios: list[float]
) -> None:
    while len(ratios) < ROUNDS and min(ratios, default=MARGIN) >= MARGIN:
        if len(ratios) % 2:
            old_cost, new_cost = trial(incumbent), trial(candidate)
        else:
            new_cost, old_cost = trial(candidate), trial(incumbent)
        ratios.append(old_cost / new_cost)
